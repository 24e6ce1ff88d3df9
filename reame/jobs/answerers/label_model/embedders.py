"""An embedder is fetched on first use, and most label jobs can go on without one that cannot be had."""

from reame.errors import Cancelled, ReameError, Unavailable
from reame.service.embeddings import Embedder


def load_error(embedder: Embedder) -> ReameError | None:
    try:
        _ = embedder.identity
    except (Cancelled, Unavailable):
        raise
    except ReameError as error:
        return error
    return None
