"""Make a spec from plain values, as a job file, a request or a call gives them. Nothing here reads a file."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, cast

import msgspec
from msgspec import inspect

from reame.errors import OptionError
from reame.jobs.prompt import Prompt, is_blank, is_missing
from reame.jobs.spec import ALIASES, OPTIONS, Example, JobSpec, reasoning
from reame.schema import json_schema

KEYS = (*OPTIONS, *ALIASES, "reasoning")
_FIELDS = cast(inspect.StructType, inspect.type_info(JobSpec)).fields
_KINDS: dict[type, str] = {
    inspect.BoolType: "true or false",
    inspect.FloatType: "a number, such as 0.95",
    inspect.StrType: "text, which in a job file needs quotes if it begins with a bracket",
    inspect.DictType: "a JSON Schema",
}


def unknown_key(key: object) -> str:
    close = difflib.get_close_matches(str(key).lower().replace("-", "_"), KEYS, n=1)
    return f"unknown key {key!r}. " + (f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(KEYS)}.")


def canonical(values: Mapping[str, Any]) -> dict[str, Any]:
    """Each option under the spec's own name. None stands for one that is not given."""
    given = {key: value for key, value in values.items() if value is not None}
    if given.get("max_tokens") == -1:  # No limit, as in a chat request.
        del given["max_tokens"]
    if "reasoning" in given:
        effort, budget = reasoning(str(given.pop("reasoning")))
        given = {"reasoning_effort": effort, "thinking_token_budget": budget} | given
    for alias in given.keys() & ALIASES.keys():
        if ALIASES[alias] in given:
            raise OptionError(f"{alias!r} and {ALIASES[alias]!r} are one option. Give it once.", alias)
    return {ALIASES.get(key, key): value for key, value in given.items()}


def spec_of(values: Mapping[str, Any], strict: bool = True) -> JobSpec:
    """Build an unchecked spec from options. Unless `strict`, a number or a boolean may be given as text."""
    given = canonical(values)
    examples = given.pop("examples", ())
    if "labels" in given:
        given["labels"] = _described(given["labels"])
    if isinstance(given.get("schema"), Mapping):
        given["schema"] = json_schema.unwrapped(dict(given["schema"]))
    if isinstance(quote := given.get("quote"), str):
        given["quote"] = [name.strip() for name in quote.split(",") if name.strip()]
    try:
        spec = msgspec.convert(given, JobSpec, strict=strict)
    except msgspec.ValidationError as error:
        key = str(error).rpartition("`$.")[2].rstrip("`").partition("[")[0]
        [kind] = (field.type for field in _FIELDS if field.name == key)
        raise OptionError(f"`{key}` cannot be {given[key]!r:.60}. It takes {_in_words(kind)}.", key) from error
    return spec.but(examples=examples_of(examples, spec))


def _in_words(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType(types=types):
            return _in_words(types[0])
        case inspect.LiteralType(values=values):
            return f"one of {', '.join(map(str, values))}"
        case inspect.IntType(ge=least, le=most):
            bounds = [f"{word} {bound}" for word, bound in (("from", least), ("to", most)) if bound is not None]
            return " ".join(["a whole number", *bounds])
    return _KINDS.get(type(kind), "a list of names")


def request_spec(fields: Mapping[str, Any]) -> JobSpec:
    """Build a spec from those fields of a request's body that are a job's options."""
    for key, option in OPTIONS.items():
        if option.names_file and fields.get(key) is not None:
            raise OptionError(f"A request cannot name a file on the server, so `{key}` belongs in a job file.", key)
    if isinstance(fields.get("labels"), str):
        raise OptionError("`labels` is a list, or an object of descriptions.", "labels")
    return spec_of({key: fields[key] for key in KEYS if key in fields})


def _described(labels: Any) -> dict[str, str]:
    """Labels as a caller gives them: names alone, or each name with its description."""
    if isinstance(labels, Mapping):
        return {str(label): str(meaning or "") for label, meaning in labels.items()}
    described: dict[str, str] = {}
    for each in labels if isinstance(labels, Iterable) else [None]:
        if each is None or isinstance(each, list) or (isinstance(each, dict) and len(each) != 1):
            raise OptionError("`labels` is a list of names, or each name with its description.", "labels")
        described |= _described(each) if isinstance(each, dict) else {str(each): ""}
    return described


def examples_of(given: Any, spec: JobSpec) -> tuple[Example, ...]:
    """Make examples of pairs of a text and its answer, or of rows that have `label`, `value` or the schema's fields."""
    # A dict holds each text's answer. One with these keys is a lone example, or a table's columns.
    is_row = isinstance(given, Mapping) and "text" in given and given.keys() & {"label", "value"}
    if is_row or isinstance(given, str) or not isinstance(given, Iterable):
        raise OptionError("`examples` is a list, in which each has `text` and its answer.", "examples")
    prompt, examples = Prompt(spec.prompt), []
    for index, each in enumerate(given.items() if isinstance(given, Mapping) else given):
        source = f"examples[{index}]"
        match each:
            case Example():
                examples.append(each)
                continue
            case [row, answer]:
                answer = answer.model_dump(mode="json", by_alias=True) if hasattr(answer, "model_dump") else answer
            case {"label": answer} if spec.schema is None:
                row = each
            case Mapping() if spec.schema is not None:
                row, answer = each, _record_in(each, spec.schema)
            case _:
                wanted = "`label`" if spec.schema is None else "the fields"
                raise OptionError(f"{source} needs `text` and {wanted}, or to be such a pair.", "examples")
        if is_missing(answer):
            answer = None
        segments = prompt.filled(row, source, "examples")
        examples.append(Example("" if is_blank(segments) else "".join(segments), answer, source))
    return tuple(examples)


def _record_in(row: Mapping[str, Any], schema: json_schema.JsonSchema) -> Any:
    names = json_schema.properties(schema)
    flat, whole = {name: row[name] for name in names if name in row}, row.get("value")
    # `value` may also be a field's name, or another column of the table.
    is_record = isinstance(whole, dict) and ("value" not in names or whole.keys() <= names.keys())
    return whole if is_record or ("value" in row and not flat) else flat
