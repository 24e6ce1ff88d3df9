import json

import pytest

import reame
from reame.errors import OptionError
from reame.jobs.fit import fit
from reame.jobs.parsing import spec_of
from reame.service.events import Caller
from tests.fake_reader import FakeReader
from tests.fakes import replying

TEXT = "Book Marcello in Leeds for tonight"


def schema(**types):
    descriptions = {"place": "The restaurant", "city": "The city", "note": "A summary"}
    properties = {name: {"type": kind, "description": descriptions[name]} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types), "additionalProperties": False}


BOOKING = schema(place=["string", "null"], city=["string", "null"])


def answer(open_fake, written, found, text=TEXT, model_bytes=0, **options):
    service = open_fake(replying("".join(f"{name}: {value}\n" for name, value in written.items())))
    service.reader, service.runtime.model_bytes = FakeReader(found), model_bytes
    job = fit(service, spec_of({"schema": BOOKING, **options}), Caller())
    return job.one(job.row_of(text, "", ""), Caller())


def test_the_reader_finds_what_the_model_missed_and_agreement_is_surer(open_fake):
    found = {"restaurant": {"Marc": 0}, "city": {"Leeds": 0}}
    result = answer(open_fake, {"place": "null", "city": "Leeds"}, found, sources=True, prompt="Request: {text}")
    assert (result.value, result.answered_by) == ({"place": "Marcello", "city": "Leeds"}, "both")
    assert json.loads(result.text) == result.value
    assert result.field_confidence["place"] < result.field_confidence["city"]
    assert TEXT[result.sources["place"]["start"] : result.sources["place"]["end"]] == "Marcello"


def test_words_go_only_to_the_field_that_is_surest_of_them(open_fake):
    result = answer(
        open_fake, {"place": "Leeds", "city": "Leeds"}, {"restaurant": {"Leeds": -15}, "city": {"Leeds": 5}}
    )
    assert result.value == {"place": None, "city": "Leeds"}


def test_a_faint_span_does_not_fill_a_record_that_the_model_left_empty(open_fake):
    result = answer(open_fake, {"place": "null", "city": "null"}, {"restaurant": {"Book": -19}})
    assert result.value == {"place": None, "city": None}


@pytest.mark.parametrize(
    "options",
    [
        {"answer_with": "model"},
        {"text": TEXT + " and so on" * 50},
        {"model_bytes": 2 * 10**9},
        {"schema": schema(note="string")},
    ],
)
def test_it_stays_out_where_it_does_not_help(open_fake, options):
    written = {"note": "A table"} if "schema" in options else {"place": "null", "city": "null"}
    result = answer(open_fake, written, {"": {"Leeds": 9}}, **options)
    assert result.answered_by == "model" and "Leeds" not in result.text


def test_alone_it_needs_no_model(open_fake):
    result = answer(open_fake, {}, {"city": {"Leeds": 0}}, answer_with="reader")
    assert (result.value, result.answered_by, result.tokens.prompt) == ({"place": None, "city": "Leeds"}, "reader", 0)


def test_alone_it_is_unsure_of_a_text_that_is_not_english(open_fake, monkeypatch):
    monkeypatch.setattr(FakeReader, "suits", lambda self, texts: False)
    result = answer(open_fake, {}, {"city": {"Leeds": 9}}, answer_with="reader")
    assert result.value["city"] == "Leeds" and result.field_confidence["city"] <= 0.3


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"schema": {"type": "object", "properties": {"city": {"type": "string"}}}}, "has a description"),
        ({"schema": BOOKING, "passages": 2}, "does not go with `passages`"),
        ({"labels": ["a", "b"]}, "model, names or classifier"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(options, said):
    with pytest.raises(OptionError, match=said):
        fit(None, spec_of({"answer_with": "reader", **options}), Caller())


def test_the_real_reader_fills_a_record(model_path, reader_path, tmp_path):
    with reame.load(model_path, cache_dir=tmp_path, settings={"model.threads": 1}) as model:
        [result] = model.job(schema=BOOKING, answer_with="reader").run("We ate at the restaurant Marcello in Leeds.")
    assert result.value == {"place": "Marcello", "city": "Leeds"}
