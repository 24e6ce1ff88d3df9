"""Put scripts that run from right to left, such as Hebrew and Arabic, in the order in which they are read."""

import itertools
import re

import regex

from reame.documents.layout.lines import Word

RIGHT_TO_LEFT = re.compile(
    "[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"  # Not the Arabic digits.
)
_LEFT_TO_RIGHT = regex.compile(r"\p{Bidi_Class=L}")
# What keeps its order within such a script: numbers, Latin words, and a letter with its marks.
_UNIT = regex.compile(
    r"[\p{Sc}#]?[\p{Bidi_Class=L}\d]+(?:[-.,:/@_+'\u066b\u066c]+[\p{Bidi_Class=L}\d]+)*[%\p{Sc}]?|\X",
)
_BRACKET = re.compile(r"[()\[\]]")
_MIRRORED = str.maketrans("()[]", ")(][")


def runs_leftwards(text: str) -> bool:
    """Latin names and codes are common in such a text, so a third of the letters is enough."""
    return 2 * len(RIGHT_TO_LEFT.findall(text)) > len(_LEFT_TO_RIGHT.findall(text))


def in_reading_order(words: list[Word], leftwards: bool) -> list[Word]:
    """`words` stand from left to right, and so do their letters. `leftwards` is the direction of what is around."""
    if not any(RIGHT_TO_LEFT.search(word.text) for word in words):
        return words
    leftwards = leftwards or runs_leftwards("".join(word.text for word in words))
    directions = _directions(words, leftwards)
    runs = []
    for is_leftwards, pairs in itertools.groupby(zip(words, directions, strict=True), lambda pair: pair[1]):
        run = [word for word, _ in pairs]
        runs.append([_reversed(word) for word in reversed(run)] if is_leftwards else run)
    if leftwards:
        runs.reverse()
    return _with_brackets_paired([word for run in runs for word in run])


def _directions(words: list[Word], leftwards: bool) -> list[bool]:
    """Whether each word is in a run to the left. A number or a sign goes with the words on both sides of it."""
    own: list[bool | None] = []
    for word in words:
        if RIGHT_TO_LEFT.search(word.text):
            own.append(True)
        else:
            own.append(False if _LEFT_TO_RIGHT.search(word.text) else None)
    directions = []
    for at in range(len(words)):
        before = next((direction for direction in own[at::-1] if direction is not None), leftwards)
        after = next((direction for direction in own[at:] if direction is not None), leftwards)
        directions.append(before if before == after else leftwards)
    return directions


def _reversed(word: Word) -> Word:
    return word._replace(text="".join(reversed(_UNIT.findall(word.text))))


def _with_brackets_paired(words: list[Word]) -> list[Word]:
    """Turn brackets round if they face outwards. Some PDFs name a mirrored one by its shape, others by its meaning."""
    brackets = _BRACKET.findall("".join(word.text for word in words))
    if brackets and brackets[0] in ")]" and brackets[-1] in "([":
        return [word._replace(text=word.text.translate(_MIRRORED)) for word in words]
    return words
