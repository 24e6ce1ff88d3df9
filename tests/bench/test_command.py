"""`reame bench` from its command line to its output, on tiny models in the real library."""

import json
import tempfile

import pytest

from reame.bench import check, steps, stopwatch
from reame.cli import main
from reame.errors import ReameError
from reame.ffi import peaks
from tests.tiny_models import FAMILIES, write_tiny_model


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    for module in (steps, stopwatch):
        monkeypatch.setattr(module, "SECONDS_PER_FIGURE", 0)
    monkeypatch.setattr(peaks, "MEMORY_BYTES", 1 << 20)
    monkeypatch.setattr(peaks, "ROUNDS", 1000)


@pytest.fixture(scope="module")
def tiny(llama, tmp_path_factory):
    return write_tiny_model("qwen2", tmp_path_factory.mktemp("bench") / "tiny.gguf")


@pytest.fixture
def bench(capsys):
    return lambda *words: (main(["bench", "--set", "model.threads=1", *map(str, words)]), *capsys.readouterr())


def write_requests(path, *texts, **fields):
    bodies = ({"messages": [{"role": "user", "content": text}], "max_tokens": 6, **fields} for text in texts)
    path.write_text("\n".join(json.dumps({"custom_id": f"r{at}", "body": body}) for at, body in enumerate(bodies)))
    return path


@pytest.mark.parametrize("family", FAMILIES)
def test_steps_beside_the_stock_kernels(bench, llama, tmp_path, family):
    model = write_tiny_model(family, tmp_path / "tiny.gguf")
    code, out, tables = bench(model, "--rows", "4", "--contexts", "80,40", "--compare", "--json")
    result = json.loads(out)
    ours, stock = result["runs"]
    assert (code, result["version"], result["kind"], stock["kernels"]) == (0, 1, "steps", "stock: turned off")
    for run in (ours, stock):
        assert [(step["context"], step["rows"]) for step in run["steps"]] == [(40, 1), (40, 4), (80, 1), (80, 4)]
        assert [each["tokens"] for each in run["prefill"]] == [40, 80]
        assert min(run["bytes_per_second"], run["multiply_adds_per_second"]) > 0
    assert result["best_threads"] in [trial["threads"] for trial in ours["thread_trials"]]
    assert min(result["peak_bytes_per_second"], result["peak_multiply_adds_per_second"]) > 0
    assert "gain" in tables and "OF PEAK" in tables


def test_a_host_without_our_kernels_still_gets_its_steps(bench, tiny, monkeypatch):
    def fail():
        raise ReameError("no AVX2")

    monkeypatch.setattr(peaks, "probes", fail)
    code, out, _ = bench(tiny, "--rows", "1", "--contexts", "8")
    assert code == 0 and "not measured" in out and "best thread count" in out


def test_requests_with_each_feature_off_leave_no_trace(bench, tiny, tmp_path, monkeypatch):
    requests = write_requests(tmp_path / "r.jsonl", "x" * 90 + "a", "x" * 90 + "b", "x" * 90 + "c", "beyond the limit")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code, out, tables = bench(tiny, requests, "--compare", "--limit", 3, "--json", "--cache-dir", tmp_path / "mine")
    runs = {run["name"]: run for run in json.loads(out)["runs"]}
    assert code == 0 and len(runs) == 7
    for run in runs.values():
        reused = [each["reused_tokens"] > 90 for each in run["requests"]]
        assert reused == [False, *["prefixes" not in run["off"]] * 2]
        assert (run["kernels"] == "stock: turned off") == ("kernels" in run["off"])
    assert not any(runs["no drafting"]["engine"]["drafts_accepted"].values())
    assert all(name in tables for name in (*runs, "until the first token", "outside the model"))
    assert list(tmp_path.iterdir()) == [requests]


def test_a_refused_request_is_named_and_fails_the_run(bench, tiny, tmp_path, caplog):
    code, out, _ = bench(tiny, write_requests(tmp_path / "r.jsonl", "hi", "x" * 5000))
    assert code == 1 and "1 answered, and 1 refused" in out and "line 2 was refused" in caplog.text
    code, _, error = bench(tiny, write_requests(tmp_path / "r.jsonl", "x" * 5000))
    assert code == 2 and "maximum context length" in error


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing.jsonl", "Could not read missing.jsonl"),
        ("empty.jsonl", "holds no requests"),
        ("hot.jsonl", "line 1: temperature"),
        ("good.jsonl --rows 1", "do not go with a file"),
        ("good.jsonl --without speed", "not 'speed'"),
        ("--without drafting", "needs a file"),
        ("--limit 2", "needs a file"),
        ("good.jsonl --check", "times nothing"),
        ("--rows 257", "at most 256 rows"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_needed(bench, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    write_requests(tmp_path / "empty.jsonl")
    write_requests(tmp_path / "good.jsonl", "hi")
    write_requests(tmp_path / "hot.jsonl", "hi", temperature=9)
    code, out, error = bench("no-such.gguf", *words.split())
    assert (code, out) == (2, "") and cause in error


def test_the_check_passes_a_real_model(bench, model_path):
    code, out, report = bench(model_path, "--check", "--json")
    assert (code, json.loads(out)["check"]["verdict"]) == (0, "works"), report
    assert "This model works on this CPU." in report


def test_the_check_fails_random_weights_and_comes_before_the_usual_steps(bench, tiny, monkeypatch):
    monkeypatch.setattr(steps, "CONTEXTS", (8,))
    monkeypatch.setattr(check, "TASKS", check.TASKS[:4])
    code, out, _ = bench(tiny, "--check")
    assert (code, "a capital: expected Rome" in out, "its file or its template is faulty" in out) == (1, True, True)
    code, out, _ = bench(tiny)
    assert code == 0 and out.index("easy tasks") < out.index("Milliseconds")


def test_the_check_blames_a_setting_if_the_plain_run_is_right(bench, tiny, monkeypatch):
    def right_at_16_bits(service, task, variant):
        return check.TaskResult(task.name, task.expected, "", service.config.memory.kv_cache_type == "f16")

    monkeypatch.setattr(check, "_ask", right_at_16_bits)
    code, out, _ = bench(tiny, "--check", "--set", "memory.kv_cache_type=q4_0")
    assert (code, "0 of 12 easy" in out, "12 of 12 did. So a setting damages" in out) == (1, True, True)
