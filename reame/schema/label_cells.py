"""Several labels in one cell, as people type them and as programs print them."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from reame.schema.cell_text import cell_of, plain_name

_STRING = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
# A list, tuple or set of Python's, or an array of numpy's or pandas', with the words that they print around it.
_PRINTED = re.compile(
    r"(?:<\w+>\s*|(?:array|list|Index|frozenset)\()?[\[({](.*?)[\])}]"
    r"(?:\)|,\s*dtype=.*\)|\s*Length: \d+, dtype: \S+)?|set\(\)",
    re.DOTALL,
)
_ITEM = re.compile(rf"(?:np\.\w+\()?({_STRING}|-?\d+\b|\.\.\.)\)?(?:[,\s]+|$)")


def label_set(cell: str, known: Iterable[str] = ()) -> list[str]:
    """A list in JSON or as Python prints one, or names parted by commas, semicolons or bars."""
    if cell.startswith("["):
        with suppress(msgspec.DecodeError, RecursionError):
            return [cell_of(value).strip() for value in msgspec.json.decode(cell, type=list[Any])]
    if any(plain_name(cell) == plain_name(label) for label in known):
        return [cell]
    if (printed := _PRINTED.fullmatch(cell)) and not _ITEM.sub("", items := printed[1] or "").strip():
        with suppress(SyntaxError, ValueError):
            return [item if item == "..." else str(ast.literal_eval(item)).strip() for item in _ITEM.findall(items)]
    parts = re.split(r"[,;|\n]", cell[1:-1] if cell.startswith("[") and cell.endswith("]") else cell)
    return [label for part in parts if (label := part.strip(" '\""))]
