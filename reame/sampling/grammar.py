"""Hold an answer to a grammar, through llguidance."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from reame.arrays import Logits
from reame.errors import InvalidRequest
from reame.sampling.closers import Closers
from reame.sampling.constraint import Lookahead
from reame.text.vocab import Vocab, end_tokens

if TYPE_CHECKING:
    from llguidance import LLMatcher

# The parser needs four for each optional property of an object.
MAX_ITEMS_IN_ROW = 8000
MAX_LEXER_STATES = 100_000  # Of about a kilobyte each.
# A compiled grammar takes up to some hundred times its source's size.
MAX_KEPT, MAX_KEPT_SOURCE_BYTES = 32, 1 << 20
# The compiler recurses along references, and would overflow a usual stack. Only what it touches is allocated.
LEAST_STACK, MOST_STACK, STACK_PER_SOURCE_BYTE = 16 << 20, 512 << 20, 4096

T = TypeVar("T")
_compiler_lock = threading.Lock()


class GrammarError(InvalidRequest):
    pass


class GrammarMatcher:
    """One sequence's place in a grammar."""

    remainder = ""

    def __init__(self, matcher: "LLMatcher", ends: list[int], size: int, closers: Closers | None) -> None:
        self._matcher = matcher
        self._ends = ends
        self._size = size
        self._closers = closers
        self._forced: list[int] | None = None
        self._last: int | None = None

    def copy(self) -> "GrammarMatcher":
        copy = GrammarMatcher(self._matcher.deep_copy(), self._ends, self._size, self._closers)
        copy._last = self._last
        return copy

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
        allowed = self.allowed()
        masked = np.where(allowed, logits, np.float32(-np.inf))
        if self._closers:
            self._closers.redirect(logits, masked, allowed, self._last)
        return masked

    def permits(self, token: int) -> bool:
        return self._matcher.is_accepting() if token in self._ends else self._matcher.validate_tokens([token]) == 1

    def consume(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()
        self._last = token
        self._forced = self._forced[1:] if self._forced and len(self._forced) > 1 else None

    @contextmanager
    def trying(self, tokens: Sequence[int]) -> Iterator[Lookahead]:
        """Look ahead past `tokens`, and come back."""
        forced, last, ahead = self._forced, self._last, Lookahead(self)
        try:
            for token in tokens:
                ahead.consume(token)
            yield ahead
        finally:
            self._matcher.rollback(ahead.consumed)
            self._forced, self._last = forced, last

    def _check(self) -> None:
        # An error is silent, and would look like a normal end.
        if self._matcher.is_error():
            raise InvalidRequest(
                f"The schema could not be followed: {_reason(self._matcher.get_error())}", "response_format"
            )


class Grammar:
    def __init__(self, source: str, start: GrammarMatcher, tokenize: Callable[[str], list[int]]) -> None:
        self.source = source
        self._start = start
        self._tokenize = tokenize

    def matcher(self) -> GrammarMatcher:
        return self._start.copy()

    def after(self, text: str) -> "Grammar":
        """The grammar of what may follow `text`."""
        start = self.matcher()
        for token in self._tokenize(text):
            if not start.permits(token):
                raise InvalidRequest("The message to continue does not begin as its schema asks.", "messages")
            start.consume(token)
        if start.finished:
            raise InvalidRequest("The message to continue is already a whole answer to its schema.", "messages")
        return Grammar(f"{self.source}\n{text!r}", start, self._tokenize)


class GrammarCompiler:
    """Keeps the grammars that were used last."""

    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self._lock = threading.Lock()
        self._tokenizer: Any = None
        self._closers: Closers | None = None
        self._kept: OrderedDict[str, Grammar] = OrderedDict()

    def compile(self, source: str, writes_json: bool = False) -> Grammar:
        with self._lock:
            grammar = self._kept.get(source)
        grammar = grammar or _on_large_stack(
            source, lambda: self._kept.get(source) or self._compile(source, writes_json)
        )
        with self._lock:
            self._kept[source] = grammar
            self._kept.move_to_end(source)
            while len(self._kept) > MAX_KEPT or sum(map(len, self._kept)) > MAX_KEPT_SOURCE_BYTES:
                self._kept.popitem(last=False)
        return grammar

    def _compile(self, source: str, writes_json: bool) -> Grammar:
        from llguidance import LLMatcher

        vocab, ends = self._vocab, end_tokens(self._vocab)
        tokenizer = self._tokenizer = self._tokenizer or vocab.grammar_tokenizer()
        if writes_json and not self._closers:
            plain = set(range(vocab.size)) - {control.id for control in vocab.controls.values()}
            self._closers = Closers(lambda token: tokenizer.decode_bytes([token]), sorted(plain), ends)
        matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_lark(source), log_level=0, limits=_limits())
        if not matcher.is_error():
            matcher.compute_bitmask()  # Some faults only show at the first mask.
        if matcher.is_error():
            raise GrammarError(_reason(matcher.get_error()))
        start = GrammarMatcher(matcher, ends, vocab.size, self._closers if writes_json else None)
        return Grammar(source, start, tokenizer.tokenize_str)


def problem_of(source: str) -> str:
    """Why a grammar does not compile, as far as can be told without a vocabulary."""
    from llguidance import LLMatcher

    grammar = LLMatcher.grammar_from_lark(source)
    return _reason(_on_large_stack(source, lambda: LLMatcher.validate_grammar(grammar, limits=_limits())))


def _limits() -> Any:
    from llguidance import LLParserLimits

    return LLParserLimits(max_items_in_row=MAX_ITEMS_IN_ROW, max_lexer_states=MAX_LEXER_STATES, verbose_errors=False)


def _on_large_stack(source: str, function: Callable[[], T]) -> T:
    """One at a time, which also bounds the memory that compiling takes."""
    with _compiler_lock, ThreadPoolExecutor(1, "reame-grammar") as thread:
        usual = threading.stack_size(min(MOST_STACK, LEAST_STACK + STACK_PER_SOURCE_BYTE * len(source)))
        try:
            running = thread.submit(function)
        finally:
            threading.stack_size(usual)
        return running.result()


def _reason(error: str) -> str:
    """The error without its dump of the grammar and the parser's state."""
    lines = error.partition("<state>")[0].partition("<non-verbose/>")[0].splitlines()
    reason = " ".join(line.strip(" ^")[:200] for line in lines if " | " not in line[:8])
    return reason.rpartition("failed to compile JSON schema: ")[2].strip()[:500]
