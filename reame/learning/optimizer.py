"""Loads SciPy's optimizer, or says that there is no room for it."""

import functools
import mmap
import os
import sys

import numpy as np

from reame.errors import ReameError

# In megabytes of address space: the libraries, and what OpenBLAS takes for each thread. NumPy has an OpenBLAS too.
LIBRARIES_MB, BUFFER_MB = 170, 40


@functools.cache
def load_optimizer() -> None:
    """Call this before SciPy is imported.

    An OpenBLAS that gets no memory for its buffer tries again for ever, deaf to Ctrl-C. So the room is checked first,
    and the buffers, which OpenBLAS then keeps, are taken at once.
    """
    needed = 2 * BUFFER_MB
    if "scipy.linalg" not in sys.modules:
        threads = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS") or ""
        count = int(threads) if threads.isdecimal() else os.cpu_count() or 1
        needed += LIBRARIES_MB + BUFFER_MB * (count - 1)
    try:
        mmap.mmap(-1, needed << 20, mmap.MAP_PRIVATE).close()
    except OSError:
        raise ReameError(
            f"Learning from examples needs {needed} MB more memory than this process has taken, and it cannot get "
            "them. Raise its limit (ulimit -v or -d), or use a smaller model or a smaller model.context_length."
        ) from None
    import scipy.optimize  # type: ignore[import-untyped]  # noqa: F401
    from scipy.linalg import blas  # type: ignore[import-untyped]

    square = np.ones((256, 256))  # A smaller product takes no buffer.
    blas.dgemm(1.0, square, square @ square)
