import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reame.errors import Cancelled
from reame.learning.codec import dump, load
from reame.learning.extraction import Trained, page, train
from reame.schema.field import Field
from reame.schema.same import same
from tests.fake_embedder import FakeEmbedder

FIELDS = [
    Field("supplier", "text"),
    Field("goods", "texts"),
    Field("due", "date"),
    Field("total", "number"),
    Field("paid", "choice", (True, False), nullable=False),
    Field("order", "text"),
]
EMBEDDER = FakeEmbedder()


def invoice(seed):
    """Its dates are month first, which none of them gives away."""
    rng = random.Random(seed)

    def name():
        return "".join(rng.choices("bdgklmnprst", k=3)).title() + "".join(rng.choices("aeiou", k=3))

    supplier, goods = f"{name()} {name()}", [name() for _ in range(rng.randint(1, 3))]
    prices, (month, day) = [rng.randint(100, 9000) / 100 for _ in goods], rng.sample(range(1, 13), 2)
    total, paid, order = (
        round(sum(prices) + 5, 2),
        rng.random() < 0.5,
        rng.choice([None, f"PO-{rng.randint(100, 999)}"]),
    )
    lines = [
        f"From {supplier.upper()}, Ltd.",
        f"Sent {rng.randint(1, 12)}/{rng.randint(1, 12)}/2024 to {name()} {name()}",
        *([f"Your order {order}"] if order else []),
        *(f"Item {item} {price:.2f}".replace(".", ",") for item, price in zip(goods, prices, strict=True)),
        f"Postage 5,00\nTotal {total:.2f}".replace(".", ","),
        f"Due {month}/{day}/2025",
        "Settled with thanks" if paid else "Kindly transfer the sum",
    ]
    record = {"supplier": f"{supplier} Ltd.", "goods": goods, "due": f"2025-{month:02}-{day:02}", "total": total}
    return "\n".join(lines), record | {"paid": paid, "order": order}


def trained_on(examples, fields=FIELDS):
    return train(fields, [text for text, _ in examples], [record for _, record in examples], EMBEDDER)


def values(cells):
    return {name: cell.value for name, cell in cells.items()}


@pytest.fixture(scope="module")
def trained():
    return trained_on([invoice(seed) for seed in range(24)])


def test_every_kind_of_field_is_learnt(trained):
    texts, records = zip(*map(invoice, range(100, 120)), strict=True)
    for cells, record in zip(trained.extractor.predict(texts, EMBEDDER), records, strict=True):
        assert [field.name for field in FIELDS if not same(field, cells[field.name].value, record[field.name])] == []
        assert all(0.6 < cell.confidence < 0.97 for cell in cells.values())
    assert set(trained.found.values()) == {1}
    assert [cell.value for cell in trained.held_out["total"]] == [invoice(seed)[1]["total"] for seed in range(24)]


def test_a_value_is_placed_in_a_text_of_several_pages(trained, monkeypatch):
    monkeypatch.setattr(page, "PAGE_CHARACTERS", 1000)
    text, record = invoice(100)
    text = "\n" * 5000 + text
    [cells] = trained.extractor.predict([text], EMBEDDER)
    [(start, end)] = cells["total"].spans
    assert text[start:end] == f"{record['total']:.2f}".replace(".", ",")


@pytest.mark.parametrize("text", ["", " \n", "?!", "\ud800", "Will it rain in Oslo on 3/4/2025? 12,50", "東京 " * 3000])
def test_a_text_unlike_the_examples_gets_no_confidence(trained, text):
    [cells] = trained.extractor.predict([text], EMBEDDER)
    assert max(cell.confidence for cell in cells.values()) < 0.3
    assert cells["paid"].value in (True, False)


def test_threads_and_a_stored_copy_give_the_same_answers(trained):
    texts, copy = [invoice(seed)[0] for seed in range(100, 108)], load(dump(trained), Trained)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda text: copy.extractor.predict([text], EMBEDDER)[0], texts))
    assert answers == trained.extractor.predict(texts, EMBEDDER)
    assert (copy.held_out, copy.found) == (trained.held_out, trained.found)


def test_damaged_bytes_are_refused(trained):
    data = dump(trained)
    for damaged in b"", data[:-1], data[:30], data[:-9] + bytes(9), dump(["another", "thing"]):
        with pytest.raises(ValueError, match="cannot be read"):
            load(damaged, Trained)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_few_examples_give_a_modest_confidence(count):
    [cells] = trained_on([invoice(seed) for seed in range(count)]).extractor.predict([invoice(100)[0]], EMBEDDER)
    assert cells["total"].value == invoice(100)[1]["total"]
    assert max(cell.confidence for cell in cells.values()) <= 0.8


