"""What a draft source sees, and what it proposes."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from reame.text.vocab import Vocab

PROMPT_TOKENS_AS_TEXT = 1024


class Guess(NamedTuple):
    source: str
    token: int
    prior: float  # The log-odds to start from, before anything is learnt.
    buckets: tuple[str, ...]  # Kinds of guess whose record on this host adjusts those odds.


class Normalizer(dict[int, str]):
    """One character per token, the same for tokens that differ only in case or a leading space.

    As strings, token sequences can be searched at the speed of `str.rfind`.
    """

    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self._by_word: dict[bytes, str] = {}

    def __missing__(self, token: int) -> str:
        piece = self._vocab.piece(token)
        word = piece.removeprefix(b" ").lower() if piece.strip().isalpha() else piece
        self[token] = self._by_word.setdefault(word, chr(len(self._by_word) + 1))
        return self[token]

    def of(self, tokens: Sequence[int]) -> str:
        return "".join(map(self.__getitem__, tokens))


class History:
    """A sequence's tokens, followed by the draft so far."""

    def __init__(
        self, vocab: Vocab, normalizer: Normalizer, prompt: Sequence[int], last_message: int, scope: object = ""
    ) -> None:
        self._vocab = vocab
        self._normalizer = normalizer
        self.scope = scope  # Nothing of it may be drafted for, or shared with, another scope.
        self.tokens = list(prompt)
        self.normalized = normalizer.of(prompt)
        self.text = b"".join(map(vocab.piece, prompt[-PROMPT_TOKENS_AS_TEXT:]))
        self.last_message = last_message
        self.prompt_length = len(prompt)
        self.prompt_bytes = len(self.text)

    def push(self, token: int) -> None:
        self.tokens.append(token)
        self.normalized += self._normalizer[token]
        self.text += self._vocab.piece(token)

    def rewind(self, length: int) -> None:
        dropped = sum(len(self._vocab.piece(token)) for token in self.tokens[length:])
        del self.tokens[length:]
        self.normalized = self.normalized[:length]
        self.text = self.text[: len(self.text) - dropped]


class Source(Protocol):
    def guesses(self, history: History) -> list[Guess]:
        """Proposals for the one token that follows."""
