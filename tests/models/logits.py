"""Logits for every position of a prompt: from libllama, and from a Llama forward pass in numpy."""

import json
from contextlib import closing

import numpy as np

from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.models.safetensors import read_index


def library_logits(model, tokens):
    with closing(Context(model, cells=len(tokens), slots=1)) as context:
        step = context.max_outputs
        chunks = ((start, tokens[start : start + step]) for start in range(0, len(tokens), step))
        return np.concatenate(
            [context.run(Batch.of([Run(0, start, chunk, outputs=len(chunk))])).copy() for start, chunk in chunks]
        )


def numpy_logits(checkpoint, tokens):
    """Reads the checkpoint as it is: its own tensor names, and its own order of rotary pairs."""
    config = json.loads((checkpoint / "config.json").read_text())
    tensors = read_index(checkpoint / "model.safetensors")
    count, heads = len(tokens), config["num_attention_heads"]
    size = config["hidden_size"] // heads
    angles = np.outer(np.arange(count), config["rope_theta"] ** (-np.arange(0, size, 2) / size)).astype(np.float32)
    future = np.triu(np.full((count, count), -np.inf, np.float32), 1)

    def weight(name):
        return tensors[f"model.{name}.weight"].read_float32()

    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + config["rms_norm_eps"]) * weight(name)

    def by_head(x):
        x = x.reshape(count, -1, size).transpose(1, 0, 2)
        return np.repeat(x, heads // len(x), axis=0)

    def rotate(x):
        low, high = np.split(x, 2, axis=-1)
        cos, sin = np.cos(angles), np.sin(angles)
        return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)

    x = weight("embed_tokens")[tokens]
    for layer in (f"layers.{index}" for index in range(config["num_hidden_layers"])):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (by_head(h @ weight(f"{layer}.self_attn.{name}_proj").T) for name in "qkv")
        scores = rotate(q) @ rotate(k).transpose(0, 2, 1) / size**0.5 + future
        attended = (softmax(scores) @ v).transpose(1, 0, 2).reshape(count, -1)
        x = x + attended @ weight(f"{layer}.self_attn.o_proj").T
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ weight(f"{layer}.mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weight(f"{layer}.mlp.down_proj").T
    return norm(x, "norm") @ weight("embed_tokens").T


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
