"""What protocols share that are read by turning them into a chat request."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from msgspec import Struct

from reame.errors import InvalidRequest
from reame.service import bodies
from reame.service.events import Json

T = TypeVar("T", bound=Struct)


def read(fields: Any, kind: type[T]) -> tuple[T, Json]:
    """The protocol's own fields, and the others. Those go on to the chat request, so all of its fields work."""
    given = bodies.given_fields(fields)
    others = {name: value for name, value in given.items() if name not in kind.__struct_fields__}
    if others.get("n", 1) != 1:
        raise InvalidRequest("This route gives one answer, so n must be 1.", "n")
    return bodies.convert(given, kind), others


@contextmanager
def renaming(names: Mapping[str, str]) -> Iterator[None]:
    """Have a refusal speak of the fields that the client sent, in place of a chat's."""
    try:
        yield
    except InvalidRequest as error:
        if (found := re.match(r"\w+", error.param or "")) and (name := names.get(found[0])):
            error.args = (
                re.sub(rf"^{re.escape(str(error.param))}(?=:)|\b{found[0]}\b(?<!messages)", name, str(error)),
            )
            error.param = name
        raise
