"""A record job gives no value out of nothing, and settles the order of a date by its other texts."""

import datetime
import json

import pytest

from reame.learning.field_routing import ALL_CELLS, HeldOut, thresholds
from reame.schema.field import Field
from reame.schema.same import agreement
from tests.jobs.test_records import DATE, NUMBER, answer, record, saying
from tests.learning.test_extraction_doubts import receipt

WORDS = {"type": "string"}
NOTE = "Lovely to meet you, shall we walk to the lake?"
FORMS = pytest.mark.parametrize("bound", [{}, {"maxLength": 80}], ids=["lines", "json"])


@FORMS
def test_a_date_or_an_amount_that_is_not_in_the_text_is_missing_and_the_rest_is_composed(open_fake, bound):
    said = {"gist": "A walk", "sold": "2024-01-05", "total": 12.5, "stars": 4, "due": "2024-02-05"}
    schema = record(
        gist=WORDS | bound,
        sold=DATE,
        total=NUMBER | {"minimum": 0} if bound else NUMBER,
        stars={"type": "integer", "minimum": 1, "maximum": 5} if bound else {"enum": [3, 4]},
        due=DATE | {"type": ["string", "null"]},
    )
    found = answer(open_fake(saying(**said)), NOTE, schema=schema)
    assert found.value == json.loads(found.text) == said | {"sold": None, "total": None, "due": None}
    assert (found.error, found.confidence) == ("Required, but missing from the text: sold, total.", 0)


def test_a_sum_is_composed(open_fake):
    found = answer(open_fake(saying(total=12)), "5 for tea and 7 for cake", schema=record(total=NUMBER))
    assert (found.value, found.error) == ({"total": 12}, None)


@FORMS
def test_a_required_quote_that_is_not_there_is_named(open_fake, bound):
    schema = record(code=WORDS | bound, place=WORDS)
    found = answer(open_fake(saying(code=None, place="lake")), NOTE, schema=schema, quote="code,place")
    assert found.value == {"code": None, "place": "lake"} and found.error.endswith(": code.")


@pytest.mark.parametrize(("answers", "value"), [(["R1", "R2"], None), (["first", "second"], "R9")])
def test_a_few_examples_show_whether_a_field_is_copied(open_fake, answers, value):
    examples = [{"text": f"Receipt R{n}", "value": {"code": each}} for n, each in enumerate(answers, 1)]
    found = answer(open_fake(saying(code="R9")), NOTE, schema=record(code=WORDS), examples=examples)
    assert (found.value, found.error is None) == ({"code": value}, value is not None)


@pytest.mark.parametrize("answer_with", [None, "extractor"])
def test_with_an_extractor_a_text_about_something_else_has_every_field_missing(open_fake, answer_with):
    examples = [{"text": text, "value": value} for text, value in map(receipt, range(12))]
    schema = record(shop=WORDS, code=WORDS, sold=DATE, total=NUMBER)
    service = open_fake(saying(shop="Lovely", code="lake", sold="2024-01-05", total=1))
    found = answer(service, NOTE, schema=schema, examples=examples, answer_with=answer_with)
    assert found.value == dict.fromkeys(schema["properties"]) and found.error.endswith("shop, code, sold, total.")


@pytest.mark.parametrize(
    ("bound", "said"), [({}, "05/02/24"), ({"maxLength": 80}, "2024-02-05")], ids=["lines", "json"]
)
def test_the_examples_settle_the_order_of_a_date(open_fake, bound, said):
    examples = [{"text": "Sold 01/06/24", "value": {"sold": "2024-01-06"}}]
    found = answer(open_fake(saying(sold=said)), "Sold 05/02/24", schema=record(sold=DATE | bound), examples=examples)
    assert found.value == json.loads(found.text) == {"sold": datetime.date(2024, 5, 2).isoformat()}


def test_lists_are_compared_by_their_items():
    """The model gets every third list wholly right and the others wrong. The extractor misses one item of each."""
    field, truth = Field("people", "texts"), ["Ada", "Bo", "Cy"]
    held_out = [HeldOut(row / 30, agreement(field, ["ada", "Bo"], truth)) for row in range(30)]
    assert held_out[0].right == 0.8

    def ask(rows):
        return {row: {"people": agreement(field, [] if row % 3 else truth, truth)} for row in rows}

    assert thresholds({"people": held_out}, range(30), ask) == {"people": ALL_CELLS}


def test_the_model_is_not_sure_of_another_date_where_the_captioned_one_cannot_be_read(open_fake):
    examples = [{"text": text, "value": {"sold": value["sold"]}} for text, value in map(receipt, range(3))]
    service, options = open_fake(saying(sold="14/11/2024")), {"schema": record(sold=DATE), "examples": examples}
    plain, smudged = (
        answer(service, receipt(50, sold=sold, back=back)[0], **options)
        for sold, back in [("14/11/2024", "14/12/2024"), ("smudged", "14/11/2024")]
    )
    assert plain.value == smudged.value == {"sold": "2024-11-14"}
    assert smudged.confidence < 0.5 < plain.confidence
