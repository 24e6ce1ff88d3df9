"""Close a model's reasoning once it has had its number of tokens."""

from collections import deque

from reame.text.reply import ReplyFormat
from reame.text.vocab import Vocab


class ReasoningBudget:
    def __init__(self, vocab: Vocab, form: ReplyFormat, tokens: int) -> None:
        self._vocab = vocab
        self._open, self._close = form.reasoning.open.encode(), form.reasoning.close.encode()
        self._closing = deque(vocab.tokenize(f"\n{form.reasoning.close}", parse_special=True))
        self._tokens_left = tokens
        self._reasoning = form.thinking == "open"
        self._over = form.thinking == "never"
        self._text = b""  # The answer's start until the reasoning opens, and then its end.

    def due(self) -> int | None:
        """The next token of the closing marker, once the budget is spent."""
        return self._closing[0] if self._reasoning and not self._over and self._tokens_left <= 0 else None

    def note(self, token: int) -> None:
        if self._over:
            return
        if token == self.due():
            self._closing.popleft()
        self._text += self._vocab.piece(token)
        if self._reasoning:
            self._tokens_left -= 1
            self._over = self._close in self._text or not self._closing
            self._text = self._text[-len(self._close) :]
        else:
            start = self._text.lstrip()
            self._reasoning = start.startswith(self._open)
            self._over = not (self._reasoning or self._open.startswith(start))
