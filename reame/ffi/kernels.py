"""Choose between our kernels and the stock ones for each model, and attach ours to ggml."""

import contextlib
import ctypes
import functools
import glob
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reame import host
from reame.errors import ReameError
from reame.ffi import declarations, kernels_build, library

log = logging.getLogger(__name__)

# On these we have measured ours to be faster. Any other variant must first win a short race on its host.
MEASURED_VARIANTS = frozenset({"avx2"})
# Packed weights cannot be paged back in from the file, so they must leave room for a context and the rest.
SPARE_MEMORY = 384 << 20


class Kernels:
    """The library, attached. It only touches models that are loaded through `pack`."""

    def __init__(self, path: Path) -> None:
        self._verdict = path.with_suffix(".speedup")
        self._library = dll = ctypes.CDLL(str(path))
        dll.reame_attach.restype = ctypes.c_char_p
        dll.reame_begin_packing.argtypes = [ctypes.c_int]
        dll.reame_end_packing.restype = ctypes.c_size_t
        dll.reame_speedup_over_stock.restype = ctypes.c_double
        self.variant: str = dll.reame_attach().decode()

    @functools.cached_property
    def speedup(self) -> float:
        """How many times as fast as stock our products are here. Timed once, and kept beside the library."""
        try:
            return float(self._verdict.read_text())
        except (OSError, ValueError):
            speedup: float = self._library.reame_speedup_over_stock()
        with contextlib.suppress(OSError):
            self._verdict.write_text(f"{speedup:.3f}")
        return speedup

    def pack(self, load: Callable[[], int | None], threads: int) -> tuple[int | None, int]:
        """The handle that `load` gives, and how many bytes of its weights were packed."""
        self._library.reame_begin_packing(max(1, threads))
        try:
            handle = load()
        finally:
            packed_bytes = self._library.reame_end_packing()
        return handle, packed_bytes


@functools.cache
def attached() -> Kernels | None:
    """Our kernels, built if need be. None, after one warning, if this host cannot have them."""
    try:
        return Kernels(kernels_build.ensure_built())
    except (ReameError, OSError) as error:
        log.warning("Reame's kernels did not compile, so it runs on the slower stock ones: %s", error)
        return None


def load_model(path: Path, params: Any, *, threads: int, use_kernels: bool) -> tuple[int | None, str]:
    """libllama's handle, and a few words on which kernels the model runs on. May change `params`."""

    def load() -> int | None:
        handle: int | None = library.load().llama_model_load_from_file(os.fsencode(path), params)
        return handle

    if not use_kernels or params.vocab_only:
        return load(), "stock: turned off"
    if _size(path) + SPARE_MEMORY > host.available_memory():
        params.use_extra_bufts = False  # The stock kernels' own repacking would make a copy too.
        return load(), "stock: model too large to pack"
    if not (kernels := attached()):
        return load(), "stock: did not compile"
    if kernels.variant not in MEASURED_VARIANTS and kernels.speedup < 1:
        return load(), "stock: faster on this host"
    # Packing drops the source's pages as it goes, which is harmless only to a mapped file.
    params.load_mode = declarations.LLAMA_LOAD_MODE_MMAP
    handle, packed_bytes = kernels.pack(load, threads)
    return handle, kernels.variant if packed_bytes else "stock: weight types not covered"


def _size(path: Path) -> int:
    """Of all the files of a split model. A missing file counts as nothing, and libllama reports it."""
    split = re.fullmatch(r"(.*)-\d{5}(-of-\d{5}\.gguf)", path.name)
    files = path.parent.glob(f"{glob.escape(split[1])}-?????{split[2]}") if split else [path]
    return sum(file.stat().st_size for file in files if file.is_file())
