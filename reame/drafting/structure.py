"""Il Suggeritore: propose what the answer's own form calls for, on content that nobody has generated before."""

import functools
import re
from collections.abc import Iterator
from itertools import chain

from reame.drafting.guess import Guess, History
from reame.text.vocab import Vocab

TAIL_BYTES = 1024
_STRING = rb'"(?:[^"\\\n]|\\.)*"'
_SCALAR = rb"(?:" + _STRING + rb"|-?[\d.]+|true|false|null)"
_OPEN_STRING = re.compile(rb'\s*"(?:[^"\\\n]|\\.)+')
_VALUE = re.compile(rb"\s*" + _SCALAR)
# What stands between a value and the next one: punctuation and the next key, or the record's end.
_GLUE = re.compile(rb"\s*" + _SCALAR + rb'([\s}\]]*,[\s{\[]*"[^"\n]*":|\s*\})')
_BRACKETS = re.compile(_STRING + rb"|([][{}])")
_ITEM = re.compile(rb"([ \t]*(?:[A-Z][a-z]+ )?)(\d{1,9})([.):] )|([ \t]*(?:[-*+]|\xe2\x80\xa2) )")

Hint = tuple[str, float, bytes]  # Its kind, its prior log-odds, and the text that should follow.


def _record_hints(text: bytes, answer: bytes) -> Iterator[Hint]:
    """After a key's value comes what came after that key's value before, in an example or an earlier record."""
    colon = answer.rfind(b'":')
    quote = answer.rfind(b'"', 0, max(colon, 0))
    if quote < 0:
        return
    key, rest = answer[quote : colon + 2], answer[colon + 2 :]
    earlier = text.rfind(key, 0, len(text) - len(rest) - 1)
    glue = _GLUE.match(text, earlier + len(key)) if earlier >= 0 else None
    if not glue:
        return
    if value := _VALUE.match(rest):
        written = rest[value.end() :]
        if glue[1].startswith(written):
            yield ("key", 2.5, glue[1][len(written) :]) if written else ("after value", 1.0, glue[1])
    elif _OPEN_STRING.fullmatch(rest):
        before = text[earlier + len(key) : glue.start(1)]
        yield f"end of string {min(2, max(-2, rest.count(b' ') - before.count(b' ')))}", -0.7, b'"' + glue[1]


def _bracket_hints(answer: bytes) -> Iterator[Hint]:
    if not answer.endswith((b"}", b"]", b'"', b"null", b"true", b"false")) or answer.count(b'"') % 2:
        return
    closers = bytearray()
    for bracket in filter(None, _BRACKETS.findall(answer)):
        if bracket in b"[{":
            closers.append(bracket[0] + 2)  # In ASCII each closing bracket is two past its quote one.
        elif closers:
            closers.pop()
    if closers:
        yield f"bracket after {chr(answer[-1])}", -1.0, bytes(closers[::-1])


def _line_hints(answer: bytes) -> Iterator[Hint]:
    """A new line of a list or a table begins as the last one did."""
    before, newline, line = answer.rpartition(b"\n")
    if not newline or len(line) > 80:
        return
    lines = before.rstrip(b"\n").split(b"\n")
    if item := _ITEM.match(lines[-1]):
        kind, start = ("bullet", item[4]) if item[4] else ("number", b"%s%d%s" % (item[1], int(item[2]) + 1, item[3]))
    elif lines[-1].startswith(b"|"):
        is_header = len(lines) == 1 or not lines[-2].startswith(b"|")
        kind, start = ("rule", b"|" + b" --- |" * (lines[-1].count(b"|") - 1) + b"\n") if is_header else ("row", b"| ")
    else:
        return
    # A space at the end belongs to the next word's token.
    if start.startswith(line):
        yield f"{kind} {bool(line)}", 2.0 if line else 0.0, start[len(line) :].rstrip(b" ")


class Structure:
    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self._first_token = functools.lru_cache(maxsize=4096)(self._find_first_token)

    def guesses(self, history: History) -> list[Guess]:
        whole = history.text[history.prompt_bytes :]
        answer = whole[-TAIL_BYTES:]
        for kind, prior, text in chain(_record_hints(history.text, answer), _line_hints(answer), _bracket_hints(whole)):
            if text and (token := self._first_token(text)) is not None:
                return [Guess("structure", token, prior, (f"structure {kind}",))]
        return []

    def _find_first_token(self, text: bytes) -> int | None:
        # SentencePiece puts a space before a text, but not after a line break.
        for lead in ("", "\n"):
            skipped = len(self._vocab.tokenize(lead))
            for token in self._vocab.tokenize(lead + text.decode(errors="ignore"))[skipped : skipped + 1]:
                if text.startswith(self._vocab.piece(token)):
                    return token
        return None
