"""Choose between our kernels and the stock ones for each model, and attach ours to ggml."""

import contextlib
import ctypes
import functools
import hashlib
import json
import logging
import os
import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from reame import host
from reame.errors import ReameError
from reame.ffi import declarations, kernels_build, library, split_files
from reame.ffi.pin import PIN
from reame.ffi.tensors import tensors_of

log = logging.getLogger(__name__)

# These beat stock on every CPU that would use them. Any other variant must first win a short race on its host.
MEASURED_VARIANTS = frozenset({"avx2"})
RACE_VERSION = 2
DECODE_ROWS, PREFILL_ROWS = (1, 8), 128
# A tie in prefill must not cost the gain in decoding, and timings are noisy.
PREFILL_TOLERANCE = 0.9
# Packed weights cannot be paged back in from the file. With less than this left over, no pool could fit beside them.
SPARE_MEMORY = 384 << 20
# Norms and position tables are never packed, so a share above this counts as all the weights.
WHOLE_SHARE = 0.95


class Speedup(NamedTuple):
    """How many times as fast as stock one of our kernels is."""

    decode: float
    prefill: float

    @classmethod
    def measure(cls, race: Callable[[int], float]) -> "Speedup":
        one, several = map(race, DECODE_ROWS)
        return cls((one * several) ** 0.5, race(PREFILL_ROWS))

    @classmethod
    def of_mix(cls, parts: list["Speedup"], sizes: list[int]) -> "Speedup":
        """The harmonic mean, since times add up."""
        return cls(*(statistics.harmonic_mean(each, sizes) for each in zip(*parts, strict=True)))

    @property
    def wins(self) -> bool:
        return self.prefill >= PREFILL_TOLERANCE and self.decode * self.prefill >= 1


class Choice(NamedTuple):
    """Which of a model's operations run on our kernels."""

    description: str
    packed: bool = False
    attention: bool = False


class WeightStore(Protocol):
    """Keeps one model's packed weights between runs. `layout` names the kernels that packed them."""

    def find(self, layout: str) -> NDArray[np.uint8] | None:
        """The weights, which stay mapped as long as the store lives."""

    def offer(self, layout: str, weights: NDArray[np.uint8]) -> None: ...


class _PackedMemory(ctypes.Structure):
    """As in kernels/ggml_buffer.h."""

    _fields_ = (("data", ctypes.POINTER(ctypes.c_uint8)), ("size", ctypes.c_size_t))


class Kernels:
    """The library, attached. It computes nothing for a model or a context that was not made through it."""

    def __init__(self, path: Path) -> None:
        key = hashlib.sha256(f"{RACE_VERSION} {path} {host.cpu_name()}".encode()).hexdigest()[:12]
        self.race_file = host.home() / "lib" / f"race-{key}.json"
        self._library = dll = ctypes.CDLL(str(path))
        dll.reame_attach.restype = ctypes.c_char_p
        dll.reame_end_packing.restype = ctypes.c_size_t
        dll.reame_new_context.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_bool]
        dll.reame_new_context.restype = ctypes.c_void_p
        dll.reame_covers.restype = ctypes.c_bool
        dll.reame_product_speedup.restype = dll.reame_attention_speedup.restype = ctypes.c_double
        self.variant: str = dll.reame_attach().decode()
        self._layout = f"{PIN.revision} {path.name} {self.variant}"

    def attention_is_faster(self) -> bool:
        if self.variant in MEASURED_VARIANTS:
            return True
        return self._speedup("attention", self._library.reame_attention_speedup).wins

    def products_are_faster(self, path: Path) -> bool:
        """On this model's own weight types, each by its share. True if there is nothing to race."""
        if self.variant in MEASURED_VARIANTS:
            return True
        sizes = {kind: size for kind, size in multiplied_weights(path).items() if self._library.reame_covers(kind)}
        race = self._library.reame_product_speedup
        speedups = [self._speedup(f"products of type {kind}", functools.partial(race, kind)) for kind in sizes]
        return not sizes or Speedup.of_mix(speedups, [*sizes.values()]).wins

    def _speedup(self, name: str, race: Callable[[int], float]) -> Speedup:
        """Timed once for each build and CPU, and kept in a file."""
        try:
            stored = json.loads(self.race_file.read_text())
            known = {key: Speedup(*(float(stored[key][step]) for step in Speedup._fields)) for key in stored}
        except (OSError, ValueError, LookupError, TypeError):
            known = {}
        if name not in known:
            known[name] = Speedup.measure(race)
            with contextlib.suppress(OSError):
                self.race_file.parent.mkdir(parents=True, exist_ok=True)
                self.race_file.write_text(json.dumps({key: each._asdict() for key, each in known.items()}))
        return known[name]

    def pack(self, load: Callable[[], int | None], threads: int, store: WeightStore | None) -> tuple[int | None, int]:
        """The handle that `load` gives, and how many bytes of its weights are packed."""
        stored, used = _PackedMemory(), _PackedMemory()
        found = store.find(self._layout) if store else None
        if found is not None:
            stored = _PackedMemory(found.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8)), len(found))
        self._library.reame_begin_packing(max(1, threads), ctypes.byref(stored))
        try:
            handle = load()
        finally:
            packed_bytes = self._library.reame_end_packing(ctypes.byref(used))
        if store and handle and used.size and used.size != stored.size:
            store.offer(self._layout, np.ctypeslib.as_array(used.data, (used.size,)))
        return handle, packed_bytes

    def new_context(self, model: int | None, params: Any, attention: bool) -> int | None:
        """The handle of a context with our norms and RoPE, and perhaps our attention."""
        handle: int | None = self._library.reame_new_context(model, ctypes.byref(params), attention)
        return handle


