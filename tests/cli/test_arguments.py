"""Mistakes on the command line are named before any model loads."""

import io
import sys
from contextlib import closing

import pytest

from reame.cli import arguments, main
from reame.cli.printer import Printer
from reame.jobs.files.whole_files import read_schema
from reame.service import bodies
from tests.batch.conftest import job  # noqa: F401
from tests.fakes import FakeBackend, replying
from tests.harness import chat_body, fake_service


@pytest.mark.parametrize(
    "words",
    [
        "run m hello --max-tokens 5 --config c",
        "run --max-tokens 5 m --config c hello",
        "--config c run m hello --max-tokens 5",
    ],
)
def test_options_may_stand_anywhere(words):
    args = arguments.parse(words.split())
    assert (args.module, args.model, args.text, args.max_tokens, str(args.config)) == ("run", "m", "hello", 5, "c")


def test_without_a_command_a_prompt_that_names_one_is_still_a_prompt():
    args = arguments.parse(["--config", "c", "--prompt", "list"])
    assert (args.module, args.question) == ("run", "list")


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("run m hi --serve", 2, "does not go with --serve"),
        ("run m --serve --temp 0", 2, "--temp does not go with --serve"),
        ("run m hi --port 1", 2, "--port needs --serve"),
        ("run m hi --temp 9", 2, "temperature"),
        ("run m hi --best-of 999", 2, "best_of"),
        ("run m hi --vote-on x", 2, "--vote-on needs --best-of"),
        ("run m hi --best-of 3 --min-consensus 4", 2, "--min-consensus"),
        ("run m hi --schema missing.json", 2, "missing.json"),
        ("run m hi --prompt again", 2, "once"),
        ("run m", 2, "There is no prompt"),
        ("--prompt hi", 1, "No model is set"),
        ("--config missing.yaml --serve", 1, "missing.yaml"),
        ("run m hi --set model.thread=1", 1, "Did you mean 'model.threads'"),
        ("run missing.gguf hi", 1, "missing.gguf"),
    ],
)
def test_a_mistake_has_a_message_and_an_exit_code(words, code, message, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert main(words.split()) == code
    out, err = capsys.readouterr()
    assert (out, message in err) == ("", True), err


def test_a_schema_file_may_have_a_bom_or_openais_wrapper(tmp_path):
    for text in ('{"type": "integer"}', '{"json_schema": {"name": "n", "schema": {"type": "integer"}}}'):
        (tmp_path / "s.json").write_text(text, "utf-8-sig")
        assert read_schema(tmp_path / "s.json") == {"type": "integer"}


def test_escape_codes_in_an_answer_do_not_reach_a_terminal(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stdout", terminal)
    with (
        fake_service(FakeBackend(replying("a\x1b[2J\tb"))) as service,
        closing(service.chat(bodies.parse(chat_body(stream=True), bodies.Chat))) as reply,
    ):
        Printer().show(reply)
    assert terminal.getvalue() == "a[2J\tb\n"


def test_a_document_is_given_as_a_file_and_its_name_is_no_prompt(job, monkeypatch):  # noqa: F811
    monkeypatch.setattr(sys, "stdin", None)
    page = job.file("my note.html", "<p>dog <b>barks</b></p>")
    run = "run", job.model, "--cache-dir", job.folder / "cache"
    assert (job.command(*run, "Who?", "--file", page), job.printed) == (0, "dog barks\n\nWho?\n")
    assert (job.command(*run, "--file", page, "--labels", "cat,dog"), job.printed) == (0, "dog\n")
    for name in page, "misspelt.pdf":
        assert (job.command(*run, name, *job.schema(type="object")), "give --file" in job.said) == (2, True)
    assert (job.command(*run, "--file", job.file("empty.txt", " ")), "has no text" in job.said) == (2, True)
    assert job.command(*run, "What is a .pdf") == 0
