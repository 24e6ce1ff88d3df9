"""Converts a SmolLM2 checkpoint (the Llama architecture, in safetensors) to an unquantised GGUF file."""

import json
import math
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from reame.errors import ReameError
from reame.models.safetensors import STORAGE_TYPES, WEIGHTS_FILE, read_index

SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS_FILE)

# A GGUF file names its text splitter instead of describing it; libllama calls this one "smollm".
SMOLLM_SPLITTER = ["Digits", "ByteLevel"]


def write_gguf(checkpoint: Path, target: Path, *, name: str, float32: bool = False) -> None:
    """Converts the SOURCE_FILES in the folder `checkpoint`, holding one tensor in memory at a time.

    Matrices keep their stored type unless `float32` is set. Either way no weight is rounded.
    """
    config = _read_json(checkpoint / "config.json")
    tensors = read_index(checkpoint / WEIGHTS_FILE)
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    # libllama multiplies by norm weights in float32 only.
    types = {key: "F32" if float32 or len(tensor.shape) == 1 else tensor.dtype for key, tensor in tensors.items()}

    with closing(gguf.GGUFWriter(target, "llama")) as writer:
        writer.add_name(name)
        _add_architecture(writer, config)
        _add_tokenizer(writer, checkpoint)
        for key, tensor in tensors.items():
            gguf_name = gguf_names.get_name(key, try_suffixes=(".weight",))
            if gguf_name is None:
                raise ReameError(f"Cannot import {name}: the tensor {key} has no place in a Llama model.")
            dtype = np.dtype(STORAGE_TYPES[types[key]])
            size = math.prod(tensor.shape) * dtype.itemsize
            writer.add_tensor_info(gguf_name, tensor.shape, dtype, size, gguf.GGMLQuantizationType[types[key]])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for key, tensor in tensors.items():
            values = tensor.read_float32() if types[key] == "F32" else tensor.read()
            if key.endswith(("q_proj.weight", "k_proj.weight")):
                values = _interleave_rotary_pairs(values, _head_size(config))
            writer.write_tensor_data(values)


def _interleave_rotary_pairs(weight: NDArray[Any], head_size: int) -> NDArray[Any]:
    """The checkpoint rotates a head's outputs i and i + half together; libllama rotates neighbours."""
    half = head_size // 2
    within_head = np.stack([np.arange(half), np.arange(half) + half], axis=1).ravel()
    head_starts = np.arange(0, len(weight), head_size)
    return weight[np.add.outer(head_starts, within_head).ravel()]


def _head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        raise ReameError("Only the Llama architecture without RoPE scaling can be imported from safetensors.")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = _read_json(checkpoint / "tokenizer.json")
    settings = _read_json(checkpoint / "tokenizer_config.json")
    splitter = [step["type"] for step in (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", [])]
    if splitter != SMOLLM_SPLITTER or tokenizer["normalizer"]:
        raise ReameError("Only SmolLM2's kind of tokenizer can be imported from safetensors.")

    ids: dict[str, int] = tokenizer["model"]["vocab"]
    kinds = {}
    for added in tokenizer["added_tokens"]:
        ids[added["content"]] = added["id"]
        kinds[added["content"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    tokens = sorted(ids, key=ids.__getitem__)

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_unk_token_id(ids[settings["unk_token"]])
    writer.add_pad_token_id(ids[settings["pad_token"]])
    # SmolLM2's BOS is the token that opens a chat turn, and the template writes it.
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
