"""Hold an answer to a grammar, through llguidance."""

import functools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from reame.arrays import Logits
from reame.errors import InvalidRequest
from reame.sampling.constraint import Lookahead
from reame.text.vocab import Vocab, end_tokens

if TYPE_CHECKING:
    from llguidance import LLMatcher

# The parser needs four for each optional property of an object.
MAX_ITEMS_IN_ROW = 8000


class GrammarMatcher:
    """One sequence's place in a grammar."""

    remainder = ""

    def __init__(self, matcher: "LLMatcher", ends: list[int], size: int) -> None:
        self._matcher = matcher
        self._ends = ends
        self._size = size
        self._forced: list[int] | None = None

    def copy(self) -> "GrammarMatcher":
        return GrammarMatcher(self._matcher.deep_copy(), self._ends, self._size)

    @property
    def finished(self) -> bool:
        self._check()
        return self._matcher.is_stopped()

    def forced(self) -> int | None:
        """The next token, if the grammar leaves no choice."""
        if self._forced is None:
            self._forced = self._matcher.compute_ff_tokens()
        return self._forced[0] if self._forced else None

    def allowed(self) -> NDArray[np.bool_]:
        if (forced := self.forced()) is not None:
            return np.arange(self._size) == forced  # type: ignore[no-any-return]
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        mask = np.unpackbits(bits, count=self._size, bitorder="little").view(np.bool_)
        mask[self._ends] = self._matcher.is_accepting()
        return mask

    def constrain(self, logits: Logits) -> Logits:
        """A copy of the logits in which only allowed tokens can be chosen."""
        return np.where(self.allowed(), logits, np.float32(-np.inf))

    def permits(self, token: int) -> bool:
        return self._matcher.is_accepting() if token in self._ends else self._matcher.validate_tokens([token]) == 1

    def consume(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()
        self._forced = self._forced[1:] if self._forced and len(self._forced) > 1 else None

    @contextmanager
    def trying(self, tokens: Sequence[int]) -> Iterator[Lookahead]:
        """Look ahead past `tokens`, and come back."""
        forced, ahead = self._forced, Lookahead(self)
        try:
            for token in tokens:
                ahead.consume(token)
            yield ahead
        finally:
            self._matcher.rollback(ahead.consumed)
            self._forced = forced

    def _check(self) -> None:
        # An error is silent, and would look like a normal end.
        if self._matcher.is_error():
            raise InvalidRequest(f"The schema could not be followed: {_reason(self._matcher)}", "response_format")


class Grammar:
    def __init__(self, source: str, start: GrammarMatcher) -> None:
        self.source = source
        self._start = start

    def matcher(self) -> GrammarMatcher:
        return self._start.copy()


class GrammarCompiler:
    """Compiles each grammar once, on the thread that asks for it."""

    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self._lock = threading.Lock()
        self._tokenizer: Any = None
        self.compile = functools.lru_cache(maxsize=32)(self._compile)

    def _compile(self, source: str) -> Grammar:
        from llguidance import LLMatcher, LLParserLimits

        with self._lock:
            if self._tokenizer is None:
                self._tokenizer = self._vocab.grammar_tokenizer()
        limits = LLParserLimits(max_items_in_row=MAX_ITEMS_IN_ROW)
        matcher = LLMatcher(self._tokenizer, LLMatcher.grammar_from_lark(source), log_level=0, limits=limits)
        if not matcher.is_error():
            matcher.compute_bitmask()  # Some faults only show at the first mask.
        if matcher.is_error():
            raise InvalidRequest(f"The schema cannot be compiled: {_reason(matcher)}", "response_format")
        return Grammar(source, GrammarMatcher(matcher, end_tokens(self._vocab), self._vocab.size))


def _reason(matcher: "LLMatcher") -> str:
    """The error without its dump of the grammar and the parser's state."""
    lines = matcher.get_error().partition("<state>")[0].splitlines()
    reason = " ".join(line.strip(" ^") for line in lines if " | " not in line[:8])
    return reason.rpartition("failed to compile JSON schema: ")[2].strip()[:500]
