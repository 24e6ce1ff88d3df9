"""Reads a safetensors file one tensor at a time. numpy has no bfloat16, so that type comes as its bits."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reame.errors import ReameError

WEIGHTS_FILE = "model.safetensors"
STORAGE_TYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def byte_size(self) -> int:
        return math.prod(self.shape) * np.dtype(STORAGE_TYPES[self.dtype]).itemsize

    def read(self) -> NDArray[Any]:
        values = np.fromfile(self.path, STORAGE_TYPES[self.dtype], math.prod(self.shape), offset=self.offset)
        return values.reshape(self.shape)

    def read_float32(self) -> NDArray[np.float32]:
        if self.dtype != "BF16":
            return self.read().astype(np.float32, copy=False)
        # A bfloat16 is the upper half of a float32.
        bits: NDArray[np.uint32] = np.left_shift(self.read(), 16, dtype=np.uint32)
        return bits.view(np.float32)


def read_index(path: Path, ignored: Iterable[str] = ()) -> dict[str, StoredTensor]:
    """The file's tensors by name. None of their data is read yet."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        if not 0 < header_size <= file_size - 8:
            raise ReameError(f"{path} is not a safetensors file.")
        header = json.loads(file.read(header_size))
    for name in ("__metadata__", *ignored):
        header.pop(name, None)
    tensors = {}
    for name, info in header.items():
        if info["dtype"] not in STORAGE_TYPES:
            raise ReameError(f"Cannot import {path}: {name} has the unsupported type {info['dtype']}.")
        tensor = StoredTensor(path, 8 + header_size + info["data_offsets"][0], info["dtype"], tuple(info["shape"]))
        if tensor.offset + tensor.byte_size > file_size:
            raise ReameError(f"{path} is cut short: it ends inside {name}.")
        tensors[name] = tensor
    return tensors
