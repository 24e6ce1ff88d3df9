"""Turn prompts into tokens so that only the template, never a client's text, can write a control token."""

import re
import secrets
import threading
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import cachetools

from reame.errors import ContextOverflow
from reame.text.vocab import Vocab

# Clients write these in prompts and histories on purpose, and none of them begins a turn.
_FOR_CLIENTS = re.compile("</?(think|tools|tool_call|tool_response)>")
CHUNK = 1 << 15  # Characters that are counted at a time, in a text that may be far too long.
CHUNK_SLACK = 32  # More tokens than a cut can add.
KEPT_TOKENS = 1 << 16
KEPT_OVERHEAD = 8  # What an entry weighs beside its tokens.


class Encoder:
    def __init__(self, vocab: Vocab, markers: Iterable[str] = ()) -> None:
        """`markers` are the template's. Some are no control tokens, so the tokenizer finds them in any text."""
        self._vocab = vocab
        loose = [marker for marker in markers if marker not in vocab.controls and not _FOR_CLIENTS.fullmatch(marker)]
        loose = [marker for marker in loose if marker.encode() in map(vocab.piece, vocab.tokenize(marker))]
        self._spellings = [*vocab.controls, *loose]
        self._numbers = {spelling: number for number, spelling in enumerate(self._spellings)}
        self._control, self._reserved = _any_of(vocab.controls), _any_of(self._spellings)
        self._nonce = secrets.token_hex(12)
        self._hidden = re.compile(rf"{self._nonce}(\d+)x")
        kept: Any = cachetools.LRUCache(KEPT_TOKENS, getsizeof=lambda tokens: len(tokens) + KEPT_OVERHEAD)
        self._kept_tokens = cachetools.cached(kept, lock=threading.Lock())(
            lambda _scope, text: vocab.tokenize(text, parse_special=True)
        )

    def hide(self, value: Any) -> Any:
        """A copy of JSON-like data in which no string spells a control token."""
        if isinstance(value, str):
            return self._reserved.sub(lambda found: f"{self._nonce}{self._numbers[found[0]]}x", value)
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        return value

    def encode(self, text: str, limit: int | None = None, cache_scope: str | None = None) -> list[int]:
        """Tokenize text whose control spellings are meant, with what `hide` replaced put back as plain text.

        A text far beyond `limit` tokens is refused after no more work than the limit takes. With a
        `cache_scope`, a turn that was seen lately in that scope is not tokenized again.
        """
        if limit is not None and len(text) > max(CHUNK, 4 * limit):
            self._refuse_if_over(self._hidden.sub(lambda found: f" {found[1][0]}", text), limit)
        if self._nonce not in text:
            return self._with_bos(self._by_turns(text, cache_scope))
        parts = self._control.split(text)
        gaps, controls = parts[::2], [self._vocab.controls[spelling] for spelling in parts[1::2]]
        for index, control in enumerate(controls):
            if control.strips_left:
                gaps[index] = gaps[index].rstrip()
            if control.strips_right:
                gaps[index + 1] = gaps[index + 1].lstrip()
        tokens: list[int] = []
        for index, gap in enumerate(gaps):
            tokens += self._plain(gap)
            tokens += [control.id for control in controls[index : index + 1]]
        return self._with_bos(tokens)

    def _by_turns(self, text: str, cache_scope: str | None) -> list[int]:
        if cache_scope is None:
            return self._vocab.tokenize(text, parse_special=True)
        # The tokenizer starts afresh at a control token, so a cut there changes nothing.
        controls = self._vocab.controls
        cuts = [found.start() for found in self._control.finditer(text) if not controls[found[0]].strips_left]
        turns = (text[start:stop] for start, stop in pairwise([0, *cuts, len(text)]))
        return [token for turn in turns for token in self._kept_tokens(cache_scope, turn)]

    def _plain(self, gap: str) -> list[int]:
        """The tokenizer would find a hidden marker that is no control token, so the text is cut inside it."""
        pieces: list[list[str]] = [[]]
        for index, part in enumerate(self._hidden.split(gap)):
            text = self._spellings[int(part)] if index % 2 else part
            if index % 2 and text not in self._vocab.controls:
                pieces[-1].append(text[0])
                pieces.append([])
                text = text[1:]
            pieces[-1].append(text)
        return [token for piece in pieces for token in self._vocab.tokenize("".join(piece))]

    def _refuse_if_over(self, text: str, limit: int) -> None:
        count = 0
        for start in range(0, len(text) - CHUNK, CHUNK):
            count += len(self._vocab.tokenize(text[start : start + CHUNK], parse_special=True)) - CHUNK_SLACK
            if count >= limit:
                raise ContextOverflow(limit, count, counted_all=False)

    def _with_bos(self, tokens: list[int]) -> list[int]:
        bos = self._vocab.bos
        return [bos, *tokens] if self._vocab.wants_bos and bos is not None and tokens[:1] != [bos] else tokens


def _any_of(spellings: Iterable[str]) -> re.Pattern[str]:
    return re.compile("(" + ("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)") + ")")
