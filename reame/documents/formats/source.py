"""What a reader is given."""

import codecs
import io
import re
from contextlib import suppress

import msgspec

from reame.documents import limits
from reame.documents.lines import decode_lines
from reame.errors import InvalidRequest

# Control characters that no text has. Tabs, line and page breaks, and a log's colours and bells are not among them.
_BINARY = re.compile("[\x00-\x06\x10-\x19]")
# Browsers and mail programs take these names for wider encodings.
_WIDER = {"iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}


class MissingLibrary(InvalidRequest):
    """The file may be sound, so nothing made without it is stored."""


class Source(msgspec.Struct):
    data: bytes
    name: str  # For messages, and for its suffix.
    encoding: str
    omissions: list[str] = []  # Why each part that was left out could not be read.
    stated: str = ""  # The encoding that the file, or the mail around it, says that it has.
    spent: dict[str, int] = {}  # What the outermost file and its parts have cost so far, by unit.
    depth: int = 0  # How many files it lies within.

    def part(self, data: bytes, name: str, stated: str = "") -> "Source":
        """A file within this one. The two share their omissions and their limits."""
        limits.check(self.depth + 1, limits.NESTING, f"{name} lies within {{}} other files")
        return Source(data, name, self.encoding, self.omissions, stated, self.spent, self.depth + 1)

    def spend(self, amount: int, unit: str, limit: int, per_unit: int = 1) -> None:
        """Count towards a limit that holds for the outermost file and its parts together."""
        self.spent[unit] = self.spent.get(unit, 0) + amount
        limits.check(self.spent[unit] // per_unit, limit, f"{self.name} comes to at least {{}} {unit}")

    def plain_text(self) -> str:
        """`encoding` serves where none is stated, or a wrong one."""
        with suppress(LookupError, ValueError, InvalidRequest):
            name = codecs.lookup(self.stated).name
            return Source(self.data, self.name, _WIDER.get(name, name)).plain_text()
        text = "".join(decode_lines(io.BytesIO(self.data), self.name, self.encoding))
        if "\0" in text or len(_BINARY.findall(text)) * 100 > len(text):
            raise InvalidRequest(
                f"{self.name} is not {self.encoding} text: it holds control characters. If it is text, name its "
                "encoding with --encoding, such as utf-16."
            )
        return text
