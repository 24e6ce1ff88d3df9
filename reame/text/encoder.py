"""Turn prompts into tokens so that only the template, never a client's text, can write a control token."""

import re
import secrets
from typing import Any

from reame.text.vocab import Vocab


class Encoder:
    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        spellings = sorted(vocab.controls, key=len, reverse=True)
        self._control = re.compile("(" + ("|".join(map(re.escape, spellings)) or "(?!)") + ")")
        self._nonce = secrets.token_hex(12)
        self._hidden = re.compile(rf"{self._nonce}(\d+)x")
        self._spelling = {control.id: spelling for spelling, control in vocab.controls.items()}

    def hide(self, value: Any) -> Any:
        """A copy of JSON-like data in which no string spells a control token."""
        if isinstance(value, str):
            return self._control.sub(lambda found: f"{self._nonce}{self._vocab.controls[found[0]].id}x", value)
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        return value

    def encode(self, text: str) -> list[int]:
        """Tokenize text whose control spellings are meant, with what `hide` replaced put back as plain text."""
        if self._nonce not in text:
            return self._with_bos(self._vocab.tokenize(text, parse_special=True))
        parts = self._control.split(text)
        gaps, controls = parts[::2], [self._vocab.controls[spelling] for spelling in parts[1::2]]
        for index, control in enumerate(controls):
            if control.strips_left:
                gaps[index] = gaps[index].rstrip()
            if control.strips_right:
                gaps[index + 1] = gaps[index + 1].lstrip()
        tokens: list[int] = []
        for index, gap in enumerate(gaps):
            tokens += self._vocab.tokenize(self._hidden.sub(lambda found: self._spelling[int(found[1])], gap))
            tokens += [control.id for control in controls[index : index + 1]]
        return self._with_bos(tokens)

    def _with_bos(self, tokens: list[int]) -> list[int]:
        bos = self._vocab.bos
        return [bos, *tokens] if self._vocab.wants_bos and bos is not None and tokens[:1] != [bos] else tokens