@pytest.mark.parametrize("kind", ["text", "texts", "date", "number"])
def test_fields_that_are_always_empty_or_never_found(kind):
    absent = {"text": "a summary {}", "texts": "topic {}", "date": "1999-01-1{}", "number": "1234567{}"}[kind]
    fields = [Field("empty", kind), Field("absent", kind, nullable=False)]
    examples = [(invoice(seed)[0] * (seed > 0), {"absent": absent.format(seed)}) for seed in range(6)]
    result = trained_on(examples, fields)
    [cells] = result.extractor.predict([invoice(100)[0]], EMBEDDER)
    assert result.found == {"empty": 1, "absent": 0}
    assert not any(values(cells).values())
    assert cells["absent"].confidence < 0.3 < 0.7 < cells["empty"].confidence


def test_near_copies_do_not_make_chance_look_learnable():
    rng = random.Random(0)
    labelled = [(invoice(seed)[0], {"coin": rng.choice("ab")}) for seed in range(40)]
    examples = [(text + ending, record) for text, record in labelled for ending in ("", " x", "!")]
    cells = trained_on(examples, [Field("coin", "choice", ("a", "b"))]).held_out["coin"]
    assert np.mean([cell.value == record["coin"] for cell, (_, record) in zip(cells, examples, strict=True)]) < 0.7
    assert np.mean([cell.confidence for cell in cells]) < 0.7


def test_a_value_is_written_as_the_examples_write_it():
    spelt = {"2": "two (2)", "3": "three", "5": "five (5)", "7": "seven", "4": "four (4)"}
    examples = [(f"{invoice(n)[0]}\nKept for {spelt[n]} years only", {"term": f"{n} years"}) for n in "2357"]
    extractor = trained_on(examples, [Field("term", "text")]).extractor
    [cells] = extractor.predict([f"{invoice(9)[0]}\nKept for nine years only"], EMBEDDER)
    assert cells["term"].value == "9 years"


@pytest.mark.parametrize(
    ("kind", "a", "b", "equal"),
    [
        ("text", "Acme  Ltd", "acme ltd\n", True),
        ("text", "007", "7", False),
        ("text", " ", None, True),
        ("number", 8, "8.00", True),
        ("number", 0, None, False),
        ("texts", ["a", "B"], ["b", "A", "a"], True),
        ("texts", [], None, True),
        ("choice", False, None, False),
        ("choice", True, 1, False),
    ],
)
def test_same(kind, a, b, equal):
    assert same(Field("any", kind), a, b) is equal


def test_a_date_an_amount_or_a_rating_may_be_called_a_string():
    def example(seed):
        text, record = invoice(seed)
        return text, {
            "due": record["due"],
            "total": f"{record['total']:.2f}",
            "risk": "low" if record["paid"] else "high",
        }

    fields = [Field(name, "text") for name in ("due", "total", "risk")]
    text, record = example(100)
    extractor = trained_on([example(seed) for seed in range(12)], fields).extractor
    assert values(extractor.predict([text], EMBEDDER)[0]) == record


def test_choices_that_differ_only_in_a_mark_are_told_apart():
    groups = ("A+", "A-", "B+", "B-")
    rows = [(f"{invoice(seed)[0]}\nGroup {groups[seed % 4]}", {"group": groups[seed % 4]}) for seed in range(32)]
    extractor = trained_on(rows[:20], [Field("group", "choice", groups)]).extractor
    texts, records = zip(*rows[20:], strict=True)
    assert tuple(map(values, extractor.predict(texts, EMBEDDER))) == records


def test_a_list_may_be_far_longer_than_any_example(trained):
    text, record = invoice(100)
    more = [item for seed in range(200, 230) for item in invoice(seed)[1]["goods"]]
    text = text.replace("Postage", "".join(f"Item {item} 1,50\n" for item in more) + "Postage")
    assert trained.extractor.predict([text], EMBEDDER)[0]["goods"].value == record["goods"] + more


def test_a_field_that_no_example_lacks_is_not_surely_missing(trained):
    text = "\n".join(line for line in invoice(100)[0].splitlines() if "/20" not in line)
    value, confidence, *_ = trained.extractor.predict([text + "\nDue next Friday"], EMBEDDER)[0]["due"]
    assert value is None
    assert confidence <= 0.5


def test_training_stops_when_its_caller_has_gone():
    with pytest.raises(Cancelled):
        train(FIELDS, [invoice(0)[0]], [invoice(0)[1]], EMBEDDER, abandoned=lambda: True)
