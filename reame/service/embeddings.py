"""Texts to unit vectors, with a small second model that is loaded when it is first needed."""

import logging
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from blake3 import blake3

from reame import host
from reame.config import Config
from reame.engine.embedding_steps import EmbeddingSteps, Vectors
from reame.engine.engine import Engine
from reame.errors import BackendError, Cancelled, InvalidRequest, Unavailable
from reame.ffi import split_files
from reame.ffi.embedding_context import EmbeddingContext
from reame.ffi.model import Model
from reame.models.store import resolve
from reame.text.wordpiece import WordPiece

log = logging.getLogger(__name__)

# Raise this when the same file would give other vectors, so that nothing learnt from the old ones is used.
VECTORS_VERSION = 1
# Far more than a token has. Only so much of a huge text is read, if that shows it to be too long.
CHARACTERS_PER_TOKEN = 32
BERT_UNKNOWN = 100
# These were trained on fewer tokens than their files allow, and read a longer text better in parts.
TRAINED_TOKENS = {
    "minilm": 256,
    "all-minilm-l6-v2": 256,
    "minilm-multilingual": 128,
    "paraphrase-multilingual-minilm-l12-v2": 128,
}
# Of a longer text, `embed` reads evenly spaced parts.
MAX_TOKENS_READ = 2048


class LoadedEmbedder(NamedTuple):
    path: Path
    max_tokens: int
    dimensions: int
    vocabulary_size: int
    tokenize: Callable[[str], list[int]]
    steps: EmbeddingSteps
    part_tokens: int
    specials: tuple[list[int], list[int]]  # What opens and closes every text, and so every part.


