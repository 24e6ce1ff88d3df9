"""Lists of objects in jobs, on the fake model."""

import json

import pytest

from reame.errors import InvalidRequest
from reame.jobs.report import lines_of
from tests.fakes import last_user_message, replying
from tests.jobs.test_records import answer, answers, record

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
ITEMS = {"type": "array", "items": record(name=TEXT, amount=NUMBER)}
BILL = record(shop=TEXT, items=ITEMS)
RECEIPT = "Corner Cafe\nTea      2.00\nScone    3.50\nTotal    5.50"
BOUGHT = [{"name": "Tea", "amount": 2.0}, {"name": "Scone", "amount": 3.5}]
PROSE = "At the Corner Cafe I had tea for 2.00 and a scone for 3.50, so I paid 5.50 in all."


@pytest.fixture
def prompts():
    return []


@pytest.fixture
def service(open_fake, prompts):
    def reply(prompt):
        prompts.append(prompt)
        return json.dumps({"items": BOUGHT} if "amount" in prompt else {"shop": "Corner Cafe"})

    return open_fake(replying(reply))


def test_the_table_is_read_and_the_rest_is_asked_as_without_it(service, prompts):
    found = answer(service, RECEIPT, schema=BILL)
    assert found.value == {"shop": "Corner Cafe", "items": BOUGHT}
    assert (found.answered_by, found.adds_up) == ("both", {"items": True})
    with_list = set(prompts)
    prompts.clear()
    alone = answer(service, RECEIPT, schema=record(shop=TEXT), cache_prompt=False)
    assert set(prompts) == with_list
    assert alone.field_confidence["shop"] == pytest.approx(found.field_confidence["shop"])


def test_a_sum_that_fails_shows_and_lowers_the_confidence(service):
    job, (right, wrong) = answers(service, [RECEIPT, RECEIPT.replace("5.50", "9.50")], schema=BILL)
    assert [each.details(job.spec)["items_adds_up"] for each in (right, wrong)] == [True, False]
    assert wrong.confidence < 0.6 * right.confidence


def test_the_model_answers_prose_and_its_sum_is_checked(service):
    found = answer(service, PROSE, schema=BILL, sources=True)
    assert (found.value["items"], found.answered_by, found.adds_up) == (BOUGHT, "model", {"items": True})
    assert PROSE[found.sources["items"][1]["amount"]["start"] :].startswith("3.50")


def test_items_that_the_model_made_up_are_left_out(service):
    schema = record(items=ITEMS)
    some, worked_out = "I had only tea, for 2.00.", "I had two halves of a scone at 1.75 each, and tea for 2.00."
    assert answer(service, some, schema=schema).value == {"items": BOUGHT[:1]}
    assert answer(service, worked_out, schema=schema).value == {"items": BOUGHT}
    found = answer(service, "Thanks for the tea.", schema=schema)
    assert (found.value, found.error, found.adds_up) == ({"items": []}, None, {"items": None})
    examples = [{"text": f"{RECEIPT}\n{end}", "items": BOUGHT} for end in ("Thanks", "Bye")]
    found = answer(service, "Thanks for the tea.", schema=schema, examples=examples, sources=True)
    assert (found.value, found.error) == ({"items": None}, "Required, but missing from the text: items.")


def test_a_list_that_fails_keeps_the_other_fields(service):
    found = answer(service, PROSE, schema=BILL, max_tokens=60)
    assert found.value == {"shop": "Corner Cafe", "items": []}
    assert found.error.startswith("The list 'items' is missing. The answer was cut off")
    assert found.confidence == 0 < found.field_confidence["shop"]
    with pytest.raises(InvalidRequest, match="cut off"):
        answer(service, PROSE, schema=record(items=ITEMS), max_tokens=60)


def test_each_cell_has_a_source(service):
    text = "Tea      2.00\n\fTea      2.00\nTotal    4.00"
    example = {"text": text, "items": BOUGHT[:1] * 2}
    for examples in [], [example]:
        sources = answer(service, text, schema=record(items=ITEMS), sources=True, examples=examples).sources["items"]
        assert [[tuple(cell.values()) for cell in item.values()] for item in sources] == [
            [(0, 3, 1), (9, 13, 1)],
            [(15, 18, 2), (24, 28, 2)],
        ]


def test_nested_lists_and_definitions(open_fake):
    line = record(name=TEXT, cost=record(amount=NUMBER))
    bill = record(shop=TEXT, lines={"type": "array", "items": {"$ref": "#/$defs/Line"}})
    schema = record(bill={"$ref": "#/$defs/Bill"}) | {"$defs": {"Bill": bill, "Line": line}}
    found = answer(open_fake(replying('{"bill.shop": "Corner Cafe"}')), RECEIPT, schema=schema, sources=True)
    assert found.value["bill"]["lines"][1] == {"name": "Scone", "cost": {"amount": 3.5}}
    assert found.adds_up == {"bill.lines": True}
    assert found.sources["bill"]["lines"][1]["cost"]["amount"]["start"] == RECEIPT.index("3.50")


def test_a_schema_that_is_just_the_list_needs_no_model(service, prompts):
    assert answer(service, RECEIPT, schema=ITEMS).value == BOUGHT
    assert answer(service, PROSE, schema=ITEMS, answer_with="extractor").value == []
    assert not prompts


def test_the_schema_bounds_the_list(service):
    found = answer(service, RECEIPT, schema=record(items=ITEMS | {"maxItems": 1}))
    assert (found.value, found.adds_up) == ({"items": BOUGHT[:1]}, {"items": False})


def test_the_model_can_be_chosen(service):
    assert answer(service, RECEIPT, schema=BILL, answer_with="model").answered_by == "model"


@pytest.mark.parametrize("model_is_right", [True, False])
def test_the_better_by_f1_answers(open_fake, model_is_right):
    """The examples spell out what the receipts abbreviate, which no table can give."""

    def bought(text):
        return {"items": [{"name": "Earl Grey tea", "amount": float(text.split()[-1])}]}

    def reply(prompt):
        return json.dumps(bought(last_user_message(prompt)) if model_is_right else {"items": BOUGHT})

    texts = [f"EGT    {count}.00\nTotal  {count}.00" for count in range(1, 12)]
    examples = [{"text": text, **bought(text)} for text in texts[1:]]
    job, [found] = answers(open_fake(replying(reply)), texts[:1], schema=record(items=ITEMS), examples=examples)
    assert found.answered_by == ("model" if model_is_right else "extractor")
    assert f"so the {found.answered_by} answers those" in lines_of(job.report)[-1]
