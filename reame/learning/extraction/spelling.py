"""From a text's words to the value as the examples write it: "ACME, INC." may be "Acme Inc." there."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from reame.documents.values_phrases import NUMBER_WORDS, skeleton
from reame.learning.extraction.fields import Field, key_of

MAX_PAIRS = 300
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(NUMBER_WORDS)})\b(?![- ](?:{'|'.join(NUMBER_WORDS)})\b)", re.I)
_REWRITES = {
    "digits": lambda text: _NUMBER_WORD.sub(lambda match: str(NUMBER_WORDS.get(match[0].lower(), match[0])), text),
    "no spaces": lambda text: text.replace(" ", ""),
    "no capitals": lambda text: text.title() if text.isupper() else text,
    "title": str.title,
    "lower": str.lower,
    "upper": str.upper,
}


class Spelling(Struct, frozen=True):
    rewrites: list[str]  # Names, or single marks to drop.
    known: dict[str, str]  # By the skeleton of the words that stood for each.

    def value_of(self, words: str) -> str:
        return (self.known and self.known.get(skeleton(words))) or _rewritten(words, self.rewrites)


def _rewritten(words: str, rewrites: list[str]) -> str:
    text = " ".join(words.split())
    for name in rewrites:
        text = _REWRITES[name](text) if name in _REWRITES else text.replace(name, "")
    return " ".join(text.split())


def learn_spelling(field: Field, pairs: Sequence[tuple[str, str, int]]) -> Spelling:
    """`pairs` has a text's words, the value that they stood for, and the example's group of near copies."""
    sample = pairs[:MAX_PAIRS]

    def merit(rewrites: list[str]) -> tuple[int, int]:
        written = [(_rewritten(words, rewrites), value) for words, value, _ in sample]
        return sum(key_of(field, a) == key_of(field, b) for a, b in written), sum(a == b for a, b in written)

    rewrites: list[str] = []
    best = merit(rewrites)
    marks = {mark for words, value, _ in sample for mark in set(words) - set(value) if not mark.isalnum()}
    for name in [*sorted(mark for mark in marks if not mark.isspace()), *_REWRITES]:
        if best[1] < len(sample) and (tried := merit([*rewrites, name])) > best:
            rewrites, best = [*rewrites, name], tried

    # A value is looked up only if, among the examples, that mends more than it breaks.
    seen: dict[str, dict[int, tuple[str, str]]] = defaultdict(dict)
    for words, value, group in pairs:
        seen[skeleton(words)][group] = (_rewritten(words, rewrites), value)
    gain, known = 0, {}
    for letters, uses in seen.items():
        values = Counter(value for _, value in uses.values())
        known[letters] = values.most_common(1)[0][0]
        for written, value in uses.values():
            if others := (values - Counter([value])).most_common(1):
                wanted = key_of(field, value)
                gain += (key_of(field, others[0][0]) == wanted) - (key_of(field, written) == wanted)
    return Spelling(rewrites, known if gain > 0 else {})