def multiplied_weights(path: Path) -> Mapping[int, int]:
    """How many weights of each type a model multiplies. Empty if it cannot be read: loading it will say why."""
    try:
        tensors = {name: each for part in split_files.parts(path) for name, each in tensors_of(part).items()}
    except ReameError:
        return {}
    if "output.weight" in tensors:
        tensors.pop("token_embd.weight", None)  # It is only looked up.
    sizes: Counter[int] = Counter()
    for tensor in tensors.values():
        sizes[tensor.kind] += tensor.values
    return sizes


@functools.cache
def attached() -> Kernels | None:
    """Our kernels, built if need be. None, after one warning, if this host cannot have them."""
    try:
        return Kernels(kernels_build.ensure_built())
    except (ReameError, OSError) as error:
        log.warning("Reame's kernels are not available, so it runs on the slower stock ones: %s", error)
        return None


def _has_room_for_copy(size: int) -> bool:
    """The file stays mapped beside the copy. That takes no memory, but it takes addresses."""
    return size + SPARE_MEMORY <= host.available_memory() and 2 * size + SPARE_MEMORY <= host.mappable_with_files()


def load_model(
    path: Path, params: Any, *, threads: int, use_kernels: bool, pageable: bool, store: WeightStore | None
) -> tuple[int | None, Choice]:
    """libllama's handle, and the kernels that the model runs on. May change `params`.

    The weights stay a mapped file if `pageable` is set, or if a copy of them would not fit in memory.
    """
    llama = library.load()

    def load() -> int | None:
        handle: int | None = llama.llama_model_load_from_file(os.fsencode(path), params)
        return handle

    size = split_files.total_size(path)
    pageable = pageable or not _has_room_for_copy(size)
    if pageable:
        params.use_extra_bufts = False  # The stock kernels' own repacking would make a copy too.
    if not use_kernels or params.vocab_only:
        return load(), Choice("stock: turned off")
    if not (kernels := attached()):
        return load(), Choice("stock: did not compile")
    attention = kernels.attention_is_faster()

    def stock_products(reason: str) -> Choice:
        suffix = f", with {kernels.variant} attention" if attention else ""
        return Choice(f"stock: {reason}{suffix}", attention=attention)

    if pageable:
        return load(), stock_products("model too large to pack")
    if not kernels.products_are_faster(path):
        return load(), stock_products("faster on this host")
    # Packing drops the source's pages as it goes, which is harmless only to a mapped file.
    params.load_mode = declarations.LLAMA_LOAD_MODE_MMAP
    # libllama reads the model's own file all the same, so the system must have room to cache both.
    room_for_both = 2 * size + SPARE_MEMORY <= host.available_memory()
    handle, packed_bytes = kernels.pack(load, threads, store if room_for_both else None)
    if not (handle and packed_bytes):
        return handle, stock_products("weight types not covered")
    share = packed_bytes / llama.llama_model_size(handle)
    description = kernels.variant if share >= WHOLE_SHARE else f"{kernels.variant} for {share:.0%} of the weights"
    return handle, Choice(description if attention else f"{description}, with stock attention", True, attention)


def new_context(model: int | None, params: Any, choice: Choice) -> int | None:
    """libllama's handle of a context that runs on the kernels that were chosen for its model."""
    if (choice.packed or choice.attention) and (kernels := attached()):
        return kernels.new_context(model, params, choice.attention)
    handle: int | None = library.load().llama_init_from_model(model, params)
    return handle
