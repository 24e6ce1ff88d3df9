"""What an extractor's readers give, and the embedder that they may need."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from reame.schema.field import Span

Vectors = NDArray[np.float32]


class Option(NamedTuple):
    """A value that a field might have. The score is a log of odds against the field's other options."""

    value: Any
    score: float
    span: Span | None = None


class Embedder(Protocol):
    def embed(self, texts: Iterable[str]) -> Vectors: ...
