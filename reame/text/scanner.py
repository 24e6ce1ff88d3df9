"""Find the first of some strings in text that arrives in pieces."""

from collections.abc import Sequence


class Scanner:
    def __init__(self, needles: Sequence[str]) -> None:
        self._needles = needles
        self.found = ""  # The needle, once one is found.
        self.held = ""  # What may still become a needle; once one is found, the text after it.

    def feed(self, text: str) -> str:
        """The text that surely comes before any needle."""
        text = self.held + text
        hits = [(at, len(needle), needle) for needle in self._needles if (at := text.find(needle)) >= 0]
        if hits:
            at, length, needle = min(hits)
            self.found, self.held = needle, text[at + length :]
            return text[:at]
        safe = min((_start_of_partial(text, needle) for needle in self._needles), default=len(text))
        self.held = text[safe:]
        return text[:safe]


def _start_of_partial(text: str, needle: str) -> int:
    at = text.find(needle[0], max(0, len(text) - len(needle)))
    while at >= 0 and not needle.startswith(text[at:]):
        at = text.find(needle[0], at + 1)
    return at if at >= 0 else len(text)
