"""A reader that needs no model. It finds what a test tells it to."""

import re

from reame.service.reader import Reader, Span

NOTHING = -20.0


class FakeReader(Reader):
    problem = None

    def __init__(self, answers=None):
        """`answers` gives, for some words of a question, its answers and their margins. With none, no text suits it."""
        super().__init__(runtime=None, config=None)
        self.answers = answers
        self.pairs_read = []

    def suits(self, texts):
        return self.answers is not None

    def read(self, pairs, abandoned=bool):
        self.pairs_read += pairs
        return [self._spans(question, text) for question, text in pairs]

    def _spans(self, question, text):
        margins = next((each for words, each in self.answers.items() if words in question), {})
        found = [
            Span(text.index(answer), text.index(answer) + len(answer), margin)
            for answer, margin in margins.items()
            if answer in text
        ]
        return sorted(found, key=lambda span: -span.margin) or [
            Span(*word.span(), NOTHING) for word in re.finditer(r"\S+", text)
        ]
