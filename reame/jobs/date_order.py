"""Whether a record job's texts put the day or the month first, where a text such as 03/04/25 does not show it."""

from collections.abc import Iterable

from reame.documents import values
from reame.documents.values_dates import orders_shown
from reame.jobs.sources import leaves_of
from reame.jobs.spec import JobSpec, schema_of


def with_order_of_table(spec: JobSpec, texts: Iterable[str]) -> JobSpec:
    """Take the order on which all of a table's rows agree. The texts are read only if the job has a date."""
    if spec.schema is None or not any(field.kind == "date" for field in schema_of(spec).fields):
        return spec
    return spec.but(date_order=values.agreed_date_order(texts))


def with_order_of_examples(spec: JobSpec) -> JobSpec:
    """Set the date order that the examples show, over the table's. If they show both, each text decides for itself."""
    shown: set[str] = set()
    for example in spec.examples if spec.schema is not None else ():
        for value in leaves_of(example.answer):
            if isinstance(value, str) and values.ISO_DATE.fullmatch(value):
                shown |= orders_shown(example.text, value)
    if not shown:
        return spec
    return spec.but(date_order=shown.pop() if len(shown) == 1 else None)
