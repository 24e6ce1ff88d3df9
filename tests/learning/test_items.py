"""The table finder, with no examples and with some."""

import random

import pytest

from reame.learning.items.conventions import Conventions
from reame.learning.items.finder import find_items
from reame.learning.items.lines import lines_of
from reame.learning.items.places import cell_spans
from reame.learning.items.scoring import identifying, tally
from reame.learning.items.sums import adds_up
from reame.learning.items.training import learn
from reame.schema.field import fields_of
from tests.learning.item_layouts import BOUGHT, LAYOUTS, NUMBER, TEXT


def fields(properties):
    return fields_of({"type": "object", "properties": properties, "required": list(properties)})


def rows(found):
    return found and [tuple(item.values()) for item in found.items]


def bought(*items):
    return [dict(zip(BOUGHT, item, strict=True)) for item in items]


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(name):
    layout = LAYOUTS[name]
    found = find_items(layout.text.replace("→", "\t"), fields(layout.properties))
    assert rows(found) == layout.items
    assert found is None or found.adds_up == layout.adds_up


def test_each_cell_has_its_place():
    text = LAYOUTS["spaces, with wrapped cells and headings"].text
    places = find_items(text, fields(BOUGHT)).spans[0]
    assert {name: [text[start:end] for start, end in spans] for name, spans in places.items()} == {
        "description": ["Annual maintenance of the", "heating system"],
        "quantity": ["1"],
        "amount": ["400.00"],
    }


def test_any_list_can_be_placed():
    text = "Tea   1   2.00   2.00\nIced tea\n  with lemon   2.00\nTea   1   2.00   2.00\nTotal   6.00"
    items = bought(("tea", 1, 2), ("Iced tea with lemon", None, 2), ("Tea", 1, 2), ("Made up", 7, 9))
    places = cell_spans(items, fields(BOUGHT), text)
    assert [{name: spans[0][0] for name, spans in item.items()} for item in places] == [
        {"description": 0, "quantity": 6, "amount": 17},
        {"description": 22, "amount": 46},
        {"description": 51, "quantity": 57, "amount": 68},
        {},
    ]


def test_a_needed_value_is_worked_out_and_has_no_place():
    wanted = fields({"name": TEXT, "quantity": NUMBER, "unit_price": NUMBER, "amount": NUMBER})
    found = find_items("2 Tea    5.00\nScone    3.00\nTotal    8.00", wanted)
    assert rows(found) == [("Tea", 2, 2.5, 5), ("Scone", 1, 3, 3)]
    assert list(found.spans[1]) == ["name", "amount"]


def test_an_unknown_field_takes_no_other_column():
    found = find_items(
        "Item\tQty\tPrice\tAmount\nTea\t2\t2.50\t5.00", fields(BOUGHT | {"weight": {"type": ["number", "null"]}})
    )
    assert rows(found) == [("Tea", 2, 5, None)]


def test_a_list_that_adds_up_is_surer():
    sure, unsure = (find_items(f"Tea  2.00\nBun  3.00\nTotal  {total}", fields(BOUGHT)) for total in ("5.00", "6.00"))
    assert (sure.adds_up, unsure.adds_up) == (True, False)
    assert sure.confidence > unsure.confidence


def test_one_item_is_not_its_own_total():
    items = bought(("Tea", 1, 2))
    assert adds_up(items, fields(BOUGHT), lines_of("Tea  1  2.00  2.00")) is False
    assert adds_up(items, fields(BOUGHT), lines_of("Tea  1  2.00  2.00\nTo pay  2.00")) is True
    assert adds_up([], fields(BOUGHT), lines_of("To pay  2.00")) is None


def test_an_attachment_does_not_displace_the_invoice():
    hours = "".join(f"Visit {day}\t1\t10.00\t10.00\n" for day in range(12))
    text = "Item\tQty\tAmount\nCare\t1\t99.00\nTotal\t99.00\n\f\n"
    text += f"Attachment: a.pdf\nTask\tHours\tRate\tSum\n{hours}Total\t120.00"
    assert rows(find_items(text, fields(BOUGHT))) == [("Care", 1, 99)]


