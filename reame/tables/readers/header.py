"""Find the header under whatever title a spreadsheet has. The wanted columns tell which row it is."""

import itertools
from collections.abc import Callable, Iterable, Mapping

from reame.errors import InvalidRequest
from reame.tables.readers.table import Record, Wanted, missing, unknown_column

SEARCH_ROWS = 50


def top_rows(records: Iterable[Record], header_line: int | None) -> Iterable[Record]:
    """The rows that may be the header."""
    filled = (record for record in records if record.filled and record.line >= (header_line or 1))
    return itertools.islice(filled, 1 if header_line else SEARCH_ROWS)


def find_header(tops: Mapping[str, list[Record]], wanted: Wanted, where: Callable[[int], str]) -> tuple[str, Record]:
    """`tops` has the top rows under each way to read the file. Returns the best way, and its header."""
    candidates = [(way, record) for way, top in tops.items() for record in top]
    # A title has fewer cells than a header, so what follows a row as full is data, whatever its words.
    plausible = [
        (way, record)
        for way, record in candidates
        if all(above.filled < max(2, record.filled) for above in tops[way] if above.line < record.line)
    ]
    if matches := [pair for pair in plausible if not missing(wanted, pair[1].cells)]:
        # A lone cell above a row that also matches is a title with the name of a column.
        return min(matches, key=lambda pair: (pair[1].filled == 1, pair[1].line, -len(pair[1].cells)))
    for _, record in candidates:
        if not missing(wanted, record.cells):
            options = " and ".join(dict.fromkeys(wanted.values()))
            raise InvalidRequest(
                f"{where(record.line)} has the wanted columns, but the rows above it look like data. If it is the "
                f"header, delete them or add --header-line {record.line}. If not, check the names in {options}."
            )

    def likeness(way: str, record: Record) -> tuple[int, int, int]:
        alike = sum(len(other.cells) == len(record.cells) > 1 for other in tops[way])
        return -len(missing(wanted, record.cells)), alike * (record.filled > 1), -record.line

    _, header = max(candidates, key=lambda pair: likeness(*pair))
    name = missing(wanted, header.cells)[0]
    raise unknown_column(name, wanted[name], header.cells, where(header.line))
