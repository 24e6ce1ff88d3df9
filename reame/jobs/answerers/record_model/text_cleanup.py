"""Remove from a text what misleads a small model that has no examples."""

import re
from collections.abc import Sequence

from reame.documents import values
from reame.schema.field import Field

_DATE_HEADER = re.compile(r"^Date: \w{3}, \d\d? \w{3} \d{4} \d\d:\d\d.*\n?", re.MULTILINE)
_ABOUT_THE_MAIL = re.compile(r"mail|message|\bsen[dt]|receiv", re.IGNORECASE)


def date_header_could_mislead(fields: Sequence[Field]) -> bool:
    """The model gives a mail's own date for any date that it is asked for."""
    dates = [field.meaning for field in fields if field.kind == "date"]
    return bool(dates) and not any(map(_ABOUT_THE_MAIL.search, dates))


def without_date_header(text: str, locale: str | None) -> str:
    """Remove the Date header, unless the mail has no other date."""
    rest = _DATE_HEADER.sub("", text)
    return rest if rest != text and values.dates(rest, locale) else text


def unwrapped(text: str) -> str:
    """Join the lines of a wrapped value, since the model ends a value where the text's line ends.

    A line continues one that has a colon or a final comma, unless it has a key or cells of its own. Other breaks
    stay: in a letterhead, they alone part the name from the address.
    """
    paragraphs: list[list[str]] = []
    for line in text.split("\n"):
        last = paragraphs[-1] if paragraphs else [""]
        is_bare = line.strip() and not any(mark in line for mark in ":\t\f")
        if is_bare and (":" in last[0] or last[-1].endswith(",")):
            last.append(line)
        else:
            paragraphs.append([line])
    return "\n".join(map(" ".join, paragraphs))
