from contextlib import closing
from types import SimpleNamespace

import pytest

from reame.config import Config
from reame.errors import Cancelled
from reame.service.reader import Reader
from tests.fake_embedder import run_at_once

BOILER = "Error E4 means low water pressure. The boiler weighs 31 kg."


@pytest.fixture(scope="module")
def reader(reader_path):
    config = Config()
    config.model.threads = 1
    with closing(Reader(SimpleNamespace(run_between_steps=run_at_once), config)) as opened:
        yield opened


def best(reader, question, text):
    [[span, *_]] = reader.read([(question, text)])
    return text[span.start : span.end], span.margin


def test_it_points_at_an_answer_and_knows_when_there_is_none(reader):
    answer, margin = best(reader, "How much does the boiler weigh?", BOILER)
    assert answer == "31 kg"
    assert margin > 5
    assert best(reader, "Who wrote the manual?", BOILER)[1] < -5


def test_a_span_is_placed_in_characters_whatever_stands_before_it(reader):
    text = "  日本 🙂 </s> \ud800\x00\n\n\tThe café is run by   Zoë\n   Müller, since 2019."
    assert best(reader, "Who runs the café?", text)[0] == "Zoë\n   Müller"


def test_a_long_text_is_read_to_its_end(reader):
    text = "The sky was grey and nothing happened. " * 55 + BOILER
    assert best(reader, "How much does the boiler weigh?", text)[0] == "31 kg"


def test_an_empty_text_has_no_spans_and_a_caller_can_leave(reader):
    assert reader.read([("Who?", " \n")]) == [[]]
    with pytest.raises(Cancelled):
        reader.read([("Who?", BOILER)], abandoned=lambda: True)


def test_only_english_suits_it(reader):
    assert reader.suits([BOILER, "TOTAL AMOUNT 12.50"])
    assert not reader.suits(["Der Fehler E4 bedeutet, dass der Wasserdruck zu niedrig ist."])
    assert not reader.suits(["L'erreur E4 signifie que la pression de l'eau est trop basse."])
