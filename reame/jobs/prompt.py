"""A prompt with {column} in it."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

import msgspec

from reame.documents.lines import with_newlines
from reame.errors import OptionError

# A question in pieces: the wording around the input, and the input's own texts, in turn. It starts with wording.
Segments = list[str]

WHOLE_TEXT = "{text}"

# Braces around a quote or a line break are an example of JSON or code, and name no column.
_PLACEHOLDER = re.compile(r"""\{ *([^{}"'\s][^{}"\n]*?) *\}""")


class Prompt:
    """Doubled braces stand for single ones, but the `}}` that ends nested JSON stays as it is."""

    def __init__(self, source: str | None = None) -> None:
        self.source = source = WHOLE_TEXT if source is None else source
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
            raise OptionError(
                "`prompt` names no column, so every row would be asked the same. Put a column's name in single "
                'braces, as in "Summarise: {text}".',
                "prompt",
            )

    @property
    def wanted(self) -> dict[str, str]:
        return dict.fromkeys(self.columns, "--prompt")

    def around(self, cells: Sequence[str]) -> Segments:
        """`cells` has one for each of `columns`."""
        return [self._texts[0], *(piece for pair in zip(cells, self._texts[1:], strict=True) for piece in pair)]

    def of_cells(self, row: Sequence[str], places: Mapping[str, int]) -> Segments | None:
        """Fill the prompt from a table's row, given its columns' places. None if those cells are all blank."""
        segments = self.around([with_newlines(row[places[column]]) for column in self.columns])
        return None if is_blank(segments) else segments

    def filled(self, row: object, where: str, param: str) -> Segments:
        """Fill the prompt from a dict of its columns, or from a text if it has only one. An error calls it `where`."""
        names = list(dict.fromkeys(self.columns))
        if isinstance(row, str) and len(names) == 1:
            row = {names[0]: row}
        if not isinstance(row, Mapping):
            wanted = f"a row with {', '.join(map(repr, names))}" if names[1:] else "text. Drop it, or fill it in"
            raise OptionError(f"{where} is {row!r:.40}, which is not {wanted}.", param)
        folded = {str(name).strip().casefold(): value for name, value in row.items()}
        if len(names) == 1 and "text" in folded:  # It stands for the one column, whatever that is called.
            folded.setdefault(names[0].casefold(), folded["text"])
        for name in names:
            if name.casefold() not in folded:
                raise OptionError(f"{where} has no {name!r}, which the job's prompt needs.", param)
        return self.around([_as_text(row.get(name, folded[name.casefold()])) for name in self.columns])


def is_blank(row: Segments) -> bool:
    return not any(map(str.strip, row[1::2]))


def longest_cell(row: Segments) -> int:
    """The place of the row's document. The rest, such as a question, is about it."""
    return max(range(1, len(row), 2), key=lambda at: len(row[at]))


def cells_before_question(row: Segments) -> list[str] | None:
    """The cells before the question that ends the row on a line of its own. None if there is no such question."""
    before, line_break, last = "".join(row[longest_cell(row) + 1 :]).rstrip().rpartition("\n")
    if not (line_break and (last.endswith(("?", "？")) or last.lstrip().casefold().startswith("question"))):
        return None
    question_start = len("".join(row[: longest_cell(row) + 1]) + before)
    offsets = [0, *accumulate(map(len, row))]
    return [row[at] for at in range(1, len(row), 2) if offsets[at] <= question_start]


def cell_holding(row: Segments, start: int, end: int) -> tuple[int, int] | None:
    """The place of the cell that holds a span of the row, and the cell's offset. None within the prompt's wording."""
    offsets = [0, *accumulate(map(len, row))]
    return next(
        ((at, offsets[at]) for at in range(1, len(row), 2) if offsets[at] <= start and end <= offsets[at + 1]), None
    )


def with_cell(row: Segments, at: int, text: str) -> Segments:
    return [*row[:at], text, *row[at + 1 :]]


def with_each_cell(row: Segments, change: Callable[[str], str]) -> Segments:
    """The row with each of its own texts changed, and the prompt's wording as it is."""
    return [change(piece) if at % 2 else piece for at, piece in enumerate(row)]


def is_missing(cell: object) -> bool:
    """An empty cell, as Python, numpy or pandas holds it."""
    return not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT")


def _as_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    return "" if is_missing(cell) else msgspec.json.encode(cell, enc_hook=str).decode().strip('"')
