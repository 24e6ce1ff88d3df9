"""Read text a line at a time, so that a fault can be named with its line."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from reame.errors import InvalidRequest

log = logging.getLogger(__name__)

# What the `surrogateescape` error handler makes of a byte that it cannot decode.
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_OPTIONS = "--encoding (for examples and labels, --examples-encoding)"
_ADVICE = f"Save it as UTF-8, or name its encoding, such as cp1252 or utf-16, with {_OPTIONS}."


def check_decoded(line: str, where: str, encoding: str) -> None:
    if not line.isascii() and (bad := _BAD_BYTE.search(line)):
        raise InvalidRequest(f"{where}: the byte 0x{ord(bad[0]) & 0xFF:02X} is not {encoding} text. {_ADVICE}")


def warn_if_utf8(path: Path, encoding: str) -> None:
    """Warn if a file that is read in another encoding is valid UTF-8, which would be garbled without an error."""
    if codecs.lookup(encoding).name.startswith("utf"):
        return
    with suppress(UnicodeError, OSError), path.open(encoding="utf-8") as file:
        if sum(not line.isascii() for line in file):
            log.warning(
                "%s is read as %s, but is valid UTF-8. If it is UTF-8, say so with %s.", path, encoding, _OPTIONS
            )


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """A text file's lines with their endings, and without a byte order mark."""
    try:
        yield from decode_lines(path.open("rb"), str(path), encoding)
    except OSError as error:
        raise InvalidRequest(f"Could not read {path}: {error.strerror}.") from error


def decode_lines(file: BinaryIO, name: str, encoding: str) -> Iterator[str]:
    try:
        with file, io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="") as text:
            for number, line in enumerate(text, 1):
                if not line.isascii():
                    check_decoded(line, f"{name}, line {number}", encoding)
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError as error:
        raise InvalidRequest(f"{name} is not {encoding} text ({getattr(error, 'reason', error)}). {_ADVICE}") from error


def with_newlines(text: str) -> str:
    """The text with LF for every line break."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
