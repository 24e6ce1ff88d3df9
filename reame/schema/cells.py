"""Read what a person typed in a cell as a field's value. Examples, review, `--from` and the score all use this."""

import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from reame.documents import values
from reame.errors import InvalidRequest
from reame.schema import spellings
from reame.schema.cell_text import cell_of, plain_name, tick_in
from reame.schema.field import Field
from reame.schema.label_cells import label_set
from reame.schema.spellings import CellConventions
from reame.schema.validate import Schema, Values

LIKELY = 0.9  # The certainty from which a document's reading of a date or a number settles a cell's.
LARGEST_EXPONENT = 300

_SHEET_ERROR = re.compile(r"#(NAME\?|N/A|(VALUE|REF|NUM|NULL|DIV/0)!)|###+")
_PLAIN_NUMBER = re.compile(r"-?\d+\.\d+")
_ZONED_TIME = re.compile(r"\d{4}-\d\d-\d\dT.*[Z+-]")
_TIME = re.compile(r"(?<![\d:])(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?$", re.IGNORECASE)


class AmbiguousCell(InvalidRequest):
    """A cell such as 03/04/25 or 1,250 that nothing settles."""


class CellReader:
    """A cell with two readings is settled by the `conventions`, then by the `locale`, then by the row's text."""

    def __init__(
        self, locale: str | None = None, conventions: CellConventions | None = None, takes_selections: bool = False
    ) -> None:
        """With `takes_selections`, a cell may have been selected in a text, and caught a few words too many."""
        self._locale = locale
        self._conventions = conventions or CellConventions()
        self._takes_selections = takes_selections

    def read(self, field: Field, cell: str, text: str = "") -> Any:
        """A cell that does not fit its field stays text, for `Schema.validate` to refuse."""
        cell = cell.strip()
        if not cell:
            return _empty_value(field)
        if _SHEET_ERROR.fullmatch(cell) and cell not in field.choices and not self._takes_selections:
            raise InvalidRequest(f"{field.name}: {cell} is a spreadsheet's error, and no value.", field.name)
        if field.has_time:
            return self._date_and_time(field, cell, text)
        match field.kind:
            case "text":
                return cell
            case "date":
                return self._date(field, cell, text) or cell
            case "number":
                return self._number(field, cell, text)
            case "choice":
                return _choice(field, cell)
            case "choices":
                return [_choice(field, name) for name in label_set(cell, field.choices)]
            case "texts":
                return label_set(cell) if cell.startswith("[") else _entries(cell)
        return _choice(field, cell)

    def corrected(self, schema: Schema, old: Values, cells: Mapping[str, str], text: str = "") -> Values:
        """The `old` columns with these cells typed over them. Refuses what the job could not have answered."""
        empty = {name: "" for name in schema.columns if old.get(name) is None}
        new = old | {name: self.read(schema.columns[name], cell, text) for name, cell in {**empty, **cells}.items()}
        schema.validate(schema.from_columns(new))
        return new

    def _date(self, field: Field, cell: str, text: str) -> str | None:
        meanings = self._conventions.likely(spellings.date_readings(cell, self._locale))
        if len(meanings) > 1:
            meanings = _stated(meanings, values.dates(cell, self._locale))  # By the locale, or by its dots.
            meanings = _stated(meanings, values.dates(text))
        if len(meanings) > 1:
            raise _ambiguous(field, cell, meanings)
        return meanings.pop() if meanings else spellings.day_of_serial(cell)

    def _date_and_time(self, field: Field, cell: str, text: str) -> str:
        if _ZONED_TIME.match(cell):
            return cell
        time = _TIME.search(cell)
        if not (day := self._date(field, cell[: time.start()].rstrip(" T") if time else cell, text)):
            return cell
        hours, minutes, seconds = (int(part or 0) for part in time.groups()[:3]) if time else (0, 0, 0)
        if time and time[4]:
            hours = hours % 12 + (12 if time[4].lower() == "pm" else 0)
        return f"{day}T{hours:02}:{minutes:02}:{seconds:02}Z"

    def _number(self, field: Field, cell: str, text: str) -> Any:
        meanings = self._number_meanings(cell)
        if len(meanings) > 1 and self._locale and not cell.endswith("%"):
            meanings = _stated(meanings, values.numbers(cell, self._locale))
        if len(meanings) > 1:
            meanings = _stated(meanings, values.numbers(text))
        if len(meanings) > 1 and _PLAIN_NUMBER.fullmatch(cell):
            return _as_json_number(Decimal(cell))
        if len(meanings) > 1:
            raise _ambiguous(field, cell, meanings)
        return meanings.pop() if meanings else cell

    def _number_meanings(self, cell: str) -> set[Any]:
        if cell.endswith("%"):  # 15% may be kept as 15, or as 0.15.
            shown = self._conventions.likely(spellings.number_readings(cell[:-1]))
            return {_as_json_number(each / scale) for each in shown for scale in (1, 100)}
        readings = spellings.number_readings(cell) or self._with_unit(cell)
        if readings:
            finite = {convention: each for convention, each in readings.items() if each.adjusted() < LARGEST_EXPONENT}
            return set(map(_as_json_number, self._conventions.likely(finite)))
        if self._takes_selections:
            return {_as_json_number(Decimal(str(each.value))) for each in values.numbers(cell, self._locale)}
        return set()

    def _with_unit(self, cell: str) -> dict[str, Decimal]:
        """The readings of an amount as documents write it, such as `EUR 1,250`, `2 million` or `144.00 CR`."""
        readings = {}
        for convention, country in (spellings.POINT, "en_US"), (spellings.COMMA, "de_DE"):
            found = values.numbers(cell, country)
            if len(found) == 1 and _is_only_unit_beside(cell, found[0]):
                readings[convention] = Decimal(str(found[0].value))
        return readings


