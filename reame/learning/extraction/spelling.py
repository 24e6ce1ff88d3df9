"""From a text's words to the value as the examples write it: "ACME, INC." may be "Acme Inc." there."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from reame.documents.values_phrases import NUMBER_WORDS, skeleton
from reame.schema.field import Field
from reame.schema.same import key_of

MAX_PAIRS = 300
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(NUMBER_WORDS)})\b(?![- ](?:{'|'.join(NUMBER_WORDS)})\b)", re.I)
_REWRITES = {
    "digits": lambda text: _NUMBER_WORD.sub(lambda match: str(NUMBER_WORDS.get(match[0].lower(), match[0])), text),
    "decimal point": lambda text: text.replace(".", "").replace(" ", "").replace(",", "."),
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

    return Spelling(rewrites, _known_values(field, pairs, rewrites))


def _known_values(field: Field, pairs: Sequence[tuple[str, str, int]], rewrites: list[str]) -> dict[str, str]:
    """Values to look up, as when a scan garbles a name's punctuation. None, if that would break more than it mends."""
    seen: dict[str, dict[int, tuple[str, str]]] = defaultdict(dict)
    for words, value, group in pairs:
        seen[skeleton(words)][group] = (_rewritten(words, rewrites), value)
    gain, known = 0, {}
    for letters, uses in seen.items():
        keys = [(key_of(field, written), key_of(field, value)) for written, value in uses.values()]
        votes = Counter(wanted for _, wanted in keys)
        usual, count = votes.most_common(1)[0]
        if letters and count > len(uses) / 2 and (count > 1 or keys[0][0] != usual):
            known[letters] = next(value for _, value in uses.values() if key_of(field, value) == usual)
            gain += sum((usual == wanted) - (written == wanted) for written, wanted in keys)
    return known if gain > 0 else {}
