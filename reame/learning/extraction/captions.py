"""The captions that a field's value follows in the examples, such as "Total due", and those that it never follows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from reame.documents.values_phrases import Phrases
from reame.documents.values_signs import CURRENCY
from reame.learning.extraction.page import Page
from reame.learning.extraction.readings import interpretations
from reame.schema.field import Field, Span
from reame.schema.same import key_of

# A caption counts if it led to the value in so many examples, and in this share of those that have it.
FEWEST_EXAMPLES, SMALLEST_SHARE, RELIABLE = 2, 0.05, 0.9
# Another value's caption must have been seen more often, since a value that follows it is dropped.
FEWEST_FOR_OTHERS, SHARE_FOR_OTHERS = 3, 0.1
MAX_WORDS, MAX_CAPTIONS, MAX_CANDIDATES, REACH = 5, 50, 200, 200

_WORD = r"[^\W\d_]+"
_JOINT = r"(?:[.'’/-] ?| )"
# A caption starts its phrase: "date" in "Due date" is none.
_PHRASE_START = r"(?<!\w)(?<![^\W\d_][ '’/-])"
_GAP = rf"[^\w\n]{{0,40}}(?:\n[^\w\n]{{0,40}}){{0,2}}(?:{CURRENCY}[^\w\n]{{0,4}})?"
# An aside may follow the caption, and a few words may lead up to the value: "Date (UTC): Monday, 3 March".
_AFTER_CAPTION = re.compile(rf"(?: ?\([^()\n]{{1,30}}\)(?=[:\t]))?{_GAP}(?:[^\W\d][^\d\t\n:]{{0,15}})?")
_BEFORE_VALUE = re.compile(rf"{_PHRASE_START}({_WORD}(?:{_JOINT}{_WORD}){{0,{MAX_WORDS - 1}}}?){_GAP}\Z")
# More digits, or a smudge among them, as in 1#4.00 and 1O4.00.
_DIGITS_GO_ON = re.compile(r"[^\s\d/()=;|@x×%-]{1,2}\d")


class Captions(Struct, frozen=True):
    field: Field
    own: list[str]
    of_others: list[str]  # In the examples, a date or a number follows these, and never the field's.

    @classmethod
    def learn(cls, field: Field, pages: Sequence[Page], values: Sequence[Any], locale: str | None) -> "Captions":
        """Give one example of each group of near copies."""
        if field.kind not in ("text", "date", "number"):
            return cls(field, [], [])
        mentions = [_mentions(field, page, value, locale) for page, value in zip(pages, values, strict=True)]
        seen = Counter(each for page, spans in zip(pages, mentions, strict=True) for each in _captions_of(page, spans))
        own = []
        for caption, count in seen.most_common(MAX_CAPTIONS):
            if count >= max(FEWEST_EXAMPLES, SMALLEST_SHARE * len(pages)):
                found = [
                    (_places_after(caption, page.text), spans) for page, spans in zip(pages, mentions, strict=True)
                ]
                led = [_starts_at(spans, places) for places, spans in found if places]
                if led and sum(led) >= RELIABLE * len(led):
                    own.append(caption)
        if field.kind == "text":
            return cls(field, sorted(own), [])
        others: Counter[str] = Counter()
        for page in pages:
            starts = [each.start for each in interpretations(page, field.kind, locale) if not each.rival]
            others.update({_caption_before(page.text, start) for start in starts[:MAX_CANDIDATES]} - {"", *seen})
        fewest = max(FEWEST_FOR_OTHERS, SHARE_FOR_OTHERS * len(pages))
        return cls(field, sorted(own), sorted(caption for caption, count in others.items() if count >= fewest))

    def vouch_for(self, page: Page, value: Any, locale: str | None) -> bool | None:
        """Whether the value follows one of the field's captions. None if the text has none of them."""
        places = [place for caption in self.own for place in _places_after(caption, page.text)]
        if not places:
            return None
        if self.field.kind == "text" and key_of(self.field, value) is not None:
            return any(_phrase_starts_in(page.text, str(value), place) for place in places[:MAX_CAPTIONS])
        return _starts_at(_mentions(self.field, page, value, locale), places)

    def doubt(self, page: Page, value: Any, locale: str | None) -> bool:
        """Whether the text's captions speak against the value."""
        vouched = self.vouch_for(page, value, locale)
        return self.rule_out(page, value, locale) if vouched is None else not vouched

    def rule_out(self, page: Page, value: Any, locale: str | None) -> bool:
        """Whether the value stands only after captions of other values, as a due date does."""
        spans = _mentions(self.field, page, value, locale) if self.of_others else []
        return bool(spans) and all(_caption_before(page.text, start) in self.of_others for start, _ in spans)


