"""Converts a BERT or RoBERTa checkpoint in safetensors to an unquantised GGUF file.

It is an embedder with mean pooling, or a reader with a head that scores each token as an answer's start and end.
"""

import base64
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from reame.errors import ReameError
from reame.ffi.embedding_context import SPAN_HEAD_KEY
from reame.models.safetensors import WEIGHTS_FILE, StoredTensor, read_index

SOURCE_FILES = ("config.json", "tokenizer.json", WEIGHTS_FILE)
# Sentence vectors are pooled from the last layer, so BERT's own pooler is not used.
UNUSED_TENSORS = (
    "embeddings.position_ids",
    "roberta.embeddings.position_ids",
    "pooler.dense.weight",
    "pooler.dense.bias",
)
POSITIONS = "position_embd.weight"
WORD_START = "\u2581"


def write_gguf(checkpoint: Path, target: Path, *, name: str) -> None:
    """Converts the SOURCE_FILES in the folder `checkpoint`, holding one tensor in memory at a time."""
    config = json.loads((checkpoint / "config.json").read_bytes())
    with closing(gguf.GGUFWriter(target, "bert")) as writer:
        writer.add_name(name)
        _add_architecture(writer, config)
        _add_tokenizer(writer, json.loads((checkpoint / "tokenizer.json").read_bytes()), config["vocab_size"])
        stored = read_index(checkpoint / WEIGHTS_FILE, UNUSED_TENSORS)
        if "qa_outputs.weight" in stored:
            _add_span_head(writer, stored.pop("qa_outputs.weight"), stored.pop("qa_outputs.bias"))
        else:
            writer.add_pooling_type(gguf.PoolingType.MEAN)
        tensors = _by_gguf_name(stored, config["num_hidden_layers"])
        tensors[POSITIONS] = [_without_first_rows(tensors[POSITIONS][0], _first_position(config))]
        for gguf_name, parts in tensors.items():
            shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
            writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), 4 * int(np.prod(shape)))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for parts in tensors.values():
            values = [part.read_float32() for part in parts]
            writer.write_tensor_data(np.concatenate(values) if len(values) > 1 else values[0])


def _add_span_head(writer: gguf.GGUFWriter, weight: StoredTensor, bias: StoredTensor) -> None:
    """It goes in the metadata, since libllama refuses a file with a tensor that it does not use."""
    head = np.vstack([weight.read_float32().T, bias.read_float32()])
    writer.add_string(SPAN_HEAD_KEY, base64.b64encode(head.astype("<f4").tobytes()).decode())


def _first_position(config: dict[str, Any]) -> int:
    """RoBERTa numbers its positions from after the padding token's id. libllama numbers them from 0."""
    return int(config["pad_token_id"]) + 1 if config["model_type"] == "roberta" else 0


def _without_first_rows(matrix: StoredTensor, count: int) -> StoredTensor:
    rows, columns = matrix.shape
    return replace(matrix, offset=matrix.offset + count * matrix.byte_size // rows, shape=(rows - count, columns))


def _by_gguf_name(stored: dict[str, StoredTensor], layers: int) -> dict[str, list[StoredTensor]]:
    """Each layer's query, key and value matrices become one, so that a step rounds their input once."""
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
    tensors = {}
    for key, tensor in stored.items():
        gguf_name = gguf_names.get_name(key.removeprefix("roberta."), try_suffixes=(".weight", ".bias"))
        if gguf_name is None:
            raise ReameError(f"Cannot import {tensor.path}: the tensor {key} has no place in a BERT model.")
        tensors[gguf_name] = [tensor]
    for layer in range(layers):
        for kind in ("weight", "bias"):
            parts = [tensors.pop(f"blk.{layer}.attn_{part}.{kind}")[0] for part in "qkv"]
            tensors[f"blk.{layer}.attn_qkv.{kind}"] = parts
    return tensors


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    layers = config["hidden_act"], config.get("position_embedding_type", "absolute")
    if config["model_type"] not in ("bert", "roberta") or layers != ("gelu", "absolute"):
        raise ReameError("Only BERT and RoBERTa, with GELU and absolute positions, can be imported as an encoder.")
    writer.add_context_length(config["max_position_embeddings"] - _first_position(config))
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_causal_attention(False)


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], size: int) -> None:
    specials = {added["content"]: added["id"] for added in tokenizer["added_tokens"]}
    kind = tokenizer["model"].get("type"), (tokenizer["normalizer"] or {}).get("type")
    if kind == ("WordPiece", "BertNormalizer"):
        tokens, unknown = _add_wordpiece(writer, tokenizer, specials)
    elif kind == ("Unigram", "Precompiled"):
        tokens, unknown = _add_unigram(writer, tokenizer, size)
    elif kind == ("BPE", None):
        tokens, unknown = _add_byte_pairs(writer, tokenizer), specials["<unk>"]
    else:
        raise ReameError("Only BERT's, RoBERTa's and XLM-RoBERTa's tokenizers can be imported with an encoder.")
    types = [gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.UNUSED] * (size - len(tokens))
    for token in specials.values():
        types[token] = gguf.TokenType.UNKNOWN if token == unknown else gguf.TokenType.CONTROL
    # The embedding table may have more rows than there are tokens.
    writer.add_token_list(tokens + [f"[PAD{token}]" for token in range(len(tokens), size)])
    writer.add_token_types(types)
    first, last = _outer_tokens(tokenizer["post_processor"])
    writer.add_bos_token_id(specials[first])
    writer.add_eos_token_id(specials[last])
    writer.add_sep_token_id(specials[last])
    writer.add_unk_token_id(unknown)
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)


def _outer_tokens(post_processor: dict[str, Any]) -> tuple[str, str]:
    """The tokens that open and close every text."""
    if post_processor["type"] == "RobertaProcessing":
        return post_processor["cls"][0], post_processor["sep"][0]
    first, _, last = post_processor["single"]
    return first["SpecialToken"]["id"], last["SpecialToken"]["id"]


def _add_byte_pairs(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> list[str]:
    ids = tokenizer["model"]["vocab"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("roberta-bpe")
    writer.add_token_merges(tokenizer["model"]["merges"])
    return sorted(ids, key=ids.__getitem__)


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
