"""Read a row's result, which is a list with a value for each added column."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from reame.batch.answer_form import AnswerForm, Values
from reame.batch.cells import to_json
from reame.batch.columns import Columns

Held = Sequence[tuple[str, str, str | None]]  # As `Columns.held`.


class Results:
    def __init__(self, form: AnswerForm, held: Held) -> None:
        self.form = form
        values = {field: at for at, (_, holds, field) in enumerate(held) if holds == "value"}
        self.places = {name: values[name if form.is_record else None] for name in form.fields}
        self._held = held
        # A schema that allows more than its fields has a column for the whole answer.
        self.whole = values.get(None) if form.is_record else None

    def values(self, result: Sequence[Any]) -> Values:
        own = {name: result[at] for name, at in self.places.items()}
        whole = None if self.whole is None else result[self.whole]
        return own | whole if isinstance(whole, dict) else own

    def passages(self, result: Sequence[Any]) -> list[dict[str, Any]] | None:
        """Those of --docs that the answer came from."""
        listed = zip(self._held, result, strict=False)
        return next((value for (_, holds, field), value in listed if (holds, field) == ("sources", None)), None)

    def confidence(self, result: str) -> float | None:
        """As far as the columns tell."""
        listed = zip(self._held, json.loads(result), strict=False)
        return min((value for each, value in listed if "confidence" in each[1] and value is not None), default=None)


def rearranging(old: Held, columns: Columns) -> Callable[[str], str] | None:
    """What fits a result to the columns that the job has now, if they are others."""
    before, after = ([(holds, field) for _, holds, field in each] for each in (old, columns.held))
    if before == after:
        return None

    def rearranged(result: str) -> str:
        *values, error = msgspec.json.decode(result, type=list[msgspec.Raw])
        known: dict[tuple[str, str | None], Any] = {
            ("answered_by", None): None if json.loads(bytes(error)) else "model"
        }
        known |= dict(zip(before, values, strict=False))
        return to_json([*map(known.get, after), error])

    return rearranged
