"""When the extractor gives no value, or no confidence."""

import random
import subprocess
import sys

import pytest

from reame.learning.extraction import train
from reame.schema.field import Field
from tests.fake_embedder import FakeEmbedder

FIELDS = [
    Field("shop", "text", nullable=False),
    Field("code", "text", nullable=False),
    Field("sold", "date", nullable=False),
    Field("total", "number", nullable=False),
]
EMBEDDER = FakeEmbedder()
BESIDE = "Sold on: {sold}\nReturn by: {back}"
BELOW = "Return by\tSold on\n{back}\t{sold}"


def name(rng):
    return "".join(rng.choice(letters) for letters in ("BDKLMT", "aeiou", "lmnrs", "dgkt", "aeiou"))


def receipt(seed, dates=BESIDE, **written):
    rng = random.Random(seed)
    net, month, day = rng.randint(1000, 9000) / 100, rng.randint(1, 11), rng.randint(13, 28)
    record = {"shop": f"{name(rng)} {name(rng)} Ltd", "code": f"R{rng.randint(1000, 9999)}"}
    record |= {"sold": f"2024-{month:02}-{day}", "total": round(net + 5, 2)}
    layout = f"{{shop}}\nMill Lane\nReceipt no: {{code}}\n{dates}\nGoods\t{net:.2f}\nPostage\t5.00\nTo pay\t{{total}}"
    usual = {"sold": f"{day}/{month}/2024", "back": f"{day}/{month + 1}/2024", "total": f"{net + 5:.2f}"}
    return layout.format(**record | usual | written), record


def extractor_of(examples, fields=FIELDS):
    return train(fields, *zip(*examples, strict=True), EMBEDDER).extractor


@pytest.fixture(scope="module")
def extractor():
    return extractor_of([receipt(seed, [BESIDE, BELOW][seed % 2]) for seed in range(20)])


def read(extractor, text):
    return extractor.predict([text], EMBEDDER)[0]


@pytest.mark.parametrize(
    ("field", "dates", "written"),
    [
        ("sold", BESIDE, "11/04/1446"),
        ("sold", BELOW, "the day before"),
        ("sold", BESIDE, ""),
        ("total", BESIDE, "see overleaf"),
        ("total", BESIDE, "6#.50"),
        ("code", BESIDE, "-"),
    ],
)
def test_no_other_value_is_sure_where_what_follows_the_caption_cannot_be_read(extractor, field, dates, written):
    cells = read(extractor, receipt(50, dates, **{field: written})[0])
    assert cells.pop(field).confidence < 0.5
    assert all(cell.confidence > 0.5 for cell in cells.values())


def test_a_few_words_may_stand_between_a_caption_and_its_value(extractor):
    cell = read(extractor, receipt(50, sold="Monday, 14 October 2024")[0])["sold"]
    assert cell.value == "2024-10-14" and cell.confidence > 0.5


def test_a_text_about_something_else_has_no_values(extractor):
    cells = read(extractor, "Lovely to meet you, shall we walk to the lake at 4?")
    assert [cell.value for cell in cells.values()] == [None] * 4


@pytest.mark.parametrize(("field", "caption"), [("code", "Receipt no"), ("sold", "Sold on")])
def test_a_value_whose_line_is_gone_is_absent(extractor, field, caption):
    text, record = receipt(50)
    cells = read(extractor, "\n".join(line for line in text.split("\n") if not line.startswith(caption)))
    assert {name: cell.value for name, cell in cells.items()} == record | {field: None}


def test_a_text_in_another_case_than_the_examples_gets_no_confidence():
    def note(seed):
        rng = random.Random(seed)
        people = [name(rng) for _ in range(seed % 3)]
        return f"On day {seed} we {rng.choice(['met', 'saw'])} {' and '.join(people) or 'nobody'} there.", {
            "people": people
        }

    extractor = extractor_of([note(seed) for seed in range(30)], [Field("people", "texts")])
    text, record = note(32)
    usual, lower = (read(extractor, each)["people"] for each in (text, text.lower()))
    assert usual.value == record["people"] and usual.confidence > 0.5
    assert lower.confidence <= 0.3


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_with_too_little_memory_learning_is_refused_and_does_not_hang():
    program = """
import resource
from reame.learning.extraction import train
from reame.schema.field import Field
taken = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + (220 << 20),) * 2)
train([Field("n", "number")], ["Due 5 of 6"], [{"n": 5}], None)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, check=False)
    assert "ReameError: Learning from examples needs" in ended.stderr
