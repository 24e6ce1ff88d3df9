"""List a GGUF file's tensors through ggml. The gguf package takes seconds to get past the vocabulary."""

import ctypes
import os
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import NamedTuple

from reame.errors import ReameError
from reame.ffi import build


class Tensor(NamedTuple):
    size: int
    values: int
    kind: int  # ggml's number for its type.


class _Params(ctypes.Structure):
    _fields_ = (("no_alloc", c_bool), ("context", c_void_p))


_FUNCTIONS = {
    "gguf_init_from_file": (c_void_p, [c_char_p, _Params]),
    "gguf_free": (None, [c_void_p]),
    "gguf_get_n_tensors": (c_int64, [c_void_p]),
    "gguf_get_tensor_name": (c_char_p, [c_void_p, c_int64]),
    "gguf_get_tensor_size": (c_size_t, [c_void_p, c_int64]),
    "gguf_get_tensor_type": (c_int, [c_void_p, c_int64]),
    "ggml_type_size": (c_size_t, [c_int]),
    "ggml_blck_size": (c_int64, [c_int]),
}


def tensors_of(path: Path) -> dict[str, Tensor]:
    ggml = ctypes.CDLL(str(build.library_path("ggml-base")))
    for name, (result, arguments) in _FUNCTIONS.items():
        function = getattr(ggml, name)
        function.restype, function.argtypes = result, arguments
    if not (file := ggml.gguf_init_from_file(os.fsencode(path), _Params(no_alloc=True))):
        raise ReameError(f"Could not read {path} as a GGUF file.")
    tensors = {}
    for index in range(ggml.gguf_get_n_tensors(file)):
        size, kind = ggml.gguf_get_tensor_size(file, index), ggml.gguf_get_tensor_type(file, index)
        values = size // ggml.ggml_type_size(kind) * ggml.ggml_blck_size(kind)
        tensors[ggml.gguf_get_tensor_name(file, index).decode(errors="replace")] = Tensor(size, values, kind)
    ggml.gguf_free(file)
    return tensors
