"""Quantise a GGUF file through libllama."""

import os
from pathlib import Path

from reame.errors import ReameError
from reame.ffi import declarations, library


def quantize(source: Path, target: Path, kind: str, threads: int) -> None:
    """`kind` is Q8_0, Q4_0, Q4_K_M or Q5_K_M."""
    llama = library.load()
    params = llama.llama_model_quantize_default_params()
    params.ftype = getattr(declarations, f"LLAMA_FTYPE_MOSTLY_{kind}")
    params.nthread = threads
    params.max_buf_size = 256 << 20  # So that an import needs little memory.
    if llama.llama_model_quantize(os.fsencode(source), os.fsencode(target), params):
        raise ReameError(f"Could not quantise {source}: {library.last_errors()}")
