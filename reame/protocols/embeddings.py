"""OpenAI's /v1/embeddings."""

import base64
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reame.errors import InvalidRequest
from reame.service import bodies
from reame.service.embeddings import Embedder
from reame.service.events import Caller, Json
from reame.service.service import Service

MAX_INPUTS = 2048  # OpenAI's limit too. It bounds the reply's size.
OPENAI_MODELS = "text-embedding-"


class Body(Struct):
    input: str | list[str | int | list[int]]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None
    model: Any = ""


def create(service: Service, fields: Any, caller: Caller) -> Json:
    body, embedder = bodies.parse(fields, Body), service.embedder
    inputs = _inputs(body)
    if any(isinstance(given, list) and _is_foreign(given, body, embedder) for given in inputs):
        raise InvalidRequest(
            f"These token ids are not from the tokenizer of {embedder.name}, or lack its special tokens. Send the "
            "texts themselves. In LangChain, give OpenAIEmbeddings check_embedding_ctx_length=False.",
            "input",
            "foreign_token_ids",
        )
    if body.dimensions is not None and body.dimensions != embedder.dimensions:
        message = f"{embedder.name} gives vectors of {embedder.dimensions} dimensions, not {body.dimensions}."
        raise InvalidRequest(message, "dimensions")
    texts = []
    for index, given in enumerate(inputs):
        if isinstance(given, str):
            texts.append(embedder.checked_tokens(index, given))
        else:
            embedder.check(index, given)
            texts.append(given)
    encode = _base64 if body.encoding_format == "base64" else _floats
    vectors, tokens = embedder.embed_tokens(texts, caller.abandoned), sum(map(len, texts))
    return {
        "object": "list",
        "data": [{"object": "embedding", "index": row, "embedding": encode(one)} for row, one in enumerate(vectors)],
        "model": embedder.name,
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def _is_foreign(ids: list[int], body: Body, embedder: Embedder) -> bool:
    """Whether the ids come from another tokenizer. The embedder's own puts special tokens around every text."""
    special_tokens = set(embedder.tokenize(""))
    return str(body.model).startswith(OPENAI_MODELS) or not special_tokens <= {*ids[:1], *ids[-1:]}


def _inputs(body: Body) -> list[str | list[int]]:
    """A flat list of token ids is one input."""
    items = [body.input] if isinstance(body.input, str) else body.input
    ids = [item for item in items if isinstance(item, int)]
    inputs = [item for item in items if not isinstance(item, int)]
    if ids and inputs:
        raise InvalidRequest("input mixes single token ids with texts. Put each text's ids in a list.", "input")
    if ids:
        return [ids]
    if not 0 < len(inputs) <= MAX_INPUTS:
        raise InvalidRequest(f"input must hold 1 to {MAX_INPUTS} texts, and has {len(inputs)}.", "input")
    if "" in inputs:
        raise InvalidRequest(f"Input {inputs.index('')} is empty.", "input")
    return inputs


def _base64(vector: NDArray[np.float32]) -> str:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode()


def _floats(vector: NDArray[np.float32]) -> Any:
    return vector.tolist()
