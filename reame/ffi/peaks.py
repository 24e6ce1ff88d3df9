"""Measure the host's two ceilings: how fast it reads memory, and how fast it multiplies bytes."""

import ctypes
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from reame import host
from reame.ffi import kernels_build

MEMORY_BYTES = 1 << 30  # Well beyond any CPU's cache.
READ_UNIT = 256
ROUNDS = 1 << 22  # A few dozen milliseconds.


class Peaks(NamedTuple):
    bytes_per_second: float
    multiply_adds_per_second: float


def probes() -> ctypes.CDLL:
    """The loops of reame/kernels/peaks.cpp. Loading them does not attach our kernels."""
    library = ctypes.CDLL(str(kernels_build.ensure_built()))
    library.reame_read_memory.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    library.reame_read_memory.restype = ctypes.c_uint32
    library.reame_multiply_bytes.argtypes = [ctypes.c_int64, ctypes.POINTER(ctypes.c_int32)]
    library.reame_multiply_bytes.restype = ctypes.c_int64
    return library


def measure(threads: int, seconds: float) -> Peaks:
    """Each is the best of the attempts that fit in `seconds`, since a busy host only ever slows one down."""
    library = probes()
    share = min(MEMORY_BYTES, host.available_memory() // 4) // threads // READ_UNIT * READ_UNIT
    memory = np.ones((threads, share), np.uint8)  # Untouched pages would all be the one page of zeros.

    def read(thread: int) -> int:
        library.reame_read_memory(memory[thread].ctypes.data, share)
        return share

    def multiply(thread: int) -> int:
        return int(library.reame_multiply_bytes(ROUNDS, ctypes.c_int32(thread)))

    with ThreadPoolExecutor(threads) as pool:

        def best_rate(work: Callable[[int], int]) -> float:
            best, deadline = 0.0, time.perf_counter() + seconds
            while not best or time.perf_counter() < deadline:
                began = time.perf_counter()
                best = max(best, sum(pool.map(work, range(threads))) / (time.perf_counter() - began))
            return best

        return Peaks(best_rate(read), best_rate(multiply))
