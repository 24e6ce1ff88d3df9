"""A value as the text of a cell or as JSON, and back."""

import re
import unicodedata
from typing import Any

import msgspec

# How people, and spreadsheets in several languages, say yes and no in a cell.
_YES = "1 1.0 true yes y x ok ✓ ✔ ☑ ✅ wahr ja vrai oui verdadero sí vero sì"
_NO = "0 0.0 false no n - ☐ falsch nein faux non falso"
_TICKS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(["", *_NO.split()], False)

# Some readers end a line at these too.
_UNICODE_BREAK = re.compile("[\x85\u2028\u2029]")
_ESCAPE = re.compile(rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})")
_ENCODER = msgspec.json.Encoder(enc_hook=str)
_DECODER = msgspec.json.Decoder()
_DIGIT_KEEPING_DECODER = msgspec.json.Decoder(float_hook=msgspec.Raw)


def plain_name(name: str) -> str:
    """A form in which names that look alike in a spreadsheet are equal."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def tick_in(cell: str) -> bool | None:
    """Whether the cell says yes or no. None if it says neither."""
    return _TICKS.get(plain_name(cell).removesuffix("\N{VARIATION SELECTOR-16}"))


def to_json(value: Any) -> str:
    return one_line(_ENCODER.encode(value).decode())


def from_json(data: bytes, keeps_digits: bool = False) -> Any:
    """Raises ValueError for anything but JSON. With `keeps_digits`, a fraction stays as written, in a `msgspec.Raw`."""
    decoder = _DIGIT_KEEPING_DECODER if keeps_digits else _DECODER
    try:
        try:
            return decoder.decode(data)
        except msgspec.DecodeError:
            # JavaScript cuts text between the halves of an emoji, and writes the half that is left.
            return decoder.decode(_ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error


def one_line(json_text: str) -> str:
    return json_text if json_text.isascii() else _UNICODE_BREAK.sub(lambda found: f"\\u{ord(found[0]):04x}", json_text)


def cell_of_json(source: str) -> str:
    """A JSON value as a cell. Numbers keep the digits that they were written with."""
    if source == "null":
        return ""
    return msgspec.json.decode(source, type=str) if source.startswith('"') else source


def cell_of(value: Any) -> str:
    return value if isinstance(value, str) else cell_of_json(to_json(value))
