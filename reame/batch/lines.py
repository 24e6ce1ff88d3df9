"""Read text a line at a time, so that a fault can be named with its line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reame.errors import InvalidRequest
from reame.service import bodies

# What the `surrogateescape` error handler makes of a byte that it cannot decode.
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_ADVICE = "Save it as UTF-8, or name its encoding with --encoding, such as cp1252 or utf-16."


def check_decoded(line: str, where: str, encoding: str) -> None:
    if not line.isascii() and (bad := _BAD_BYTE.search(line)):
        raise InvalidRequest(f"{where}: the byte 0x{ord(bad[0]) & 0xFF:02X} is not {encoding} text. {_ADVICE}")


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """A text file's lines with their endings, and without a byte order mark."""
    try:
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(file, 1):
                if not line.isascii():
                    check_decoded(line, f"{path}, line {number}", encoding)
                yield line.removeprefix("\ufeff") if number == 1 else line
    except OSError as error:
        raise InvalidRequest(f"Could not read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InvalidRequest(f"{path} is not {encoding} text ({getattr(error, 'reason', error)}). {_ADVICE}") from error


def read_objects(path: Path, encoding: str, example: str) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """The number, text and value of each line of a JSONL file. `example` shows the user a good line."""
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not (text := line.strip()):
            continue
        try:
            value = bodies.decode(text.encode())
            problem = "it is not a JSON object"
        except InvalidRequest as error:
            value, problem = None, str(error.__cause__ or error)
        if not isinstance(value, dict):
            raise InvalidRequest(f"{path}, line {number}: {problem}. Each line should be one object, like {example}")
        yield number, text, value
