"""The Python API."""

import _thread
import csv
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pydantic
import pytest

import reame
from reame import api
from reame.cli import main
from tests.batch.fake_command import echo, opener
from tests.harness import wait_until


class Person(pydantic.BaseModel):
    name: str
    age: int


@pytest.fixture
def load(monkeypatch):
    def loaded(answer=echo):
        monkeypatch.setattr(api, "open_service", opener(answer))
        return reame.load("fake", settings={"cache.max_size_mb": 0})

    return loaded


SURE = pytest.approx(1, abs=0.001)


def test_any_iterable_gives_a_list_in_its_order(load):
    texts = [f"{['dog', 'cat'][number % 2]} {number}" for number in range(40)]
    with load() as model:
        assert (model.ask("hello"), model.ask(iter(texts))) == ("hello", texts)
        column = pd.Series(texts, index=range(40, 0, -1))
        assert [each.label for each in model.classify(column, labels=["cat", "dog"])] == [text[:3] for text in texts]
        assert model.classify([], labels="cat,dog") == []
        assert len(model.classify([""], labels="cat,dog", max_tokens=-1)) == 1
        assert "no text" in model.job(labels="cat,dog").run([""], errors="keep")[0].error
        assert (model.embed(texts).shape, model.embed([]).shape) == ((40, 96), (0, 96))
    with pytest.raises(reame.ReameError, match="closed"):
        model.ask("hello")


def test_examples_in_every_usual_shape(load, tmp_path):
    frame = pd.DataFrame({"text": ["purr", "woof"], "label": ["cat", "dog"]})
    frame.to_csv(tmp_path / "examples.csv", index=False)
    pairs = list(zip(frame.text, frame.label, strict=True))
    with load() as model:
        for examples in frame, pairs, dict(pairs), frame.to_dict("records"), tmp_path / "examples.csv":
            assert model.classify("dog barks", examples=examples) == [reame.Labelled("dog", SURE, "model")]


def test_a_value_that_is_not_in_the_text_is_reported_with_a_schema_or_a_class(load):
    with load(lambda prompt: '{"name": "Ada", "age": 36}') as model:
        with pytest.warns(UserWarning, match=r"texts\[0\]: .* missing from the text: age"):
            assert model.extract(["I am Ada"], Person.model_json_schema()) == [{"name": "Ada", "age": None}]
        with pytest.raises(reame.ReameError, match="missing from the text: age"):
            model.extract(["I am Ada"], Person)
        [kept] = model.job(schema=Person).run(["I am Ada"], errors="keep")
    assert kept.value == {"name": "Ada", "age": None} and "age" in kept.error


def test_extract_takes_a_schema_or_a_class(load):
    with load(lambda prompt: '{"name": "Ada", "age": 36}') as model:
        examples = [("Bo, 3", Person(name="Bo", age=3)), {"text": "Cy, 4", "name": "Cy", "age": 4}]
        assert model.extract(["Ada, 36"], Person, examples=examples, quote=["name"]) == [Person(name="Ada", age=36)]
        [found] = model.extract(["Ada, 36"], schema=Person.model_json_schema(), confidence=True)
    assert found == reame.Record({"name": "Ada", "age": 36}, pytest.approx({"name": 1, "age": 1}, abs=0.1))


def test_arguments_may_come_from_numpy_or_from_a_wider_table(load):
    with load(lambda prompt: '{"name": "Ada", "age": 36}') as model:
        examples = [{"text": "Cy, 4", "name": "Cy", "age": 4, "value": 7}]
        assert model.extract("Ada, 36", Person, examples=examples, nearest=np.int64(1)) == [Person(name="Ada", age=36)]
    with load() as model:
        assert model.classify("None", [True, False, None], shortcut=np.float64(0.9))[0].label == "None"


def test_bad_input_is_named(load):
    with load() as model:
        with pytest.raises(reame.InvalidRequest, match=r"texts\[1\] is nan"):
            model.classify(pd.Series(["cat", float("nan")]), labels=["cat", "dog"])
        with pytest.raises(reame.InvalidRequest, match="one column"):
            model.embed(pd.DataFrame({"text": ["a"]}))
        with pytest.raises(reame.InvalidRequest, match=r"texts\[1\]: This model's maximum"):
            model.ask(["a", "b" * 5000])
        with pytest.raises(TypeError, match="temprature"):
            model.ask("a", temprature=1)


@pytest.fixture
def ctrl_c():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_the_rows_and_leaves_the_model_usable(load, ctrl_c):
    interrupted = []

    def answer(prompt):
        if not interrupted:
            interrupted.append(_thread.interrupt_main())
        return echo(prompt)

    with load(answer) as model:
        with pytest.raises(KeyboardInterrupt):
            model.ask(str(number) for number in range(100_000))
        wait_until(lambda: not model._service.engine.scheduler.submissions)
        assert model.ask("again") == "again"


def test_importing_is_instant_and_an_open_model_lets_python_exit(model_path, tmp_path):
    script = (
        "import sys, reame; assert 'numpy' not in sys.modules; "
        "model = reame.load(sys.argv[1], cache_dir=sys.argv[2]); print(model.ask('Say hi.', max_tokens=2))"
    )
    done = subprocess.run([sys.executable, "-c", script, model_path, tmp_path], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"") and done.stdout.strip()


def test_the_real_models_give_one_answer_in_python_and_in_a_batch(model_path, minilm_path, tmp_path):
    texts = ["What a wonderful, happy film. I loved it!", "Terrible. A boring, awful waste of time."]
    examples = [("my card was stolen", "card"), ("I lost my card", "card")]
    examples += [("rain is coming tomorrow", "weather"), ("how warm is it outside", "weather")]
    with reame.load(model_path, cache_dir=tmp_path / "python", settings=["model.context_length=1024"]) as model:
        labelled = model.classify(texts, labels=["positive", "negative"])
        learnt = model.classify(["will it snow", "debit card missing"], examples=examples, answer_with="classifier")
        [person] = model.extract("Our new baker is Marta Quill, who is 41.", Person, quote="name")
    assert [each.label for each in labelled] == ["positive", "negative"]
    assert [(each.label, each.answered_by) for each in learnt] == [("weather", "classifier"), ("card", "classifier")]
    assert person == Person(name="Marta Quill", age=41)

    pd.DataFrame({"text": texts}).to_csv(source := tmp_path / "in.csv", index=False)
    flags = ["--labels", "positive,negative", "--cache-dir", tmp_path / "batch", "--set", "model.context_length=1024"]
    assert main([*map(str, ["batch", model_path, source, "-o", tmp_path / "out.csv", *flags])]) == 0
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["label"], float(row["confidence"])) for row in rows] == [
        (each.label, pytest.approx(each.confidence, abs=0.05)) for each in labelled
    ]


def test_a_forked_child_is_told_to_load_its_own_model(load):
    with load() as model:
        if not (child := os.fork()):
            try:
                model.ask("hello")
            except reame.ReameError as error:
                model.close()
                os._exit(0 if "after the fork" in str(error) else 1)
            os._exit(2)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
        assert model.ask("hello") == "hello"
