"""Hide a mail's own date. With no examples, a small model gives it for any date that is asked of the mail's text."""

import re
from collections.abc import Sequence

from reame.documents import values
from reame.jobs.records.fields import Field

_HEADER = re.compile(r"^Date: \w{3}, \d\d? \w{3} \d{4} \d\d:\d\d.*\n?", re.MULTILINE)
_ABOUT_THE_MAIL = re.compile(r"mail|message|\bsen[dt]|receiv", re.IGNORECASE)


def could_mislead(fields: Sequence[Field]) -> bool:
    dates = [field.meaning for field in fields if field.kind == "date"]
    return bool(dates) and not any(map(_ABOUT_THE_MAIL.search, dates))


def hidden(text: str, locale: str | None) -> str:
    """It stays if it is the only date."""
    rest = _HEADER.sub("", text)
    return rest if rest != text and values.dates(rest, locale) else text
