"""Stored answers: when one is replayed, and when it must not be."""

import dataclasses
from contextlib import closing

import pytest

from reame.cache.answers import AnswerStore
from reame.cache.folder import CacheFolder
from reame.cache.worker import Worker
from reame.engine.request import Request
from reame.errors import BackendError, Cancelled
from reame.sampling.grammar import Grammar
from reame.sampling.sampler import Sampling
from reame.text import formats
from reame.text.reply import ReplyFormat
from tests.cache.support import disk_usage, engine_on, server_on, sql, text
from tests.fakes import FakeBackend
from tests.harness import drain, run_all

ON = "cache.answers=true"


def replayed(reply):
    return reply.json["reame"]["stored_answer"]


@pytest.mark.parametrize(
    "fields",
    [{}, {"temperature": 1, "seed": 0, "n": 2}, {"logprobs": True, "top_logprobs": 2}, {"best_of": 3, "seed": 1}],
)
def test_a_deterministic_request_is_replayed_with_no_model_step(tmp_path, fields):
    with server_on(tmp_path) as client:
        first = client.chat(max_tokens=12, **fields)
        assert [replayed(first), replayed(client.chat(max_tokens=12, **fields))] == [False, True]
    backend = FakeBackend()
    with server_on(tmp_path, backend=backend) as client:
        whole, events = client.chat(max_tokens=12, **fields), client.chat(max_tokens=12, stream=True, **fields).events
    assert not backend.batches
    assert whole.json["choices"] == first.json["choices"]
    assert whole.json["reame"] == events[-1]["reame"] == {**first.json["reame"], "stored_answer": True}
    for choice in first.json["choices"]:
        deltas = [each["delta"] for event in events for each in event["choices"] if each["index"] == choice["index"]]
        assert "".join(delta.get("content") or "" for delta in deltas) == choice["message"]["content"]


@pytest.mark.parametrize(
    ("fields", "settings"),
    [({"temperature": 0.5}, []), ({"best_of": 3}, []), ({"cache_prompt": False}, []), ({}, ["cache.answers=false"])],
)
def test_what_is_sampled_without_a_seed_or_opts_out_is_never_replayed(tmp_path, fields, settings):
    with server_on(tmp_path, *settings) as client:
        assert not any(replayed(client.chat(max_tokens=4, **fields)) for _ in range(3))


def test_the_key_covers_every_field_that_can_change_an_answer():
    changes = {
        "prompt": [2],
        "max_tokens": 5,
        "n": 2,
        "vote": True,
        "vote_on": "a",
        "min_consensus": 2,
        "stop": ("a",),
        "logprobs": 0,
        "confidence": True,
        "rivals": True,
        "scope": "other",
        "prompt_logprobs": 0,
        "ignore_eos": True,
        "min_tokens": 1,
        "max_reasoning_tokens": 1,
        "grammar": Grammar("start: /a/", None, None),
    }
    sampling = dict.fromkeys((field.name for field in dataclasses.fields(Sampling)), 3) | {"logit_bias": ((1, 1.0),)}
    form = {"thinking": "open", "tools": {"f": {}}, "single_call": True, "json_answer": True, "begun": "a"}
    form |= {"reasoning": formats.HARMONY, "calls": formats.LLAMA}
    without_effect = {"prediction", "stream", "use_cache", "stores_last_message", "kind", "owner", "abandoned"}
    without_effect |= {"account"}
    without_effect |= {"account", "private_scope", "followed"}
    # A new field fails here until someone has decided where it belongs.
    assert {field.name for field in dataclasses.fields(Request)} == {*changes, "sampling", "form", *without_effect}
    assert {field.name for field in dataclasses.fields(ReplyFormat)} == set(form)

    base = Request([1], max_tokens=4)
    variants = [base, *(dataclasses.replace(base, **{name: value}) for name, value in changes.items())]
    variants += [dataclasses.replace(base, sampling=Sampling(**{name: value})) for name, value in sampling.items()]
    variants += [dataclasses.replace(base, form=ReplyFormat(**{name: value})) for name, value in form.items()]
    assert len({repr(variant.answer_facts()) for variant in variants}) == len(variants)


def test_requests_that_differ_only_in_their_schema_or_model_do_not_share_an_answer(tmp_path):
    with server_on(tmp_path, "model.schema_in_prompt=false") as client:
        for value in ("a", "b"):
            reply = client.chat(response_format={"type": "json_schema", "json_schema": {"schema": {"const": value}}})
            assert reply.json["choices"][0]["message"]["content"] == f'"{value}"'
    for model, expected in ((b"one", False), (b"two", False), (b"one", True)):
        with engine_on(tmp_path, ON, model=model) as engine:
            assert run_all(engine, Request(text(1, 9), max_tokens=4))[0].replayed == expected


@pytest.mark.parametrize("ending", [Cancelled, BackendError])
def test_an_answer_that_was_cut_off_is_never_stored(tmp_path, ending):
    backend, request = FakeBackend(), Request(text(1, 20), max_tokens=200)

    def fail(batch):
        backend.before_run = lambda batch: None
        raise BackendError("injected")

    with engine_on(tmp_path, ON, backend=backend) as engine:
        job = engine.submit(request)
        while not job.completion_tokens:
            engine.scheduler.step()
        if ending is Cancelled:
            job.cancel()
        else:
            backend.before_run = fail
        drain(engine)
        with pytest.raises(ending):
            job.result()
        [outcome] = run_all(engine, request)
    assert (outcome.replayed, outcome.answer.completion_tokens) == (False, 200)


def test_a_damaged_answer_is_computed_and_stored_again(tmp_path):
    with server_on(tmp_path) as client:
        first = client.chat(max_tokens=9).json["choices"]
    sql(tmp_path / "answers-v2.sqlite", "UPDATE entries SET sealed = substr(sealed, 1, length(sealed) - 1)")
    for expected in (False, True):
        with server_on(tmp_path) as client:
            reply = client.chat(max_tokens=9)
            assert (replayed(reply), reply.json["choices"]) == (expected, first)


def test_answers_keep_to_their_budget_and_the_least_recently_used_goes(tmp_path):
    folder = CacheFolder(tmp_path, 8 << 20)
    worker = Worker(folder)
    with closing(AnswerStore(folder, worker, b"model")) as store:
        for number in range(200):
            store.put(store.name(number), bytes(5000))
            worker.flush()
            assert store.get(store.name(0))
        assert [store.get(store.name(number)) is not None for number in (1, 199)] == [False, True]
        worker.close(60)
    assert disk_usage(tmp_path) <= folder.budget("answers")


def test_a_release_that_answers_differently_replays_nothing(tmp_path, monkeypatch):
    with server_on(tmp_path) as client:
        assert [replayed(client.chat(max_tokens=4)) for _ in range(2)] == [False, True]
        monkeypatch.setattr("reame.engine.request.BEHAVIOUR_VERSION", "later")
        assert not replayed(client.chat(max_tokens=4))
