"""Turn generated tokens into text that is safe to send: whole characters, and never part of a stop string."""

import codecs
from collections.abc import Sequence

from reame.text.formats import MARKERS
from reame.text.scanner import Scanner
from reame.text.vocab import Vocab

_VISIBLE_CONTROLS = frozenset(marker.encode() for marker in MARKERS)


class TextStream:
    def __init__(self, vocab: Vocab, stop: Sequence[str]) -> None:
        self._vocab = vocab
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._scanner = Scanner(stop)

    @property
    def stopped(self) -> str:
        """The stop string that has ended the text, if one has."""
        return self._scanner.found

    def push(self, token: int, may_stop: bool = True) -> str:
        piece = self._vocab.piece(token)
        if self._vocab.is_control(token) and piece not in _VISIBLE_CONTROLS:
            return ""
        text = self._decoder.decode(piece)
        return self._scanner.feed(text) if may_stop else text

    def finish(self) -> str:
        """What was held back. Half a character, cut by the token limit, is dropped."""
        return "" if self.stopped else self._scanner.held
