"""A prompt with {column} in it."""

import re
from collections.abc import Mapping, Sequence

from reame.batch.cells import with_newlines
from reame.errors import InvalidRequest
from reame.service.tasks import Segments

WHOLE_TEXT = "{text}"

# Braces around a quote or a line break are an example of JSON or code, and name no column.
_PLACEHOLDER = re.compile(r"""\{ *([^{}"'\s][^{}"\n]*?) *\}""")


class Prompt:
    """Doubled braces stand for single ones, but the `}}` that ends nested JSON stays as it is."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.columns: list[str] = []
        self._texts = [""]  # What comes before, between and after the columns.
        closers: list[str] = []
        at = 0
        while at < len(source):
            if placeholder := _PLACEHOLDER.match(source, at):
                self.columns.append(placeholder[1])
                self._texts.append("")
                at = placeholder.end()
                continue
            self._texts[-1] += source[at]
            if source[at] == "{":
                closers.append("}}" if source.startswith("{{", at) else "}")
                at += len(closers[-1])
            elif closers and source.startswith(closers[-1], at):
                at += len(closers.pop())
            else:
                at += 1
        if not self.columns:
            raise InvalidRequest(
                "--prompt names no column, so every row would be asked the same. Put a column's name in single "
                'braces, as in "Summarise: {text}".'
            )

    @property
    def wanted(self) -> dict[str, str]:
        return dict.fromkeys(self.columns, "--prompt")

    def segments(self, row: Sequence[str], places: Mapping[str, int]) -> Segments | None:
        """None for a row with nothing in the prompt's columns."""
        segments = [self._texts[0]]
        for column, text in zip(self.columns, self._texts[1:], strict=True):
            segments += [with_newlines(row[places[column]]), text]
        return segments if any(map(str.strip, segments[1::2])) else None
