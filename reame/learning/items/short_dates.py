"""Dates with no year, such as a statement's 3 Jan. They take their year from the document's whole dates."""

import datetime
import re
from collections.abc import Sequence

from reame.documents import values
from reame.documents.values import Candidate

_MONTH = r"[^\W\d_]{3,9}\.?"
# Only at the start of a cell, where 12/03 is seldom anything else.
_SHORT_DATE = re.compile(
    rf"(?:^ *|\t *|  )(\d\d/\d\d|\d\d\.\d\d\.|\d\d?\.?[ -]{_MONTH}|{_MONTH} \d\d?)(?=\s|$)", re.MULTILINE
)
DAYS_AHEAD = 31


def with_short_dates(text: str, whole: Sequence[Candidate], locale: str | None) -> list[Candidate]:
    """Adds the short dates. Each is the last such day up to the latest whole date, or just after it."""
    starts = {date.start for date in whole}
    short = [match for match in _SHORT_DATE.finditer(text) if match.start(1) not in starts]
    if not whole or not short:
        return list(whole)
    latest = datetime.date.fromisoformat(max(str(date.value) for date in whole))
    # They are read after the text and together, so that one 25/03 settles the order of all. 2000 had every day.
    extended, spans = [text], {}
    position = len(text)
    for match in short:
        completed = "\n;\n" + _with_year(match[1], 2000)
        spans[position + 3, position + len(completed)] = match.span(1)
        extended.append(completed)
        position += len(completed)
    dates = list(whole)
    for date in values.dates("".join(extended), locale):
        span = spans.get((date.start, date.end))
        if span and (day := _last_such_day(str(date.value), latest)):
            dates.append(Candidate(*span, day, date.certainty))
    return dates


def _with_year(short: str, year: int) -> str:
    if "/" in short:
        return f"{short}/{year}"
    return f"{short}{year}" if short[-2].isdigit() and short.endswith(".") else f"{short} {year}"


def _last_such_day(iso: str, latest: datetime.date) -> str | None:
    for year in (latest.year + 1, latest.year, latest.year - 1):
        try:
            day = datetime.date.fromisoformat(iso).replace(year=year)
        except ValueError:
            continue
        if (day - latest).days <= DAYS_AHEAD:
            return day.isoformat()
    return None
