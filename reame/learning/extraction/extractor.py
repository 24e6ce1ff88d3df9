"""What was learnt, and how it reads new texts."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from reame.learning.extraction.captions import Captions
from reame.learning.extraction.choices import ChoiceReader
from reame.learning.extraction.confidence import DOUBTED, STRANGE, Calibration, Familiarity
from reame.learning.extraction.decoding import Decoder
from reame.learning.extraction.lexicon import Lexicon
from reame.learning.extraction.options import Embedder, Option
from reame.learning.extraction.page import Page, pages_of
from reame.learning.extraction.presence import Presence, score_of
from reame.learning.extraction.readings import ReadingReader
from reame.learning.extraction.spans import SpanReader
from reame.learning.extraction.word_vectors import WordVectors
from reame.schema.field import Guess

Reader = SpanReader | ReadingReader | ChoiceReader

TEXTS_AT_ONCE = 16


class Extractor(Struct, frozen=True):
    """Each list has an entry for each field. Safe to use from several threads."""

    readers: list[Reader]
    calibrations: list[Calibration]
    captions: list[Captions]
    presences: list[Presence | None]
    decoder: Decoder
    lexicon: Lexicon
    familiarity: Familiarity
    word_vectors: WordVectors
    locale: str | None

    def predict(
        self, texts: Sequence[str], embedder: Embedder, date_order: str | None = None
    ) -> list[dict[str, Guess]]:
        """Guess each text's fields. Even a field that may not be null gets None, if the text has no value for it."""
        records = []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            pages = [pages_of(text, date_order) for text in texts[start : start + TEXTS_AT_ONCE]]
            firsts = [next(own) for own in pages]
            self.word_vectors.add(firsts, embedder)
            records += [self._record(first, rest) for first, rest in zip(firsts, pages, strict=True)]
        return records

    def _record(self, page: Page, later_pages: Iterable[Page]) -> dict[str, Guess]:
        trust = self.familiarity.trust(self.lexicon.mark(page))
        options = [reader.options(page) for reader in self.readers]
        for later in later_pages:
            self._add_page(options, later)
        cells = self.decoder.cells(options)
        vouched = [self._vouched(page, captions, cell) for captions, cell in zip(self.captions, cells, strict=True)]
        absent = self._absent(page, cells, options, vouched, is_strange=trust <= STRANGE)

        record = {}
        has_usual_case = self.familiarity.has_usual_case(page.text)
        for number, (calibration, cell) in enumerate(zip(self.calibrations, cells, strict=True)):
            confidence = calibration.confidence(cell) * trust
            goes_by_case = isinstance(self.readers[number], SpanReader)
            if vouched[number] is False or (goes_by_case and not has_usual_case and not vouched[number]):
                confidence = min(confidence, DOUBTED)
            if number in absent:
                cell, confidence = Guess(None, 0.0), min(confidence, DOUBTED)
            record[calibration.field.name] = cell._replace(confidence=confidence)
        return record

    def _add_page(self, options: list[list[Option]], page: Page) -> None:
        self.lexicon.mark(page)
        for own, reader in zip(options, self.readers, strict=True):
            if not isinstance(reader, ChoiceReader):
                for value, score, span in reader.options(page):
                    if span:
                        own.append(Option(value, score, (span[0] + page.offset, span[1] + page.offset)))

    def _vouched(self, page: Page, captions: Captions, cell: Guess) -> bool | None:
        """Captions are looked for on the first page, so they say nothing of a value from a later one."""
        if any(start >= len(page.text) for start, _ in cell.spans):
            return None
        is_words = captions.field.kind == "text" and cell.spans
        return captions.vouch_for(page, page.text[slice(*cell.spans[0])] if is_words else cell.value, self.locale)

    def _absent(
        self, page: Page, cells: list[Guess], options: list[list[Option]], vouched: list[bool | None], is_strange: bool
    ) -> set[int]:
        """The fields whose best candidate is no value."""
        absent, unconvincing, taken_for_another, has_value = set(), set(), set(), []
        for number, (cell, presence) in enumerate(zip(cells, self.presences, strict=True)):
            if not presence:
                continue
            if cell.spans and not vouched[number]:
                score = score_of(cell, options[number])
                captions = self.captions[number]
                if score < presence.typical and captions.rule_out(page, cell.value, self.locale):
                    taken_for_another.add(number)
                elif presence.is_no_value(captions.field, cell.value, score, is_strange):
                    absent.add(number)
                elif presence.lowest is not None and not presence.is_convincing(cell.value, score):
                    unconvincing.add(number)
            if presence.is_usual:
                has_value.append(bool(cell.spans) and number not in absent | taken_for_another)
        # One of two values may well be lacking by chance.
        lacking = has_value.count(False)
        is_about_something_else = is_strange and lacking >= max(len(has_value) / 2, min(2, len(has_value)), 1)
        if is_about_something_else:
            return taken_for_another | absent | unconvincing
        # Where null is allowed, one low score is too little to drop a value that the ranker preferred to none.
        return taken_for_another | {number for number in absent if not self.decoder.fields[number].nullable}
