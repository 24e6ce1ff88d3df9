"""The numpy types and helpers that every layer shares."""

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]


def shared_length(first: NDArray[np.int32], second: NDArray[np.int32]) -> int:
    """The length of the common prefix."""
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length
