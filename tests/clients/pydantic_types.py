"""Pydantic's stock types. As a script, it runs under any release: see test_stock_types.py."""

import collections
import datetime
import decimal
import enum
import fractions
import ipaddress
import json
import pathlib
import re
import sys
import uuid
from typing import Annotated, Any, Literal, NamedTuple, Union

import pydantic
from pydantic import BaseModel, Field


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]


class Tree(BaseModel):
    children: Annotated[list["Tree"], Field(max_length=1)]


class Point(NamedTuple):
    x: int
    y: int = 0


NAMED = """PositiveInt NegativeFloat FiniteFloat StrictBool UUID1 UUID3 UUID4 UUID5 UUID7 AnyUrl AnyHttpUrl HttpUrl
PostgresDsn IPvAnyAddress IPvAnyInterface IPvAnyNetwork SecretStr SecretBytes AwareDatetime NaiveDatetime ByteSize
Base64Bytes Base64UrlBytes JsonValue Json EmailStr NameEmail NewPath"""
TYPES = {
    **{
        kind.__name__: kind for kind in (str, int, float, bool, bytes, dict, list, set, tuple, Colour, Cat, Tree, Point)
    },
    **{kind.__name__: kind for kind in (datetime.date, datetime.time, datetime.datetime, datetime.timedelta)},
    **{kind.__name__: kind for kind in (decimal.Decimal, fractions.Fraction, uuid.UUID, pathlib.Path, re.Pattern)},
    **{
        f"IPv{n}{kind}": getattr(ipaddress, f"IPv{n}{kind}")
        for n in "46"
        for kind in ("Address", "Interface", "Network")
    },
    **{name: getattr(pydantic, name) for name in NAMED.split() if hasattr(pydantic, name)},
    "any": Any,
    "optional": int | None,
    "literal": Literal["a", 1, None],
    "tagged": Annotated[Union[Cat, Dog], Field(discriminator="kind")],  # noqa: UP007
    "described": Annotated[Cat, Field(description="A pet")],
    "pair": tuple[int, str],
    "tags": set[Colour],
    "two tags": Annotated[frozenset[Colour], Field(min_length=2)],
    "deque": collections.deque[int],
    "by name": dict[str, Cat],
    "by colour": dict[Colour, int],
    "by literal": dict[Literal["a", "b"], int],
    "by id": dict[uuid.UUID, int],
    "by pattern": dict[Annotated[str, Field(pattern=r"^k\d$")], int],
    "sized dict": Annotated[dict[str, int], Field(min_length=1, max_length=2)],
    "int64": Annotated[int, Field(ge=-(2**63), le=2**63 - 1)],
    "uint64": Annotated[int, Field(ge=0, lt=2**64)],
    "float32": Annotated[float, Field(ge=-3.4028234663852886e38, le=3.4028234663852886e38)],
    "tiny": Annotated[float, Field(gt=1e-30, lt=1)],
    "step": Annotated[float, Field(multiple_of=0.25)],
    "money": Annotated[decimal.Decimal, Field(max_digits=5, decimal_places=2)],
    "code": Annotated[str, Field(pattern=r"^[A-Z]{2}\d+$", max_length=6)],
    "word": Annotated[str, Field(pattern=r"^cat\b")],
}


def models():
    made = {}
    for name, kind in TYPES.items():
        try:
            model = pydantic.create_model("Record", value=(kind, ...))
            made[name] = model, model.model_json_schema()
        except pydantic.PydanticUserError:
            pass  # This release does not know the type.
    return made


def rejection(model, answer):
    try:
        model.model_validate_json(answer)
    except pydantic.ValidationError as error:
        return f"{answer}: {error.errors()[0]['msg']}"
    except NotImplementedError:
        pass  # An old release cannot read this type from JSON.
    return None


if __name__ == "__main__":
    if sys.argv[1] == "schemas":
        print(json.dumps({name: schema for name, (_, schema) in models().items()}))
    else:
        known = models()
        reasons = {name: rejection(known[name][0], answer) for name, answer in json.load(sys.stdin).items()}
        print(json.dumps({name: reason for name, reason in reasons.items() if reason}))
