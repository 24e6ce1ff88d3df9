"""One reader and one validator serve examples, review, `--from` and the score."""

import pytest

from reame.errors import InvalidRequest
from reame.schema.cells import AmbiguousCell, CellReader
from reame.schema.field import field_of
from reame.schema.spellings import CellConventions
from reame.schema.validate import Schema

DATE, NUMBER, FLAG = {"type": "string", "format": "date"}, {"type": "number"}, {"type": "boolean"}
MOMENT = {"type": "string", "format": "date-time"}


def read(part, cell, text="", others=(), locale=None):
    conventions = CellConventions()
    for other in others:
        conventions.note(other)
    return CellReader(locale, conventions).read(field_of(part, part), cell, text)


@pytest.mark.parametrize(
    ("part", "cell", "value"),
    [
        (DATE, "25/12/60", "1960-12-25"),
        (DATE, "12/25/49", "2049-12-25"),
        (DATE, "7. Oktober 2031", "2031-10-07"),
        (DATE, "Monday, 2 Feb 2026", "2026-02-02"),
        (DATE, "45355", "2024-03-04"),
        (DATE, "June 2019", "June 2019"),
        (MOMENT, "25/12/2020 1:05 pm", "2020-12-25T13:05:00Z"),
        (MOMENT, "2020-12-25T10:00:00+02:00", "2020-12-25T10:00:00+02:00"),
        (NUMBER, "EUR 1.200,50", 1200.5),
        (NUMBER, "12 kg", 12),
        (NUMBER, "144.00 CR", -144),
        (NUMBER, "2 million", 2_000_000),
        (NUMBER, "INV 5", "INV 5"),
        *((FLAG, cell, True) for cell in ("x", "1", "Ja", "WAHR", "oui")),
        *((FLAG, cell, False) for cell in ("0", "nein", "FALSCH")),
        ({"enum": [1, 2]}, "2.0", 2),
        ({"enum": ["1", "Two"]}, "two", "Two"),
        ({"type": "array", "items": {"type": "string"}}, "a, b; c", ["a, b", "c"]),
        ({"type": "array", "items": {"enum": ["a", "b"]}}, "B, a", ["b", "a"]),
    ],
)
def test_a_typed_cell(part, cell, value):
    assert read(part, cell) == value


def test_two_readings_are_settled_by_the_other_cells_then_the_locale_then_the_text():
    assert read(DATE, "5/6/21", "6 May 2021", ["30/6/21"], "en_US") == "2021-06-05"
    assert read(DATE, "5/6/21", "5 June 2021", locale="en_US") == "2021-05-06"
    assert read(DATE, "5/6/21", "on 5 June 2021") == "2021-06-05"
    assert read(NUMBER, "15%", "VAT at 15%") == 15
    for part, cell in (DATE, "5/6/21"), (NUMBER, "1,500"), (NUMBER, "15%"):
        with pytest.raises(AmbiguousCell, match="may mean"):
            read(part, cell)


def test_the_validator_knows_unicode_classes_and_opens_nothing_outside(tmp_path):
    (outside := tmp_path / "outside.json").write_text('{"type": "integer"}')
    schema = Schema({"properties": {"name": {"pattern": r"^\p{L}+$"}, "other": {"$ref": outside.as_uri()}}})
    schema.validate({"name": "Élan", "other": "no integer"})
    with pytest.raises(InvalidRequest, match=r"^name: ") as raised:
        schema.validate({"name": "R2"})
    assert raised.value.param == "name"


@pytest.mark.parametrize("reference", ["#/$defs/money", "#money"])
def test_a_reference_to_an_anchor_is_followed_like_any_other(reference):
    money = {"$anchor": "money", "type": ["number", "null"], "description": "In euros"}
    [field] = Schema({"properties": {"total": {"$ref": reference}}, "$defs": {"money": money}}).fields
    assert (field.kind, field.nullable, field.is_plain, field.description) == ("number", True, True, "In euros")


def test_a_list_of_objects_has_children():
    item = {"type": "object", "properties": {"what": {"type": "string"}, "price": NUMBER}}
    [field] = Schema({"properties": {"items": {"type": "array", "items": item}}}).fields
    assert (field.kind, [(each.name, each.kind) for each in field.children]) == (
        "objects",
        [("what", "text"), ("price", "number")],
    )
