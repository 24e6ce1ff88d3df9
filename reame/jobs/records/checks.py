"""Check an extraction task before the model loads."""

from collections.abc import Iterator, Sequence

from reame.documents.values import check_locale
from reame.errors import OptionError
from reame.jobs import schema_fields as fields
from reame.jobs.records.quoting import with_nulls
from reame.jobs.spec import Example, JobSpec
from reame.service.events import Json


def checked(spec: JobSpec) -> JobSpec:
    """The spec with each example's fields in the schema's order."""
    assert spec.schema is not None
    schema = with_nulls(spec.schema, spec.quote, spec.keeps_to_schema)
    if spec.locale:
        check_locale(spec.locale)
    names, voted = fields.properties(schema).keys(), spec.vote_on
    if voted and fields.has_only_properties(schema) and not {voted, voted.partition(".")[0]} & names:
        raise OptionError(f"`vote_on` {voted}: the schema's fields are {', '.join(names)}.", "vote_on")
    if spec.answer_with == "extractor" and (spec.best_of or 1) > 1:
        raise OptionError("`answer_with` extractor does not go with `best_of`.", "answer_with")
    return spec.but(examples=tuple(_checked_examples(spec.examples, schema))) if spec.examples else spec


def _checked_examples(examples: Sequence[Example], schema: Json) -> Iterator[Example]:
    from jsonschema import exceptions

    validator = fields.validator_of(schema)
    order = list(fields.properties(schema))
    for example in examples:
        if error := exceptions.best_match(validator.iter_errors(answer := example.answer)):
            where = "".join(f"{key}: " for key in error.absolute_path)
            raise OptionError(f"{example.source}: the example breaks the schema: {where}{error.message}.", "examples")
        if isinstance(answer, dict):
            if fields.has_only_properties(schema) and (extra := [key for key in answer if key not in order]):
                raise OptionError(f"{example.source}: the schema has no field {extra[0]!r}.", "examples")
            answer = {**{name: answer[name] for name in order if name in answer}, **answer}
        yield example._replace(answer=answer)
