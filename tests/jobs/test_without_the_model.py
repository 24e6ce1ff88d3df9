"""A job that other answerers settle neither loads the language model nor downloads it."""

import csv
import json

import pytest

from reame.cli import main
from reame.errors import ReameError, Unavailable
from reame.jobs.fit import fit
from reame.jobs.parsing import spec_of
from reame.models import install
from reame.service.events import Caller
from tests.fake_embedder import FakeEmbedder
from tests.fakes import FakeBackend, replying
from tests.harness import fake_service, make_config

SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}


def order(number):
    return f"Order {number}\nTotal: {7 * number}.50\nThank you"


def test_a_stored_classifier_answers_without_the_model_that_it_was_tested_against(tmp_path):
    words = {"fruit": "apple pear plum", "tool": "saw drill hammer"}
    examples = [{"text": f"{text} {n}", "label": label} for n in range(30) for label, text in words.items()]
    # With these, the classifier is not so plainly ahead that the model goes untested.
    examples += [{"text": f"apple pear plum {n}", "label": "tool"} for n in range(100, 105)]
    loaded = []
    for _ in range(2):
        backend = FakeBackend(replying(lambda prompt: "fruit"))
        with fake_service(backend, make_config(tmp_path), lazy=True) as service:
            service.embedder = FakeEmbedder()
            job = fit(service, spec_of({"examples": examples}), Caller())
            answer = job.one(["", "hammer drill saw", ""], Caller())
            assert (answer.value, answer.answered_by) == ("tool", "classifier")
            loaded.append(service.runtime.is_loaded)
    assert loaded == [True, False]


def test_a_model_that_cannot_be_loaded_stops_the_job_and_fails_no_row(tmp_path):
    def damaged():
        raise ReameError("The file is damaged.")

    with fake_service(FakeBackend(), make_config(tmp_path), lazy=True) as service:
        service.runtime._loading = damaged
        job = fit(service, spec_of({"prompt": "Say {text}"}), Caller())
        with pytest.raises(Unavailable, match="damaged"):
            list(job.run([["Say ", "one", ""], ["Say ", "two", ""]], Caller()))


def test_a_batch_that_the_extractor_answers_downloads_nothing_and_resumes_after_a_download(
    minilm_path, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("reame.models.store.models_directory", lambda: tmp_path)
    monkeypatch.setattr(install, "install", lambda *_: pytest.fail("the model was downloaded"))
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    for name, numbers in {"examples.csv": range(1, 25), "in.csv": (40, 50)}.items():
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([("text", "total"), *((order(n), 7 * n + 0.5) for n in numbers)])
    command = ["batch", "smollm2-360m", "in.csv", "-o", "out.jsonl", "--schema", "schema.json", "--prompt", "{text}"]
    command += ["--examples", "examples.csv", "--cache-dir", "cache", "--set", f"embeddings.model={minilm_path}"]
    assert main([*command, "--limit", "1"]) == 0
    (tmp_path / "smollm2-360m.gguf").write_bytes(b"GGUF, and nothing that could be loaded")
    assert main(command) == 0
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [row["answered_by"] for row in rows] == ["extractor", "extractor"]