def _empty_value(field: Field) -> Any:
    if field.nullable or not field.required:
        return None
    if field.is_list:
        return []
    return "" if field.kind == "text" else None


def _choice(field: Field, cell: str) -> Any:
    """The choice that the cell names, or else the JSON value that it holds."""
    texts = [choice for choice in field.choices if isinstance(choice, str)]
    if cell in texts:
        return cell
    if alike := [choice for choice in texts if plain_name(choice) == plain_name(cell)]:
        return alike[0]
    if any(isinstance(choice, bool) for choice in field.choices) and tick_in(cell) is not None:
        return tick_in(cell)
    if texts and len(texts) == len(field.choices):
        return cell
    with suppress(msgspec.DecodeError, RecursionError):
        value = msgspec.json.decode(cell)
        return int(value) if isinstance(value, float) and value.is_integer() else value
    return cell


def _entries(cell: str) -> list[str]:
    """Free text may hold commas, so only line breaks or semicolons part a list's entries."""
    return [entry for part in cell.split("\n" if "\n" in cell else ";") if (entry := part.strip())]


def _as_json_number(number: Decimal) -> int | float:
    return int(number) if number == int(number) else float(number)


def _is_only_unit_beside(cell: str, number: values.Candidate) -> bool:
    rest = spellings.CURRENCY.sub("", f"{cell[: number.start]}0{cell[number.end :]}").replace(",-", "")
    return spellings.without_unit(rest.strip()) == "0"


def _stated(meanings: set[Any], candidates: list[values.Candidate]) -> set[Any]:
    """The one meaning that the candidates clearly state, or else all of them."""
    stated = meanings & {each.value for each in candidates if each.certainty >= LIKELY}
    return stated if len(stated) == 1 else meanings


def _ambiguous(field: Field, cell: str, meanings: set[Any]) -> AmbiguousCell:
    listed = " or ".join(sorted(map(cell_of, meanings)))
    return AmbiguousCell(f"{field.name}: {cell!r} may mean {listed}. Write whichever is right.", field.name)
