"""Warm-ahead through the API, the command line and the config."""

import json
import signal
import subprocess
import sys

import pytest

from reame import cli
from reame.engine.request import Request
from reame.jobs.service import open_service
from reame.protocols import chat_completions
from tests.cache.support import engine_on, server_on, text
from tests.fakes import FakeBackend
from tests.harness import call, chat_body, drain, make_config
from tests.tiny_models import write_tiny_model

DOCUMENT = "".join(f"Clause {number} applies. " for number in range(20)).strip()
SYSTEM = {"role": "system", "content": DOCUMENT}
MEMORIES = {"attention": {}, "window": {"window": 24}, "recurrent": {"recurrent": True}}


def cached(reply):
    return reply.json["usage"]["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize("memory", MEMORIES)
def test_what_is_warmed_serves_later_requests_in_another_process(tmp_path, memory):
    def server():
        return server_on(tmp_path, backend=FakeBackend(**MEMORIES[memory]))

    # The first server is still running, so all was on disk by the time that it answered.
    with server() as first, server() as second:
        assert first.post("/v1/warm", prompt=DOCUMENT).json == {"warmed": True, "tokens": len(DOCUMENT)}
        assert cached(second.post("/v1/completions", prompt=DOCUMENT + " Which apply?")) == len(DOCUMENT)

        warmed = first.post("/v1/warm", messages=[SYSTEM]).json
        assert warmed["warmed"]
        chat = second.chat(messages=[SYSTEM, {"role": "user", "content": "Hi"}], max_tokens=2)
        assert len(DOCUMENT) < cached(chat) <= warmed["tokens"]

        assert first.post("/v1/warm", **chat_body(DOCUMENT)).json["warmed"]
        assert cached(second.chat(DOCUMENT + "\n\nWhich apply?", max_tokens=2)) >= len(DOCUMENT)


@pytest.mark.parametrize("memory", MEMORIES)
def test_warming_again_computes_nothing_and_rewrites_what_was_cleared(tmp_path, memory):
    backend = FakeBackend(**MEMORIES[memory])
    with server_on(tmp_path, backend=backend) as client:
        first, rows = client.post("/v1/warm", prompt=DOCUMENT).json, backend.rows
        assert client.post("/v1/warm", prompt=DOCUMENT).json == first
        assert backend.rows == rows
        assert cli.main(["cache", "clear", "--cache-dir", str(tmp_path)]) == 0
        assert client.post("/v1/warm", prompt=DOCUMENT).json == first


def test_warming_yields_to_a_live_request(tmp_path):
    backend = FakeBackend()
    with engine_on(tmp_path, "server.parallel=1", backend=backend) as engine:
        warm = engine.submit(Request(text(1, 2000), kind="warm"))
        engine.scheduler.step()
        [slot] = [slot for slot in engine.scheduler.pool.slots if slot.length]
        read = slot.length
        live = engine.submit(Request(text(2, 30), max_tokens=10))
        while live.completion_tokens < 10:
            engine.scheduler.step()
            assert slot.length == read < 2000
        drain(engine)
        assert warm.result().prompt_tokens == 2000
        assert engine.scheduler.stats.prompt_tokens_computed == 2030


@pytest.mark.parametrize(
    ("body", "settings", "words"),
    [
        ({}, [], "either prompt or messages"),
        ({"prompt": "a", "messages": [SYSTEM]}, [], "either prompt or messages"),
        ({"prompt": ""}, [], "empty"),
        ({"prompt": "a" * 5000}, [], "maximum context length"),
        ({"prompt": "a"}, ["cache.blocks=false"], "prefix cache is off"),
    ],
)
def test_what_cannot_be_warmed_is_refused(tmp_path, body, settings, words):
    with server_on(tmp_path, *settings) as client:
        reply = client.post("/v1/warm", **body)
    assert reply.status == 400
    assert words in reply.json["error"]["message"]


@pytest.fixture
def tiny(llama, tmp_path):
    (tmp_path / "terms.txt").write_text(DOCUMENT + "\n")
    return write_tiny_model("qwen2", tmp_path / "tiny.gguf")


def tokens_computed(model, folder, messages):
    config = make_config(folder, f"model.path={model}", "model.threads=1")
    with open_service(config) as service:
        usage = call(chat_completions.create, service, messages=messages, max_tokens=1)["usage"]
    return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]


QUESTION = {"role": "user", "content": DOCUMENT + "\n\nWhy?"}


def test_the_command_warms_each_file_and_names_the_one_that_fails(tiny, tmp_path, capsys, caplog):
    (tmp_path / "long.txt").write_text("x" * 5000)
    (tmp_path / "chat.json").write_text(json.dumps({"messages": [SYSTEM]}))
    files = [str(tmp_path / name) for name in ("terms.txt", "long.txt", "chat.json")]
    folder = tmp_path / "cache"
    options = ["--cache-dir", str(folder), "--system", "Be brief.", "--set", "model.threads=1"]
    assert cli.main(["warm", str(tiny), *files, *options]) == 1
    assert [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()] == files[::2]
    assert "long.txt was not warmed" in caplog.text
    assert tokens_computed(tiny, folder, [{"role": "system", "content": "Be brief."}, QUESTION]) < 30
    assert tokens_computed(tiny, folder, [SYSTEM, {"role": "user", "content": "Why?"}]) < 30


def test_the_command_reads_every_file_before_it_loads_the_model(tmp_path, capsys):
    assert cli.main(["warm", "no/such/model.gguf", str(tmp_path / "missing.txt")]) == 2
    assert "missing.txt" in capsys.readouterr().err


def test_the_config_warms_at_start_up(tiny, tmp_path):
    config = tmp_path / "reame.yaml"
    config.write_text(
        "model: {path: tiny.gguf, threads: 1}\nserver: {port: 0}\ncache: {directory: cache, warm: [terms.txt]}"
    )
    command = [sys.executable, "-m", "reame", "--config", config, "--serve"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if "terms.txt" in line)
        finally:
            server.send_signal(signal.SIGKILL)
    assert "warmed /" in line
    assert tokens_computed(tiny, tmp_path / "cache", [QUESTION]) < 30
