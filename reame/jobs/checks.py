"""Check a spec before the model loads."""

from pathlib import Path

from reame.documents.values import check_locale
from reame.errors import InvalidRequest, OptionError
from reame.jobs import label_checks
from reame.jobs.prompt import Prompt
from reame.jobs.spec import OPTIONS, Example, JobSpec, schema_of
from reame.schema.field import Field
from reame.schema.validate import Schema
from reame.service import bodies, structured

_NEEDS = {
    ("labels",): "`labels` or `examples`",
    ("records",): "`schema`",
    ("labels", "records"): "`labels`, `examples` or `schema`",
}
_ANSWERERS = {
    "text": ("model", "reader"),
    "labels": ("model", "names", "classifier"),
    "records": ("model", "reader", "extractor"),
}
_NOT_WITH_DOCS = {
    "examples": "they would lack the passages that each question is given",
    "shortcut": "its classifier would not see a change in the documents",
    "sources": "every answer has its passages as sources already",
}


def checked(spec: JobSpec) -> JobSpec:
    """The spec as a job runs it: with its labels filled in, and its examples spelt as its answers will be."""
    Prompt(spec.prompt)
    check_sampling(spec)
    _check_passages(spec)
    for key in spec.given:
        if spec.kind == "records" and "records" not in OPTIONS[key].kinds:
            raise OptionError(f"`{key}` does not go with `schema`: an answer is a label or a record.", key)
        if spec.kind not in OPTIONS[key].kinds:
            raise OptionError(f"`{key}` needs {_NEEDS[OPTIONS[key].kinds]}.", key)
    for key in "label_column", "examples_encoding", "nearest":
        if key in spec.given and not spec.examples:
            raise OptionError(f"`{key}` needs `examples`, and there are none.", key)
    if spec.answer_with and spec.kind == "text" and not spec.docs:
        raise OptionError("`answer_with` needs `labels`, `examples`, `schema` or `docs`.", "answer_with")
    if spec.answer_with and spec.answer_with not in _ANSWERERS[spec.kind]:
        *others, last = _ANSWERERS[spec.kind]
        raise OptionError(f"In this job, `answer_with` is {', '.join(others)} or {last}.", "answer_with")
    if spec.answer_with == "reader":
        _check_reader(spec)
    if spec.split and (spec.passages or spec.docs):
        raise OptionError(
            f"`split` reads everything, so it does not go with `{'docs' if spec.docs else 'passages'}`.", "split"
        )
    has_only_lists = spec.kind == "records" and all(each.kind == "objects" for each in schema_of(spec).fields)
    if spec.answer_with in ("classifier", "extractor") and not spec.examples and not has_only_lists:
        raise OptionError(f"`answer_with` {spec.answer_with} needs `examples` to learn from.", "answer_with")
    for example in spec.examples:
        if not example.text.strip():
            raise OptionError(f"{example.source}: the example has no text.", "examples")
    if spec.kind == "labels":
        return label_checks.checked(spec)
    return _checked_records(spec) if spec.kind == "records" else spec


def check_sampling(spec: JobSpec) -> None:
    """Check the sampling options. These are the only checks for a spec that just gives a chat its settings."""
    if spec.vote_on and (spec.best_of or 1) < 2:
        raise OptionError("`vote_on` needs `best_of` 2 or more.", "vote_on")
    structured.check(bodies.parse(spec.chat_fields(), bodies.Warm))


def _check_passages(spec: JobSpec) -> None:
    if spec.docs is not None:
        for key in spec.given:
            if key in _NOT_WITH_DOCS:
                raise OptionError(f"`{key}` does not go with `docs`: {_NOT_WITH_DOCS[key]}.", key)
        if not (spec.docs and Path(spec.docs).is_dir()):
            cause = "is a file" if Path(spec.docs).is_file() else "does not exist"
            raise OptionError(f"`docs` must name a folder, and {spec.docs!r} {cause}.", "docs")
    elif spec.passages and spec.kind == "labels":
        for key in spec.given:
            if key in ("examples", "shortcut"):
                raise OptionError(f"In a label job, `{key}` does not go with `passages`: it learns whole texts.", key)


def suits_reader(field: Field) -> bool:
    """The description is the reader's question, and any of the text's words must do as the answer."""
    return field.kind == "text" and field.is_plain and bool(field.description) and field.parent is None


def _check_reader(spec: JobSpec) -> None:
    if spec.kind == "text":
        refused = ["instructions", "best_of"]
    else:
        refused = ["examples", "docs", "passages", "best_of"]
        if not any(map(suits_reader, schema_of(spec).fields)):
            raise OptionError("`answer_with` reader needs a text field that has a description.", "answer_with")
    for key in spec.given:
        if key in refused:
            raise OptionError(f"In this job, `answer_with` reader does not go with `{key}`.", "answer_with")


def _checked_records(spec: JobSpec) -> JobSpec:
    schema = schema_of(spec)
    if spec.locale:
        check_locale(spec.locale)
    voted, is_closed = spec.vote_on, schema.is_record and not schema.is_open
    if voted and is_closed and not {voted, voted.partition(".")[0]} & schema.columns.keys():
        raise OptionError(f"`vote_on` {voted}: the schema's fields are {', '.join(schema.columns)}.", "vote_on")
    if spec.answer_with == "extractor" and (spec.best_of or 1) > 1:
        raise OptionError("`answer_with` extractor does not go with `best_of`.", "answer_with")
    return spec.but(examples=tuple(_checked_record(example, schema) for example in spec.examples))


def _checked_record(example: Example, schema: Schema) -> Example:
    """The example with its fields in the schema's order."""
    record = example.answer
    try:
        schema.validate(record)
    except InvalidRequest as error:
        raise OptionError(f"{example.source}: the example breaks the schema: {error}", "examples") from error
    if not (schema.is_record and isinstance(record, dict)):
        return example
    if not schema.is_open and (extra := [key for key in record if key not in schema.columns]):
        raise OptionError(f"{example.source}: the schema has no field {extra[0]!r}.", "examples")
    return example._replace(answer={name: record[name] for name in schema.columns if name in record} | record)
