"""What a reader is given."""

import io
import re

import msgspec

from reame.documents.lines import decode_lines
from reame.errors import InvalidRequest

# Control characters that no text has. Tabs, line and page breaks, and a log's colours and bells are not among them.
_BINARY = re.compile("[\x00-\x06\x10-\x19]")


class MissingLibrary(InvalidRequest):
    """The file may be sound, so nothing made without it is stored."""


class Source(msgspec.Struct):
    data: bytes
    name: str  # For messages, and for its suffix.
    encoding: str
    omissions: list[str] = []  # Why each attachment that was left out could not be read.

    def plain_text(self) -> str:
        text = "".join(decode_lines(io.BytesIO(self.data), self.name, self.encoding))
        if "\0" in text or len(_BINARY.findall(text)) * 100 > len(text):
            raise InvalidRequest(
                f"{self.name} is not {self.encoding} text: it holds control characters. If it is text, name its "
                "encoding with --encoding, such as utf-16."
            )
        return text
