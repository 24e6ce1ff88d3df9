"""Cut a passage into the pieces that can be quoted: sentences, rows of tables and items of lists."""

from itertools import pairwise

import regex

from reame.documents.passages import SENTENCE_END, Span

_BLANK_LINE = r"\n[^\S\n]*\n"
# A table's row, or a line such as "Weight: 31 kg". Other lines may be wrapped in the middle of a sentence.
_OWN_LINE = r"^[^\S\n]*(?:\|.*|\S.*\t.*)$"
_OPENS_ITEM = r"^[^\S\n]*(?:[-*•]\s|\d+[.)]\s|#+\s|\p{Lu}[\w ]{0,30}:[^\S\n]+\S)"

_ENDS = regex.compile(f"{SENTENCE_END}|{_BLANK_LINE}|{_OWN_LINE}", regex.MULTILINE)
_STARTS = regex.compile(f"{_OWN_LINE}|{_OPENS_ITEM}", regex.MULTILINE)
_TRIMMED = regex.compile(r"\S(?:.*\S)?", regex.DOTALL)
# A word with the signs that belong to it, as in --limit-rate, $4.50 and /etc/hosts. A possessive's 's is no part of it.
_WORD = regex.compile(r"[-+$€£~/.]*\w(?:(?:[\w\-./=:@]|['’](?!s\b))*\w)?%?")


def cut(text: str) -> list[Span]:
    """Cut the text into sentences, in order, with nothing but white space between them."""
    ends = {found.end() for found in _ENDS.finditer(text)}
    starts = {found.start() for found in _STARTS.finditer(text)}
    cuts = sorted({0, len(text), *ends, *starts})
    pieces = (_TRIMMED.search(text, start, end) for start, end in pairwise(cuts))
    return [piece.span() for piece in pieces if piece]


def around(text: str, start: int, end: int) -> str:
    """The sentences that hold a part of `text[start:end]`."""
    touched = [span for span in cut(text) if span[0] < end and start < span[1]]
    return text[touched[0][0] : touched[-1][1]]


def whole_words(text: str, start: int, end: int) -> Span:
    """The span, widened where it begins or ends inside a word."""
    for word in _WORD.finditer(text):
        if word.start() < start < word.end():
            start = word.start()
        if word.start() < end < word.end():
            end = word.end()
    return start, end
