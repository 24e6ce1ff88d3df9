"""From a model's name to a GGUF file on disk: the catalog, downloads and the safetensors import."""
