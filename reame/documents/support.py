"""Whether passages bear an answer out. Asked what its text does not tell, a small model makes something up."""

from collections.abc import Sequence

import regex

from reame.documents import word_search

# Below this cosine, a passage is about something else.
LEAST_COSINE = 0.18
# The share of the question's words that are in the passages, plus that of the answer's, must reach this.
LEAST_SUPPORT = 0.7
STEM_LETTERS = 5
# A clause is about the same thing as an answer if it has this share of the answer's words.
SAME_SUBJECT = 0.5

_THOUSANDS = regex.compile(r"(?<=\d)[,.'’](?=\d{3}\b)")
_ENDING = regex.compile(r"(?<=\w{3})(?:ing|ed|es|e|s)$")
# A number, or a capital that does not start a sentence.
_FACT = regex.compile(r"""\d+|(?<=[\w,] ["“(]?)\p{Lu}\w+""")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_CODE = regex.compile(r"\b([a-z]+)-?0*(\d+)")
_LIST_NUMBER = regex.compile(r"^ *\d+[.)] ", regex.MULTILINE)
# What models put around an answer.
_FRAME = "according answer based cannot could may must need no not per provided question says should states text yes"

_NEGATION = regex.compile(r"(?<![\w-])(?:not|no|never|cannot|none|neither|nor)(?![\w-])|n['’]t\b", regex.IGNORECASE)
_YES_OR_NO = regex.compile(r"(yes|no)\b[,.!]?\s*", regex.IGNORECASE)
_CLAUSE_END = regex.compile(r"[,;.]\s|\s(?:but|however|unless|if|when|because|although|while|so|which)\b")


def stems(text: str) -> set[str]:
    words = (_DIGITS.get(word, word) for word in word_search.telling_words(_THOUSANDS.sub("", text)))
    return {_ENDING.sub("", word)[:STEM_LETTERS] if word.isalpha() else word.lstrip("0") for word in words}


def added_stems(answer: str, question: str) -> set[str]:
    """What the answer says beyond the question."""
    return stems(_LIST_NUMBER.sub("", answer)) - stems(f"{question} {_FRAME}")


def share_in(wanted: set[str], text: str) -> float:
    """The share of these stems that the text has."""
    return len(wanted & stems(text)) / max(1, len(wanted))


def coverage(question: str, passages: Sequence[str]) -> float:
    """The largest share of the question's words that one passage has."""
    asked = stems(question)
    return max((share_in(asked, passage) for passage in passages), default=0)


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
    return cosine >= LEAST_COSINE or coverage(question, passages) >= LEAST_SUPPORT


def _facts(text: str) -> set[str]:
    """The stems of its names and numbers."""
    return stems(" ".join(_FACT.findall(_THOUSANDS.sub("", _LIST_NUMBER.sub("", text)))))


def invents(answer: str, question: str, text: str) -> bool:
    """Whether the answer has a name or a number that is in neither the question nor the text."""
    return bool(_facts(answer) & added_stems(answer, question) - stems(text))


def share_taken(answer: str, question: str, text: str) -> float:
    """The share of what the answer adds that comes from the text. An invented fact makes it 0."""
    if invents(answer, question, text):
        return 0.0
    added = added_stems(answer, question)
    return share_in(added, text) if added else 1.0


def is_supported(answer: str, question: str, passages: Sequence[str]) -> bool:
    """Whether the passages bear the answer out. The question or the answer may be in other words, but not both."""
    return share_taken(answer, question, " ".join(passages)) + coverage(question, passages) >= LEAST_SUPPORT


def contradicts(answer: str, question: str, quote: str, passage: str) -> bool:
    """Whether an English answer denies what the quote affirms, or the reverse."""
    verdict = _YES_OR_NO.match(answer)
    asked = _facts(question)
    says_yes = verdict is not None and verdict[1].lower() == "yes"
    if says_yes and not asked <= stems(passage):
        return True  # It affirms a name or a number that the passage does not have.
    if verdict and not says_yes and not asked <= stems(quote):
        return False  # "No" to 40 kg is borne out by 31 kg.
    said = answer[verdict.end() :] if verdict else answer
    statement = max(_CLAUSE_END.split(said), key=lambda clause: len(stems(clause) & stems(quote)))
    claimed = (stems(statement) or stems(question)) - stems(_FRAME)
    nearest = max(_CLAUSE_END.split(quote), key=lambda clause: share_in(claimed, clause))
    if share_in(claimed, nearest) < SAME_SUBJECT or _NEGATION.search(question):
        return False
    denies = not says_yes if verdict else bool(_NEGATION.search(statement))
    return denies != bool(_NEGATION.search(nearest))
