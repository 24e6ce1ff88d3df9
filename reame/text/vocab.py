"""What the rest of Reame needs from a vocabulary. `ffi.Vocabulary` fills it, and so does the tests' fake."""

from collections.abc import Hashable
from typing import Any, Protocol

from reame.errors import InvalidRequest
from reame.ffi.vocabulary import ControlToken


class Vocab(Hashable, Protocol):
    size: int
    bos: int | None
    eos: int | None
    wants_bos: bool

    @property
    def controls(self) -> dict[str, ControlToken]: ...

    def tokenize(self, text: str, parse_special: bool = False) -> list[int]: ...

    def piece(self, token: int) -> bytes: ...

    def all_pieces(self) -> list[bytes]: ...

    def is_control(self, token: int) -> bool: ...

    def is_end(self, token: int) -> bool: ...

    def grammar_tokenizer(self) -> Any: ...


def end_tokens(vocab: Vocab) -> list[int]:
    candidates = {vocab.eos, *(control.id for control in vocab.controls.values())}
    return sorted(token for token in candidates if token is not None and vocab.is_end(token))


def spelt(vocab: Vocab, text: str) -> list[int]:
    """Tokens that spell exactly this text. SentencePiece adds a space, unless the text follows a line break."""
    for lead in "", "\n":
        tokens = vocab.tokenize(lead + text)[len(vocab.tokenize(lead)) :]
        if b"".join(map(vocab.piece, tokens)) == text.encode(errors="replace"):
            return tokens
    raise InvalidRequest(f"This model's vocabulary cannot spell {text.strip()!r}.")
