"""Load libllama, once, and keep its log off the terminal."""

import ctypes
import functools
import os
from collections import deque
from types import SimpleNamespace

from reame import host
from reame.errors import ReameError
from reame.ffi import build, declarations, recipe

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
    if host.machine() == "x86_64":
        # By default OpenMP spins for milliseconds at each barrier, on the core that the awaited thread needs if
        # anything else is running. The count is in `pause` instructions, so it does not carry over to ARM.
        os.environ.setdefault("GOMP_SPINCOUNT", "1500")
    # One by one, so that libllama takes the CPU back end that we chose, and no other llama.cpp's on the search path.
    for path in map(build.library_path, recipe.LIBRARIES):
        try:
            ctypes.CDLL(str(path))
        except OSError as error:
            raise ReameError(f"Cannot load {path}: {error}") from error
    library = SimpleNamespace()
    for dll, table in (
        (ctypes.CDLL(str(path)), declarations.SLOW_FUNCTIONS),
        (ctypes.PyDLL(str(path)), declarations.QUICK_FUNCTIONS),
    ):
        for name, (result, *arguments) in table.items():
            function = getattr(dll, name)
            function.restype, function.argtypes = result, arguments
            setattr(library, name, function)
    library.llama_log_set(_log, None)
    library.llama_backend_init()
    return library
