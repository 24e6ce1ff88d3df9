"""Check a finished answer against the parts of its schema that no grammar can hold."""

import json
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators

from reame.sampling.schema import CHECK, ONLY_ONE, SchemaError
from reame.sampling.schema_graph import Schema

# Patterns and chains of references can both take exponential time.
MAX_SECONDS = 5.0
SPARE_FRAMES = 300

Errors = Iterator[ValidationError]
_decode = json.JSONDecoder().raw_decode


class _Keywords:
    """Our own keywords, and those of JSON Schema that need a time limit or exact arithmetic."""

    def __init__(self, definitions: Schema) -> None:
        self._definitions = definitions
        self._deadline = time.monotonic() + MAX_SECONDS
        self.table: dict[str, Callable[..., Errors]] = {
            CHECK: lambda validator, checks, value, schema: validator.descend(value, checks),
            "$ref": self._reference,
            "anyOf": self._any_of,
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
            "multipleOf": self._multiple_of,
        }

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("it took too long")
        return left

    def _matches(self, pattern: str, text: str) -> bool:
        return bool(regex.search(pattern, text, timeout=self._seconds_left(), concurrent=True))

    def _reference(self, validator: Any, reference: str, value: Any, schema: Schema) -> Errors:
        self._seconds_left()
        # Python's own limit could be reached inside jsonschema's Rust code, which then panics.
        if sum(1 for _ in traceback.walk_stack(None)) > sys.getrecursionlimit() - SPARE_FRAMES:
            raise RecursionError("its references lie too deep")
        yield from validator.descend(value, self._definitions[reference.rpartition("/")[2]])

    def _any_of(self, validator: Any, options: list[Any], value: Any, schema: Schema) -> Errors:
        faults = [list(validator.descend(value, option)) for option in options]
        if all(faults):
            # Those of the option that came nearest, which is the one that the grammar followed.
            yield from min(faults, key=lambda errors: sum(CHECK not in error.schema_path for error in errors))
        elif schema.get(ONLY_ONE) and faults.count([]) > 1:
            yield ValidationError("it fits more than one option of `oneOf`")

    def _pattern(self, validator: Any, pattern: str, value: Any, schema: Schema) -> Errors:
        if isinstance(value, str) and not self._matches(pattern, value):
            yield ValidationError(f"{value[:100]!r} does not match {pattern[:200]!r}")

    def _pattern_properties(self, validator: Any, by_pattern: Schema, value: Any, schema: Schema) -> Errors:
        for name, item in value.items() if isinstance(value, dict) else ():
            for pattern, described in by_pattern.items():
                if self._matches(pattern, name):
                    yield from validator.descend(item, described, path=name)

    def _additional_properties(self, validator: Any, described: Any, value: Any, schema: Schema) -> Errors:
        for name, item in value.items() if isinstance(value, dict) else ():
            patterns = schema.get("patternProperties", ())
            if name not in schema.get("properties", ()) and not any(self._matches(one, name) for one in patterns):
                yield from validator.descend(item, described, path=name)

    def _multiple_of(self, validator: Any, step: float, value: Any, schema: Schema) -> Errors:
        if type(value) in (int, float) and (steps := Decimal(str(value)) / Decimal(str(step))) != steps.to_integral():
            yield ValidationError(f"{value} is not a multiple of {step}")


def pattern_keywords() -> dict[str, Any]:
    """For another validator, since Python's own patterns lack some of JSON Schema's. Each match has its own time."""

    def timed_anew(name: str) -> Callable[..., Errors]:
        return lambda *arguments: _Keywords({}).table[name](*arguments)

    return {name: timed_anew(name) for name in ("pattern", "patternProperties", "additionalProperties")}


def checked(schema: Schema, text: str) -> str:
    """The text without the items that its sets repeat. Raises if it breaks the schema in any other way."""
    keywords = _Keywords(schema.get("$defs", {})).table
    validator = validators.extend(Draft202012Validator, keywords)(schema)  # type: ignore[no-untyped-call]
    try:
        while error := next(validator.iter_errors(json.loads(text)), None):
            found = _repeats(text, error.absolute_path) if error.validator == "uniqueItems" else []
            if not found:
                raise SchemaError(error.message[:300], error.json_path.removeprefix("$").removeprefix("."))
            for start, stop in reversed(found):
                text = text[:start] + text[stop:]
    except json.JSONDecodeError:
        pass  # A stop string of the client's has cut it.
    except (TimeoutError, RecursionError, ArithmeticError, regex.error) as failure:
        raise SchemaError(f"it could not be checked: {failure}", "") from failure
    return text


def _repeats(text: str, path: Sequence[str | int]) -> list[tuple[int, int]]:
    at = 0
    for step in path:
        at = {key: start for key, start, _ in _members(text, at)}[step]
    seen, spans = set(), []
    for _, start, stop in _members(text, at):
        item = json.dumps(json.loads(text[start:stop], parse_float=_number), sort_keys=True)
        if item in seen:
            spans.append((start - len(", "), stop))
        seen.add(item)
    return spans


def _number(spelling: str) -> float:
    """1.0 is the same item as 1."""
    return int(number) if (number := float(spelling)).is_integer() else number


def _members(text: str, at: int) -> Iterator[tuple[str | int, int, int]]:
    """The key and the span of each value in the object or list at `at`. The grammar fixes the spacing."""
    is_object, at, index = text[at] == "{", at + 1, 0
    while text[at] not in "]}":
        key = index
        if is_object:
            key, at = _decode(text, at)
            at += len(": ")
        stop = _decode(text, at)[1]
        yield key, at, stop
        at, index = stop + len(", ") * (text[stop] == ","), index + 1
