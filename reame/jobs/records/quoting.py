"""Which fields are taken from the text."""

from collections.abc import Sequence

from reame.jobs.schema_fields import Schema


def converts(schema: Schema, quoted: Sequence[str]) -> bool:
    return False
