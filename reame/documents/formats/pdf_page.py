"""Read one page of a PDF: the text that shows, what was filled in, and what only pictures hold."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from reame.documents.document import Page
from reame.documents.formats import pdf_pictures, pdf_words
from reame.documents.formats.pdf_annotations import Entry
from reame.documents.formats.pdf_characters import Characters, characters_of
from reame.documents.formats.pdf_objects import OBLIQUE, Objects, left_out
from reame.documents.formats.pdf_tick_boxes import drawn_tick_boxes
from reame.documents.formats.pdf_view import View, are_within, turned
from reame.documents.formats.pdf_visibility import are_shown, belong_to_scan
from reame.documents.formats.source import Source
from reame.documents.layout.lines import Rules, Word
from reame.documents.layout.page import Layer, page_of

ENTRY_HEIGHT = 12.0  # In points.
LETTERHEAD = 0.16  # Of the page's height.
FEWEST_GARBLED = 4  # A font with fewer unknown shapes is one of bullets and symbols.
STAMP_CHARACTERS = 200  # A scan may carry this much real text, such as a page number or the scanner's stamp.


class PageReader:
    def __init__(self, page: Any, number: int, source: Source) -> None:
        self._number, self._source = number, source
        self._view = View(page)
        self._objects = Objects(page)
        self._words: dict[int, list[Word]] = {}  # By the quarters that they are turned anticlockwise in the view.
        self._asides: list[list[Word]] = []
        self.is_lost = False  # Whether all that the page has is a scan that could not be read.

    def read(self, entries: list[Entry], has_layers: bool) -> Page:
        objects, view = self._objects, self._view
        if min(view.width, view.height) < 1:  # It is cropped to nothing.
            return Page("")
        pdf_pictures.check_sizes(objects, self._source.name)
        with closing(view.page.get_textpage()) as text_page:
            characters = characters_of(text_page, objects, view, self._source.name)
            if len(characters):
                characters = characters[are_shown(characters, objects, view, text_page, has_layers)]
        # A form's fields are drawn as shapes too.
        characters = self._add_entries(entries or drawn_tick_boxes(objects, characters, view), characters)
        is_garbled = self._are_garbled(characters)
        legible = characters[~is_garbled]
        self._add_characters(legible)
        self._add_pictures(legible, characters[is_garbled])
        return page_of(self._layers())

    def _layers(self) -> Iterator[Layer]:
        rules = self._view.boxes(self._objects.rules)
        for quarters, words in sorted(self._words.items(), key=lambda each: -len(each[1])):
            yield Layer(words, Rules(turned(rules, quarters).tolist()))
        yield from map(Layer, self._asides)

    def _add_characters(self, characters: Characters) -> None:
        texts, view = self._objects.texts, self._view
        turns = [OBLIQUE if text.quarters == OBLIQUE else (text.quarters - view.quarters) % 4 for text in texts]
        turn_of_each = np.array(turns, int)[characters.texts]
        for quarters in set(turn_of_each.tolist()):
            some = characters[turn_of_each == quarters]
            if quarters == OBLIQUE:
                self._asides.append(pdf_words.oblique_words_of(some, view))
            else:
                self._words.setdefault(quarters, []).extend(pdf_words.words_of(some, texts, view, quarters))

    def _add_entries(self, entries: list[Entry], characters: Characters) -> Characters:
        """The characters that the entries do not replace."""
        view = self._view
        for entry in entries:
            box = view.boxes([entry.bounds])
            if not are_within(box, (0, 0, view.width, view.height))[0]:
                continue
            inside = are_within(characters.boxes, box[0])
            if entry.replaces:
                characters = characters[~inside]
            elif any(map(str.isalnum, characters[inside].string)):
                continue
            left, top, right, bottom = box[0].tolist()
            if bottom - top > 2.5 * ENTRY_HEIGHT:  # A large field is filled from the top.
                bottom = top + ENTRY_HEIGHT
            middle, shown = (top + bottom) / 2, tuple(view.fractions(box)[0].tolist())
            spellings = entry.text.split()
            step = min((right - left) / max(len(spellings), 1), 3 * ENTRY_HEIGHT)
            for at, spelling in enumerate(spellings):
                start = left + at * step
                sides = start, middle - ENTRY_HEIGHT / 2, start + 0.9 * step, middle + ENTRY_HEIGHT / 2
                self._words.setdefault(0, []).append(Word(spelling, *sides, shown, self._objects.count))
        return characters

    def _are_garbled(self, characters: Characters) -> Any:
        """All characters of a font that does not say what a quarter of its shapes are."""
        is_unmapped = characters.are_unmapped()
        is_garbled = np.zeros(len(characters), bool)
        if is_unmapped.sum() >= FEWEST_GARBLED:
            fonts = np.array([text.font for text in self._objects.texts])[characters.texts]
            for font in np.unique(fonts[is_unmapped]):
                unmapped = characters.codes[is_unmapped & (fonts == font)]
                if len(np.unique(unmapped)) >= FEWEST_GARBLED and 4 * len(unmapped) > (fonts == font).sum():
                    is_garbled |= fonts == font
        return is_garbled

    def _add_pictures(self, legible: Characters, garbled: Characters) -> None:
        objects, view = self._objects, self._view
        if len(legible):
            if not (objects.pictures or objects.outlines or len(garbled)):
                return
            unseen = legible[belong_to_scan(legible, objects, view)]
            regions = pdf_pictures.regions(objects, view, unseen.boxes, garbled.boxes)
        else:
            regions = [pdf_pictures.whole_page(objects, view)] if objects.count else []
        if regions:
            with left_out(objects.texts[at] for at in np.unique(legible.texts)):
                for region in regions:
                    is_text = not len(legible) or bool(are_within(garbled.boxes, region.area).any())
                    self._add_region(region, is_text, len(legible) <= STAMP_CHARACTERS)

    def _add_region(self, region: pdf_pictures.Region, is_text: bool, is_all_there_is: bool) -> None:
        from reame.documents.formats import ocr  # Its libraries take a tenth of a second to import.

        pixels, region = pdf_pictures.render(region, self._view)
        is_in_letterhead = region.area[3] < LETTERHEAD * self._view.height
        reading = ocr.read(pixels) if is_text else ocr.read_unless_logo(pixels, is_in_letterhead)
        if reading.problem:
            self._source.omissions.append(f"On page {self._number}, {reading.problem}")
            self.is_lost = is_all_there_is and not reading.words
        words = pdf_pictures.placed(reading.words, region, self._view, self._objects.count + 1)
        if words and reading.quarters == 0:
            self._words.setdefault(0, []).extend(words)
        elif words:
            self._asides.append(words)
