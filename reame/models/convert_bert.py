"""Converts a sentence-transformers checkpoint (BERT with mean pooling, in safetensors) to an unquantised GGUF file."""

import base64
import json
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from reame.errors import ReameError
from reame.models.safetensors import WEIGHTS_FILE, StoredTensor, read_index

SOURCE_FILES = ("config.json", "tokenizer.json", WEIGHTS_FILE)
# Sentence vectors are pooled from the last layer, so BERT's own pooler is not used.
UNUSED_TENSORS = ("embeddings.position_ids", "pooler.dense.weight", "pooler.dense.bias")
WORD_START = "\u2581"


def write_gguf(checkpoint: Path, target: Path, *, name: str) -> None:
    """Converts the SOURCE_FILES in the folder `checkpoint`, holding one tensor in memory at a time."""
    config = json.loads((checkpoint / "config.json").read_bytes())
    with closing(gguf.GGUFWriter(target, "bert")) as writer:
        writer.add_name(name)
        _add_architecture(writer, config)
        _add_tokenizer(writer, json.loads((checkpoint / "tokenizer.json").read_bytes()), config["vocab_size"])
        tensors = _by_gguf_name(read_index(checkpoint / WEIGHTS_FILE, UNUSED_TENSORS), config["num_hidden_layers"])
        for gguf_name, parts in tensors.items():
            shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
            writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), 4 * int(np.prod(shape)))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for parts in tensors.values():
            values = [part.read_float32() for part in parts]
            writer.write_tensor_data(np.concatenate(values) if len(values) > 1 else values[0])


def _by_gguf_name(stored: dict[str, StoredTensor], layers: int) -> dict[str, list[StoredTensor]]:
    """Each layer's query, key and value matrices become one, so that a step rounds their input once."""
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
    tensors = {}
    for key, tensor in stored.items():
        if (gguf_name := gguf_names.get_name(key, try_suffixes=(".weight", ".bias"))) is None:
            raise ReameError(f"Cannot import {tensor.path}: the tensor {key} has no place in a BERT model.")
        tensors[gguf_name] = [tensor]
    for layer in range(layers):
        for kind in ("weight", "bias"):
            parts = [tensors.pop(f"blk.{layer}.attn_{part}.{kind}")[0] for part in "qkv"]
            tensors[f"blk.{layer}.attn_qkv.{kind}"] = parts
    return tensors


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    kind = config["model_type"], config["hidden_act"], config.get("position_embedding_type", "absolute")
    if kind != ("bert", "gelu", "absolute"):
        raise ReameError("Only BERT with GELU and absolute positions can be imported as an embedding model.")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], size: int) -> None:
    specials = {added["content"]: added["id"] for added in tokenizer["added_tokens"]}
    kind = tokenizer["model"].get("type"), (tokenizer["normalizer"] or {}).get("type")
    if kind == ("WordPiece", "BertNormalizer"):
        tokens, unknown = _add_wordpiece(writer, tokenizer, specials)
    elif kind == ("Unigram", "Precompiled"):
        tokens, unknown = _add_unigram(writer, tokenizer, size)
    else:
        raise ReameError("Only BERT's and XLM-RoBERTa's kinds of tokenizer can be imported with an embedding model.")
    types = [gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.UNUSED] * (size - len(tokens))
    for token in specials.values():
        types[token] = gguf.TokenType.UNKNOWN if token == unknown else gguf.TokenType.CONTROL
    # The embedding table may have more rows than there are tokens.
    writer.add_token_list(tokens + [f"[PAD{token}]" for token in range(len(tokens), size)])
    writer.add_token_types(types)
    first, _, last = tokenizer["post_processor"]["single"]
    writer.add_bos_token_id(specials[first["SpecialToken"]["id"]])
    writer.add_eos_token_id(specials[last["SpecialToken"]["id"]])
    writer.add_sep_token_id(specials[last["SpecialToken"]["id"]])
    writer.add_unk_token_id(unknown)
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)


def _add_wordpiece(
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], specials: dict[str, int]
) -> tuple[list[str], int]:
    ids, normalizer = tokenizer["model"]["vocab"], tokenizer["normalizer"]
    lowercase, strip_accents = normalizer["lowercase"], normalizer["strip_accents"]
    writer.add_tokenizer_model("bert")
    writer.add_bool("tokenizer.ggml.normalizer.lowercase", lowercase)
    writer.add_bool("tokenizer.ggml.normalizer.strip_accents", lowercase if strip_accents is None else strip_accents)
    tokens = [
        piece if piece in specials else piece[2:] if piece.startswith("##") else WORD_START + piece
        for piece in sorted(ids, key=ids.__getitem__)
    ]
    return tokens, ids[tokenizer["model"]["unk_token"]]


def _add_unigram(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], size: int) -> tuple[list[str], int]:
    pieces = tokenizer["model"]["vocab"]
    writer.add_tokenizer_model("t5")
    writer.add_token_scores([score for _, score in pieces] + [0.0] * (size - len(pieces)))
    writer.add_precompiled_charsmap(base64.b64decode(tokenizer["normalizer"]["precompiled_charsmap"]))
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    return [piece for piece, _ in pieces], tokenizer["model"]["unk_id"]
