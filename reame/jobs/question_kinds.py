"""Tell from its wording what kind of answer an English question wants."""

from typing import Literal

import regex

Kind = Literal["fact", "yes or no", "other"]

MOST_WORDS = 45  # The reader would not read all of a longer question.

_AUXILIARY = r"(?:is|are|was|were|do|does|did|can|could|may|must|should|will|would|has|have|am)\b"
# "Can you" opens a request, and "was" is also German for "what".
_YES_OR_NO = regex.compile(rf"(?!was\b){_AUXILIARY}(?! you\b)|was (?:the|an?|it|this|that|there|he|she|my|our)\b")
_FACT = regex.compile(r"\b(?:what|which|who|whom|whose|when|where|how)\b")
# These want steps, reasons, a summary or a comparison, which no few words of a passage give.
_LONG_ANSWER = regex.compile(
    rf"\bhow (?:to\b|{_AUXILIARY})|\bwhy\b|\bwhat (?:should|do|can|must) (?:i|we|you) do\b|\babout\W*$"
    r"|\b(?:summar\w+|explain|describe|compare|translate|overview|steps|differences?|(?:main|key) points)\b"
    r"|^(?:please )?(?:list|write|draft|outline|give|make|show)\b"
)
# More follows the question's end: another question, or how to answer it.
_SEVERAL = regex.compile(r"\?\s+\w|\band (?:what|which|who|when|where|how)\b")


def kind_of(question: str) -> Kind:
    """A fact is a name, a number or a phrase. Whatever is not an English question is of the kind "other"."""
    wording = " ".join(question.lower().split())
    if _SEVERAL.search(wording) or len(wording.split()) > MOST_WORDS:
        return "other"
    if _YES_OR_NO.match(wording):
        return "yes or no"
    if _FACT.search(wording) and not _LONG_ANSWER.search(wording):
        return "fact"
    return "other"