def test_a_long_table_is_found_whole():
    amounts = [(at * 37 % 900 + 100) / 100 for at in range(400)]
    text = "".join(f"Part {at}   {amount:.2f}\n" for at, amount in enumerate(amounts)) + f"Total   {sum(amounts):.2f}"
    assert [item["amount"] for item in find_items(text, fields(BOUGHT)).items] == amounts


def test_any_text_gives_items_that_stand_in_it_or_nothing():
    words = [
        "Qty",
        "Item",
        "Amount",
        "Date",
        "Total",
        "Balance",
        "Tea",
        "2",
        "0",
        "x",
        "@",
        "3.50",
        "-1,00",
        "19%",
        "€",
    ]
    words += [
        "\t",
        "\t",
        "\n",
        "\n",
        "  ",
        "|",
        "\f",
        "3 Jan",
        "01/02/2025",
        "9" * 400,
        "1e9",
        "٣",
        "²",
        "CR",
        "(",
        "-",
    ]
    chance = random.Random(0)
    for layout in list(LAYOUTS.values()) * 4:
        pieces = layout.text.replace("→", "\t").split(" ")
        for _ in range(8):
            pieces.insert(chance.randrange(len(pieces) + 1), chance.choice(words))
        for text in (" ".join(pieces), " ".join(chance.choices(words, k=40))):
            found = find_items(text, fields(layout.properties))
            for places in found.spans if found else []:
                assert all(text[start:end].strip() for spans in places.values() for start, end in spans)


def receipts(count, line, item):
    """Receipts with two things bought, and one more line, which is `item` or no item."""
    chance = random.Random(count)
    for _ in range(count):
        things = [
            ("".join(chance.choices("bcdfgklmnp", k=12)), None, chance.randrange(300, 900) / 100) for _ in range(2)
        ]
        text = "".join(f"{name}    {amount:.2f}\n" for name, _, amount in things) + line
        yield text, bought(*things, *([item] if item else []))


def test_examples_teach_which_lines_are_no_items():
    examples = list(receipts(12, "Bag levy        0.10", None))
    text = "Apples    1.00\nPears     2.50\nBag levy  0.10"
    assert len(find_items(text, fields(BOUGHT)).items) == 3
    assert len(find_items(text, fields(BOUGHT), learn(examples, fields(BOUGHT))).items) == 2


def test_one_example_teaches_a_column():
    wanted = fields({"item": TEXT, "shelf": {"type": ["string", "null"]}, "amount": NUMBER})
    table = "Item\tZone\tBin\tAmount\n{}\tNorth\t{}\t4.00\nTotal\t\t\t4.00"
    conventions = learn([(table.format("Nails", "K7"), [{"item": "Nails", "shelf": "K7", "amount": 4}])], wanted)
    assert rows(find_items(table.format("Glue", "B2"), wanted)) == [("Glue", None, 4)]
    assert rows(find_items(table.format("Glue", "B2"), wanted, conventions)) == [("Glue", "B2", 4)]


def test_examples_teach_a_convention():
    examples = [(text, [item | {"quantity": 1} for item in items]) for text, items in receipts(3, "", None)]
    found = find_items("Apples    1.00\nPears     2.50", fields(BOUGHT), learn(examples, fields(BOUGHT)))
    assert rows(found) == [("Apples", 1, 1), ("Pears", 1, 2.5)]


def test_an_odd_example_changes_no_rule():
    examples = [*receipts(8, "Water           0.00", ("Water", None, 0)), *receipts(1, "Water           0.00", None)]
    conventions = learn(examples, fields(BOUGHT))
    assert conventions == Conventions(confidences=conventions.confidences)


def test_items_are_counted_once_each_whatever_their_order_and_case():
    found = bought(("TEA.", 2, 2), ("Bun", 1, 3), ("Bun", 1, 3), ("Jam", 1, 1))
    true = bought(("Bun", 1, 3), ("Tea", None, 2.0), ("Jam", 1, 1.5))
    counts = tally(found, true, identifying(fields(BOUGHT)))
    assert (counts.precision, counts.recall, counts.f1) == (2 / 4, 2 / 3, 4 / 7)