class Embedder:
    """Safe to use from several threads."""

    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine = engine
        self._config = config
        self._loaded: LoadedEmbedder | None = None
        self._loading = threading.Lock()
        self._closed = False
        self._resources = ExitStack()

    @property
    def name(self) -> str:
        return split_files.stem(self._model.path.name)

    @property
    def max_tokens(self) -> int:
        return self._model.max_tokens

    @property
    def dimensions(self) -> int:
        return self._model.dimensions

    @cached_property
    def identity(self) -> bytes:
        """Equal for two embedders only if their vectors can be compared."""
        digest = blake3(b"embedder %d" % VECTORS_VERSION)
        for part in split_files.parts(self._model.path):
            digest.update_mmap(part)
        return digest.digest()

    def tokenize(self, text: str) -> list[int]:
        """The tokens that the model reads, special ones included. A text far past `max_tokens` is not read in full."""
        model = self._model
        enough = CHARACTERS_PER_TOKEN * model.max_tokens
        tokens = model.tokenize(text[:enough])
        return tokens if len(text) <= enough or len(tokens) > model.max_tokens else model.tokenize(text)

    def embed(self, texts: Iterable[str], abandoned: Callable[[], bool] = bool) -> Vectors:
        """One row of length 1 for each text, however long. A long one gets the mean of its parts."""
        model = self._model
        most = max(2, MAX_TOKENS_READ // model.part_tokens)
        width = CHARACTERS_PER_TOKEN * model.part_tokens
        parted = []
        for text in texts:
            if abandoned():
                raise Cancelled
            if len(text) > most * width:
                text = " ".join(text[start : start + width] for start in _spread(len(text) - width + 1, most))
            parts = self._parts(model.tokenize(text) or model.tokenize("."))
            parted.append([parts[index] for index in _spread(len(parts), most)])
        return self._embed_parts(parted, abandoned)

    def embed_tokens(self, texts: Sequence[Sequence[int]], abandoned: Callable[[], bool] = bool) -> Vectors:
        """The same for texts of at most `max_tokens` tokens."""
        for index, tokens in enumerate(texts):
            self.check(index, tokens)
        return self._embed_parts([self._parts(tokens) for tokens in texts], abandoned)

    def _parts(self, tokens: Sequence[int]) -> list[tuple[int, ...]]:
        limit, (before, after) = self._model.part_tokens, self._model.specials
        if len(tokens) <= limit:
            return [tuple(tokens)]
        body = list(tokens)
        if body[: len(before)] == before and body[len(body) - len(after) :] == after:
            body = body[len(before) : len(body) - len(after)]
        count = math.ceil(len(body) / (limit - len(before) - len(after)))
        return [(*before, *part.tolist(), *after) for part in np.array_split(body, count)]

    def _embed_parts(self, texts: list[list[tuple[int, ...]]], abandoned: Callable[[], bool]) -> Vectors:
        """A part that comes twice is computed once."""
        distinct: dict[tuple[int, ...], int] = {}
        rows = [distinct.setdefault(part, len(distinct)) for parts in texts for part in parts]
        vectors = self._unit(self._model.steps.embed(list(distinct), abandoned))
        vectors = vectors if len(distinct) == len(rows) else vectors[rows]
        if len(rows) == len(texts):
            return vectors
        counts = np.array([len(parts) for parts in texts])
        vectors = np.add.reduceat(vectors, counts.cumsum() - counts)
        vectors[counts > 1] = self._unit(vectors[counts > 1])
        return vectors

    def _unit(self, vectors: Vectors) -> Vectors:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.all()):
            raise BackendError(f"{self.name} gave a vector that is zero or not finite. Its file may be damaged.")
        vectors /= lengths
        return vectors

    def check(self, index: int, tokens: Sequence[int]) -> None:
        """Raises if the input at `index` cannot be embedded."""
        model = self._model
        if not tokens:
            raise InvalidRequest(f"Input {index} is empty.", "input")
        if len(tokens) > model.max_tokens:
            # LiteLLM recognises an overflow by the first words.
            raise InvalidRequest(
                f"This model's maximum context length is {model.max_tokens} tokens, and input {index} has at least "
                f"{len(tokens)}. Split the text, or set embeddings.model to a model that reads more than {self.name}.",
                "input",
                "context_length_exceeded",
            )
        if not 0 <= min(tokens) <= max(tokens) < model.vocabulary_size:
            raise InvalidRequest(
                f"Input {index} has a token id outside {self.name}'s vocabulary of {model.vocabulary_size}. "
                "Send text instead; in LangChain, set check_embedding_ctx_length=False.",
                "input",
            )

    @property
    def _model(self) -> LoadedEmbedder:
        if loaded := self._loaded:
            return loaded
        with self._loading:
            if self._closed:
                raise Unavailable("The engine has stopped.")
            self._loaded = loaded = self._loaded or self._load()
        return loaded

    def _load(self) -> LoadedEmbedder:
        settings, path = self._config.model, resolve(self._config.embeddings.model)
        threads = settings.threads or host.thread_count()
        with ExitStack() as stack:
            model = stack.enter_context(closing(Model(path, threads=threads, use_kernels=settings.kernels)))
            context = EmbeddingContext(model, threads=threads)
            steps = stack.enter_context(closing(EmbeddingSteps(context, self._engine.run_between_steps)))
            trained = TRAINED_TOKENS.get((model.metadata("general.name") or "").lower(), context.max_tokens)
            loaded = LoadedEmbedder(
                path,
                context.max_tokens,
                context.dimensions,
                model.vocab.size,
                tokenizer_of(model),
                steps,
                min(trained, context.max_tokens),
                model.vocab.added_specials(),
            )
            self._resources = stack.pop_all()
        log.info("%s: embeddings of %d dimensions, kernels %s", path.stem, context.dimensions, model.kernels)
        return loaded

    def close(self) -> None:
        self._closed, self._loaded = True, None
        self._resources.close()


def _spread(count: int, most: int) -> list[int]:
    """At most `most` evenly spaced numbers below `count`, the first and the last among them."""
    return [(count - 1) * step // (most - 1) for step in range(most)] if count > most else list(range(count))


def tokenizer_of(model: Model) -> Callable[[str], list[int]]:
    """Spellings of special tokens in a text stay text."""
    vocab = model.vocab
    tokenize: Callable[[str], list[int]] = vocab.tokenize
    if vocab.is_wordpiece:
        lowercase = model.flag("tokenizer.ggml.normalizer.lowercase", True)
        strip_accents = model.flag("tokenizer.ggml.normalizer.strip_accents", lowercase)
        unknown = int(model.metadata("tokenizer.ggml.unknown_token_id") or BERT_UNKNOWN)
        tokenize = WordPiece(
            vocab.ids_by_spelling(), unknown, lowercase=lowercase, strip_accents=strip_accents
        ).tokenize
    before, after = vocab.added_specials()
    return lambda text: before + tokenize(text) + after
