"""Whether passages bear an answer out. Asked what its text does not tell, a small model makes something up."""

from collections.abc import Sequence

import regex

from reame.documents import word_search

# Below this cosine, a passage is about something else.
LEAST_COSINE = 0.18
# Of the question's words and of the answer's, the shares that the passages have must add up to this.
LEAST_SUPPORT = 0.7
STEM_LETTERS = 5

_THOUSANDS = regex.compile(r"(?<=\d)[,.'’](?=\d{3}\b)")
# A number, or a capital that does not start a sentence.
_FACT = regex.compile(r"""\d+|(?<=[\w,] ["“(]?)\p{Lu}\w+""")
_CODE = regex.compile(r"\b([a-z]+)-?0*(\d+)")
_LIST_NUMBER = regex.compile(r"^ *\d+[.)] ", regex.MULTILINE)
# What models put around an answer.
_FRAME = "according answer based cannot could may must need no not per provided question says should states text yes"


def _stems(text: str) -> set[str]:
    words = word_search.telling_words(_THOUSANDS.sub("", text))
    return {word[:STEM_LETTERS] if word.isalpha() else word.lstrip("0") for word in words}


def _coverage(question: str, passages: Sequence[str]) -> float:
    """The largest share of the question's words that one passage has."""
    asked = _stems(question)
    return max((len(asked & _stems(passage)) for passage in passages), default=0) / max(1, len(asked))


def _codes(text: str) -> dict[str, set[str]]:
    """The numbers that follow each run of letters, as in E4 and INV-17."""
    codes: dict[str, set[str]] = {}
    for letters, number in _CODE.findall(text.casefold()):
        codes.setdefault(letters, set()).add(number)
    return codes


def is_relevant(question: str, passages: Sequence[str], cosine: float) -> bool:
    """`cosine` is that of the nearest passage. An order's number means little to the embedder, so words count too."""
    codes = _codes(" ".join(passages))
    if any(letters in codes and not numbers & codes[letters] for letters, numbers in _codes(question).items()):
        return False  # Asked of error E9, a model would tell what E4 means.
    return cosine >= LEAST_COSINE or _coverage(question, passages) >= LEAST_SUPPORT


def is_supported(answer: str, question: str, passages: Sequence[str]) -> bool:
    """A question may be in other words than the passages, or an answer may be, but not both. A new fact spoils it."""
    answer = _THOUSANDS.sub("", _LIST_NUMBER.sub("", answer))
    read, given = _stems(" ".join(passages)), _stems(f"{question} {_FRAME}")
    added = _stems(answer) - given
    invents = bool(_stems(" ".join(_FACT.findall(answer))) & added - read)
    taken = 0 if invents else len(added & read) / len(added) if added else 1
    return taken + _coverage(question, passages) >= LEAST_SUPPORT
