"""Texts to unit vectors, with a small second model that is loaded when it is first needed."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from blake3 import blake3

from reame.config import Config
from reame.engine.embedding_steps import EmbeddingSteps, Vectors
from reame.engine.runtime import Runtime
from reame.errors import BackendError, Cancelled, InvalidRequest
from reame.ffi import split_files
from reame.ffi.embedding_context import EmbeddingContext
from reame.ffi.model import Model
from reame.service.encoder import Encoder
from reame.text.english import WORD, is_english
from reame.text.wordpiece import WordPiece

log = logging.getLogger(__name__)

# Raise this when the same file would give other vectors, so that nothing learnt from the old ones is used.
VECTORS_VERSION = 1
# Far more than a token has. Only so much of a huge text is read, if that shows it to be too long.
CHARACTERS_PER_TOKEN = 32
BERT_UNKNOWN = 100
MULTILINGUAL = "minilm-multilingual"
ENGLISH_ONLY = ("minilm", "all-minilm-l6-v2")
# A text with a larger share of its letters in unknown words is refused: all such texts get nearly the same vector.
MOST_UNKNOWN = 0.5
# How many evenly spaced texts are sampled to tell the language of a set.
LANGUAGE_SAMPLE = 200
# These were trained on fewer tokens than their files allow, and read a longer text better in parts.
TRAINED_TOKENS = {
    "minilm": 256,
    "all-minilm-l6-v2": 256,
    "minilm-multilingual": 128,
    "paraphrase-multilingual-minilm-l12-v2": 128,
}
# If a text has more tokens than this, `embed` reads evenly spaced parts of it.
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
    unknown: int | None = None  # The token for a word that the vocabulary cannot spell.
    english_only: bool = False


class Embedder(Encoder[LoadedEmbedder]):
    def __init__(self, runtime: Runtime, config: Config, model_name: str | None = None) -> None:
        """`model_name` stands in for `embeddings.model`."""
        super().__init__(runtime, config)
        self._model_name = model_name
        self._multilingual = None if model_name else Embedder(runtime, config, MULTILINGUAL)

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

    def suits(self, texts: Sequence[str]) -> bool:
        """False if the model knows only English and the texts are in another language. It only tokenizes a sample."""
        if not self._model.english_only:
            return True
        return is_english((texts[index] for index in _spread(len(texts), LANGUAGE_SAMPLE)), self._is_one_token)

    def suited_to(self, texts: Sequence[str]) -> "Embedder":
        """This embedder, or the multilingual one if this does not suit the texts. That is fetched on first use."""
        if self._multilingual and not self.suits(texts):
            return self._multilingual
        return self

    def _is_one_token(self, word: str) -> bool:
        tokens = self._without_specials(self._model.tokenize(word))
        return len(tokens) == 1 and tokens[0] != self._model.unknown

    def _without_specials(self, tokens: Sequence[int]) -> list[int]:
        body, (before, after) = list(tokens), self._model.specials
        end = len(body) - len(after)
        if body[: len(before)] == before and body[end:] == after:
            return body[len(before) : end]
        return body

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
        body = self._without_specials(tokens)
        count = math.ceil(len(body) / (limit - len(before) - len(after)))
        return [(*before, *part.tolist(), *after) for part in np.array_split(body, count)]

    def _embed_parts(self, texts: list[list[tuple[int, ...]]], abandoned: Callable[[], bool]) -> Vectors:
        """Embed each text as the mean of its parts. A part that comes twice is computed once."""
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

    def checked_tokens(self, index: int, text: str) -> list[int]:
        """The tokens of the input at `index`. Raises if it cannot be embedded, or if its vector would mean nothing."""
        tokens = self.tokenize(text)
        self.check(index, tokens)
        if self._model.unknown in tokens and self._is_mostly_unknown(text):
            raise InvalidRequest(
                f"Input {index} is mostly in a script that {self.name} does not know, so its vector would mean "
                f"nothing. Set embeddings.model to {MULTILINGUAL}.",
                "input",
            )
        return tokens

    def _is_mostly_unknown(self, text: str) -> bool:
        """Letters are counted, since in a script without spaces one unknown token stands for a whole sentence."""
        model, words = self._model, WORD.findall(text)
        unknown_letters = sum(len(word) for word in words if model.unknown in model.tokenize(word))
        return unknown_letters > MOST_UNKNOWN * sum(map(len, words))

    def _load(self, resources: ExitStack) -> LoadedEmbedder:
        model = self._open_model(self._model_name or self._config.embeddings.model, resources)
        context = EmbeddingContext(model, threads=self._threads)
        published_name = (model.metadata("general.name") or "").lower()
        log.info("%s: embeddings of %d dimensions, kernels %s", model.path.stem, context.dimensions, model.kernels)
        return LoadedEmbedder(
            model.path,
            context.max_tokens,
            context.dimensions,
            model.vocab.size,
            tokenizer_of(model),
            self._open_steps(context, resources),
            min(TRAINED_TOKENS.get(published_name, context.max_tokens), context.max_tokens),
            model.vocab.added_specials(),
            _unknown_token(model) if model.vocab.is_wordpiece else None,
            published_name in ENGLISH_ONLY,
        )

    def close(self) -> None:
        if self._multilingual:
            self._multilingual.close()
        super().close()


def _spread(count: int, most: int) -> list[int]:
    """At most `most` evenly spaced numbers below `count`, the first and the last among them."""
    return [(count - 1) * step // (most - 1) for step in range(most)] if count > most else list(range(count))


def _unknown_token(model: Model) -> int:
    return int(model.metadata("tokenizer.ggml.unknown_token_id") or BERT_UNKNOWN)


def tokenizer_of(model: Model) -> Callable[[str], list[int]]:
    """Spellings of special tokens in a text stay text."""
    vocab = model.vocab
    tokenize: Callable[[str], list[int]] = vocab.tokenize
    if vocab.is_wordpiece:
        lowercase = model.flag("tokenizer.ggml.normalizer.lowercase", True)
        strip_accents = model.flag("tokenizer.ggml.normalizer.strip_accents", lowercase)
        ids, unknown = vocab.ids_by_spelling(), _unknown_token(model)
        tokenize = WordPiece(ids, unknown, lowercase=lowercase, strip_accents=strip_accents).tokenize
    before, after = vocab.added_specials()
    return lambda text: before + tokenize(text) + after
