"""Random quantised weights, and whole models of them in real models' shapes: for timing, not for text.

python -m tests.generated_models qwen2.5-1.5b OUT.gguf
"""

import sys
from contextlib import closing
from typing import NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

# Where each format's f16 scales lie in a block, and values for them that give weights a deviation near 1.
SCALES = {
    Type.Q4_0: {0: 0.2},
    Type.Q5_0: {0: 0.1},
    Type.Q8_0: {0: 0.013},
    Type.Q4_K: {0: 0.004, 2: 0.03},
    Type.Q5_K: {0: 0.002, 2: 0.03},
    Type.Q6_K: {208: 0.0007},
    Type.IQ4_XS: {0: 0.0008},  # Not one of ours.
}


def random_weights(rng, kind, shape, deviation=1.0, byte_values=None):
    """GGUF bytes for a tensor. Every bit is random, or every byte one of `byte_values`, except in the scales."""
    columns, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = (*shape[:-1], shape[-1] // columns)
    if byte_values is None:
        data = rng.integers(256, size=(*blocks, size), dtype=np.uint8)
    else:
        data = rng.choice(np.array(byte_values, np.uint8), (*blocks, size))
    signs = rng.choice([-1, 1], (*blocks, 1))
    for at, scale in SCALES[kind].items():
        data[..., at : at + 2] = (
            (signs * rng.uniform(0.5, 1.5, signs.shape) * scale * deviation).astype("f2").view("u1")
        )
    return data.reshape(*shape[:-1], -1)


class Shape(NamedTuple):
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    feed_forward: int
    vocabulary: int
    experts: int = 0
    experts_used: int = 0


SHAPES = {
    "qwen2.5-1.5b": Shape(28, 12, 2, 128, 8960, 151936),
    "olmoe-4-layers": Shape(4, 16, 16, 128, 1024, 50304, experts=64, experts_used=8),
}


def write_model(path, shape, main=Type.Q4_K, finer=Type.Q6_K):
    """A Llama with tied embeddings. As in Q4_K_M, those and half of the V and down matrices are `finer`."""
    rng = np.random.default_rng(0)
    width, kv_width = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    with closing(gguf.GGUFWriter(path, "llama")) as model:

        def add_matrix(name, kind, *size):
            model.add_tensor(f"{name}.weight", random_weights(rng, kind, size, size[-1] ** -0.5), raw_dtype=kind)

        model.add_context_length(32768)
        model.add_block_count(shape.layers)
        model.add_embedding_length(width)
        model.add_feed_forward_length(shape.feed_forward)
        model.add_head_count(shape.heads)
        model.add_head_count_kv(shape.kv_heads)
        model.add_layer_norm_rms_eps(1e-6)
        model.add_expert_count(shape.experts)
        model.add_expert_used_count(shape.experts_used)
        model.add_tokenizer_model("llama")
        model.add_token_list(["<unk>", "<s>", "</s>", "<0x0A>", *(f"t{i}" for i in range(4, shape.vocabulary))])
        add_matrix("token_embd", finer, shape.vocabulary, width)
        model.add_tensor("output_norm.weight", np.ones(width, np.float32))
        experts, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
        for layer in range(shape.layers):
            block, varying = f"blk.{layer}", finer if layer % 2 else main
            for norm in ("attn_norm", "ffn_norm"):
                model.add_tensor(f"{block}.{norm}.weight", np.ones(width, np.float32))
            add_matrix(f"{block}.attn_q", main, width, width)
            add_matrix(f"{block}.attn_k", main, kv_width, width)
            add_matrix(f"{block}.attn_v", varying, kv_width, width)
            add_matrix(f"{block}.attn_output", main, width, width)
            add_matrix(f"{block}.ffn_gate{suffix}", main, *experts, shape.feed_forward, width)
            add_matrix(f"{block}.ffn_up{suffix}", main, *experts, shape.feed_forward, width)
            add_matrix(f"{block}.ffn_down{suffix}", varying, *experts, width, shape.feed_forward)
            if shape.experts:
                router = rng.standard_normal((shape.experts, width), np.float32) * np.float32(width**-0.5)
                model.add_tensor(f"{block}.ffn_gate_inp.weight", router)
        model.write_header_to_file()
        model.write_kv_data_to_file()
        model.write_tensors_to_file()
    return path


if __name__ == "__main__":
    write_model(sys.argv[2], SHAPES[sys.argv[1]])