def _mentions(field: Field, page: Page, value: Any, locale: str | None) -> list[Span]:
    """Where the value stands whole."""
    if (wanted := key_of(field, value)) is None:
        return []
    if field.kind == "text":
        return page.phrases.places(str(value))
    spans = [(each.start, each.end) for each in interpretations(page, field.kind, locale) if each.value == wanted]
    return [span for span in spans if field.kind == "date" or not _DIGITS_GO_ON.match(page.text, span[1])]


def _captions_of(page: Page, spans: Sequence[Span]) -> set[str]:
    return {_caption_before(page.text, start) or _heading_above(page.text, start) for start, _ in spans} - {""}


def _caption_before(text: str, start: int) -> str:
    """The caption before a value, or "". In a text of one line, only a colon tells one from a sentence's words."""
    match = _BEFORE_VALUE.search(text, max(0, start - REACH), start)
    if not match or re.fullmatch(CURRENCY, match[1]) or not (":" in match[0] or "\n" in text or "\t" in text):
        return ""
    is_row_above = "\n" in match[0] and "\t" in _line_at(text, match.start())[1]
    return "" if is_row_above else " ".join(re.findall(_WORD, match[1])).lower()


def _heading_above(text: str, start: int) -> str:
    line_start, line = _line_at(text, start)
    above = _line_at(text, line_start - 1)[1].split("\t") if line_start else []
    if len(above) == line.count("\t") + 1 > 1:
        heading = above[text.count("\t", line_start, start)]
        if not re.search(r"\d", heading) and len(words := re.findall(_WORD, heading)) <= MAX_WORDS:
            return " ".join(words).lower()
    return ""


def _places_after(caption: str, text: str) -> list[Span]:
    """For each mention of the caption, the stretches in which its value would start: beside it, and below it."""
    pattern = re.compile(rf"{_PHRASE_START}{_JOINT.join(map(re.escape, caption.split()))}(?![^\W\d_])", re.I)
    return [place for match in pattern.finditer(text) for place in _beside_and_below(text, *match.span())]


def _beside_and_below(text: str, start: int, end: int) -> Iterator[Span]:
    gap = _AFTER_CAPTION.match(text, end)
    assert gap
    line_start, line = _line_at(text, start)
    if "\n" not in gap[0] or "\t" not in line[: start - line_start]:
        yield end, gap.end()
    below_start, below = _line_at(text, line_start + len(line) + 1)
    if below.count("\t") == line.count("\t") > 0:
        cells_before = below.split("\t")[: text.count("\t", line_start, start)]
        cell_start = below_start + sum(len(cell) + 1 for cell in cells_before)
        lead = _AFTER_CAPTION.match(text[cell_start : cell_start + REACH].partition("\t")[0])
        yield cell_start, cell_start + (lead.end() if lead else 0)
    elif "\n" in gap[0]:
        yield end, gap.end()


def _line_at(text: str, place: int) -> tuple[int, str]:
    start, end = text.rfind("\n", 0, place) + 1, text.find("\n", place)
    return start, text[start : end if end >= 0 else None] if place <= len(text) else ""


def _starts_at(spans: Sequence[Span], places: Sequence[Span]) -> bool:
    return any(first <= start <= last for start, _ in spans for first, last in places)


def _phrase_starts_in(text: str, phrase: str, place: Span) -> bool:
    first, last = place
    near = Phrases(text[first : last + 2 * len(phrase) + MAX_WORDS])
    return any(start <= last - first for start, _ in near.places(phrase))
