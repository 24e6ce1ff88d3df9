"""Load libllama, once, and keep its chatter off the terminal."""

import ctypes
import functools
import os
import platform
from collections import deque
from types import SimpleNamespace

from reame.ffi import declarations
from reame.ffi.build import ensure_built

_errors: deque[str] = deque(maxlen=3)


@declarations.LogCallback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, _: int) -> None:
    if level == declarations.GGML_LOG_LEVEL_ERROR:
        _errors.append(text.decode(errors="replace").strip())


def last_errors() -> str:
    """What the library has said of its latest failure."""
    said = "; ".join(_errors)
    _errors.clear()
    return said or "no reason given"


@functools.cache
def load() -> SimpleNamespace:
    """The declared functions, by their C names."""
    if platform.machine() == "x86_64":
        # By default OpenMP spins for milliseconds at each barrier, on the core that the awaited thread needs if
        # anything else is running. The count is in `pause` instructions, so it does not carry over to ARM.
        os.environ.setdefault("GOMP_SPINCOUNT", "1500")
    path = str(ensure_built() / "lib/libllama.so")
    library = SimpleNamespace()
    for dll, table in (
        (ctypes.CDLL(path), declarations.SLOW_FUNCTIONS),
        (ctypes.PyDLL(path), declarations.QUICK_FUNCTIONS),
    ):
        for name, (result, *arguments) in table.items():
            function = getattr(dll, name)
            function.restype, function.argtypes = result, arguments
            setattr(library, name, function)
    library.llama_log_set(_log, None)
    library.llama_backend_init()
    return library
