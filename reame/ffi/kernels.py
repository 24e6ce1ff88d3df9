"""Build our own kernels and attach them to ggml."""
