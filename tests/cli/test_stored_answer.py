"""A repeated `reame run` prints its stored answer, with no model and no heavy import."""

import io
import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from reame.cli import main, one_shot
from reame.jobs.files import spec_files
from tests.batch.fake_command import opener


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command on the fake model. Gives its output, and whether it opened a service."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.gguf").write_bytes(b"GGUF one")
    opened = []

    @contextmanager
    def open_service(*arguments, **options):
        opened.append(True)
        with opener()(*arguments, **options) as service:
            yield service

    monkeypatch.setattr(one_shot, "open_service", open_service)

    def command(*words, piped=""):
        opened.clear()
        (tmp_path / "piped").write_text(piped)
        with (tmp_path / "piped").open("rb") as file:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(file))
            assert main(["run", "model.gguf", "--cache-dir", "cache", *words]) == 0
        return capsys.readouterr().out, bool(opened)

    return command


def test_a_new_process_imports_neither_numpy_nor_the_library(run):
    assert run("Hello") == ("Hello\n", True)
    code = "import sys, reame.cli; reame.cli.main(sys.argv[1:]); print({'numpy', 'reame.ffi.library'} & {*sys.modules})"
    command = [sys.executable, "-c", code, "run", "model.gguf", "--cache-dir", "cache", "Hello"]
    assert subprocess.run(command, input="", capture_output=True, text=True).stdout == "Hello\nset()\n"


def test_json_says_that_the_answer_was_stored(run):
    first, again = (json.loads(run("Hello", "--json")[0]) for _ in range(2))
    assert (first["stored_answer"], again["stored_answer"], again["answer"]) == (False, True, "Hello")
    assert again["usage"]["prompt_tokens_details"]["cached_tokens"] == first["usage"]["prompt_tokens"]


@pytest.mark.parametrize("changed", ["model.gguf", "note.txt", "labels.txt", "job.yaml"])
def test_a_changed_file_is_answered_again(run, tmp_path, changed):
    for name, text in {"note.txt": "good day", "labels.txt": "good\nbad\n", "job.yaml": "labels: labels.txt\n"}.items():
        (tmp_path / name).write_text(text)
    words = "--job", "job.yaml", "--file", "note.txt", "--set", "cache.blocks=false"
    (answer, first), again = run(*words), run(*words)
    assert (first, again) == (True, (answer, False))
    with (tmp_path / changed).open("a") as file:
        file.write("\n")
    assert run(*words)[1]


def test_other_input_and_other_options_are_other_commands(run):
    assert run(piped="one") == ("one\n", True)
    assert run(piped="two") == ("two\n", True)
    assert run("--max-tokens", "2", piped="one") == ("on\n", True)
    assert run(piped="one") == ("one\n", False)


@pytest.mark.parametrize("words", [("--temp", "0.8"), ("--best-of", "2"), ("--set", "cache.answers=false")])
def test_some_answers_are_never_stored(run, words):
    assert [run("Hello", *words)[1] for _ in range(2)] == [True, True]


def test_clearing_the_cache_forgets_it(run):
    run("Hello")
    assert main(["cache", "clear", "--cache-dir", "cache"]) == 0
    assert run("Hello")[1]


def test_examples_are_read_once_and_again_when_a_document_of_theirs_changes(run, tmp_path, monkeypatch):
    reads, read_examples = [], spec_files.read_examples
    monkeypatch.setattr(
        spec_files, "read_examples", lambda *given, **named: reads.append(1) or read_examples(*given, **named)
    )
    for name, text in {"examples.csv": "path,label\na.txt,good\nb.txt,bad\n", "a.txt": "sun", "b.txt": "rain"}.items():
        (tmp_path / name).write_text(text)

    def label(text):
        return run("--examples", "examples.csv", piped=text)[0].strip()

    assert (label("sun"), label("rain"), len(reads)) == ("good", "bad", 1)
    (tmp_path / "a.txt").write_text("hail")
    (tmp_path / "b.txt").write_text("sun")
    assert (label("sun"), len(reads)) == ("bad", 2)
