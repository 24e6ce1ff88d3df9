"""How much of a model's weights one token goes through."""

from typing import NamedTuple

from reame.ffi import split_files
from reame.ffi.model import Model
from reame.ffi.tensors import tensors_of


class TokenWork(NamedTuple):
    bytes_read: float  # By a token that is sampled.
    multiply_adds: float  # For a token of a prompt, which needs no logits. Attention is left out.


def token_work(model: Model) -> TokenWork:
    tensors = {name: each for part in split_files.parts(model.path) for name, each in tensors_of(part).items()}
    # A token reads one row of the embeddings, unless they are also the output matrix.
    output = tensors.get("output.weight") or tensors["token_embd.weight"]
    experts_used = model.number("expert_used_count", 1) / max(1, model.number("expert_count", 1))
    layers = [
        (tensor, experts_used if "_exps" in name else 1) for name, tensor in tensors.items() if name.startswith("blk.")
    ]
    return TokenWork(
        output.size + sum(tensor.size * share for tensor, share in layers),
        sum(tensor.values * share for tensor, share in layers),
    )
