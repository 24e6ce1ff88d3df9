"""What was learnt, and how it reads new texts."""

from collections.abc import Sequence

from msgspec import Struct

from reame.learning.extraction.choices import ChoiceReader
from reame.learning.extraction.confidence import Calibration, Familiarity
from reame.learning.extraction.decoding import Decoder
from reame.learning.extraction.lexicon import Lexicon
from reame.learning.extraction.options import Embedder, Option
from reame.learning.extraction.page import Page, pages_of
from reame.learning.extraction.readings import ReadingReader
from reame.learning.extraction.spans import SpanReader
from reame.learning.extraction.word_vectors import WordVectors
from reame.schema.field import Guess

Reader = SpanReader | ReadingReader | ChoiceReader

TEXTS_AT_ONCE = 16


class Extractor(Struct, frozen=True):
    """Safe to use from several threads."""

    readers: list[Reader]
    calibrations: list[Calibration]
    decoder: Decoder
    lexicon: Lexicon
    familiarity: Familiarity
    word_vectors: WordVectors

    def predict(self, texts: Sequence[str], embedder: Embedder) -> list[dict[str, Guess]]:
        records = []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            pages = [pages_of(text) for text in texts[start : start + TEXTS_AT_ONCE]]
            firsts = [next(own) for own in pages]
            self.word_vectors.add(firsts, embedder)
            for first, rest in zip(firsts, pages, strict=True):
                trust = self.familiarity.trust(self.lexicon.mark(first))
                options = [reader.options(first) for reader in self.readers]
                for page in rest:
                    self._add_page(options, page)
                cells = zip(self.calibrations, self.decoder.cells(options), strict=True)
                records.append(
                    {c.field.name: cell._replace(confidence=c.confidence(cell) * trust) for c, cell in cells}
                )
        return records

    def _add_page(self, options: list[list[Option]], page: Page) -> None:
        self.lexicon.mark(page)
        for own, reader in zip(options, self.readers, strict=True):
            if not isinstance(reader, ChoiceReader):
                for value, score, span in reader.options(page):
                    if span:
                        own.append(Option(value, score, (span[0] + page.offset, span[1] + page.offset)))
