import csv
import io
import json
import re
import subprocess
import sys
from operator import itemgetter
from pathlib import Path

import msgspec
import pytest

from reame.cli import batch, batch_stdin, main, one_shot
from tests.batch.fake_command import echo, opener


class JobFolder:
    """A folder with a model, an input and an output, and the command run on them."""

    def __init__(self, folder, monkeypatch, capsys, caplog):
        self.folder, self._capsys, self._caplog = folder, capsys, caplog
        self.model = folder / "model.gguf"
        self.model.write_bytes(b"GGUF one")
        self.answer = echo
        self.before_row = lambda question: None
        for command in batch, batch_stdin, one_shot:
            monkeypatch.setattr(command, "open_service", opener(lambda prompt: self.answer(prompt), self._watch))

    def _watch(self, service):
        self.loaded, chat = True, service.prompter.chat

        def watched(body, messages, cache_scope):
            self.bodies.append(msgspec.to_builtins(body) | {"messages": messages})
            self.before_row(messages[-1]["content"])
            return chat(body, messages, cache_scope)

        service.prompter.chat = watched

    @property
    def asked(self):
        lasts = (body["messages"][-1]["content"] for body in self.bodies)
        return sorted(re.sub(r"(?s)^(?:Fields:.*?)?Text: (.*?)\n?\Z", r"\1", last) for last in lasts)

    @property
    def labelled(self):
        """The texts that went into a label job's prompt."""
        chats = (body["messages"] for body in self.bodies)
        return {re.findall('Text: "(.*)"', "\n".join(map(itemgetter("content"), each)))[-1] for each in chats}

    def table(self, content, prompt="{text}"):
        self._input("csv", content)
        self._flags = ["--prompt", prompt]

    def lines(self, *lines):
        self._input("jsonl", "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))
        self._flags = []

    def _input(self, suffix, content):
        self.input, self.output = self.folder / f"in.{suffix}", self.folder / f"out.{suffix}"
        self.journal = self.folder / f"out.{suffix}.reame"
        self.input.write_bytes(content if isinstance(content, bytes) else content.encode())

    def file(self, name, content):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.folder / name

    def between(self, source, output, *flags):
        self.input, self.output, self._flags = source, self.folder / output, flags
        self.journal = self.folder / f"{output}.reame"

    def schema(self, **schema):
        (self.folder / "schema.json").write_text(json.dumps(schema))
        return "--schema", self.folder / "schema.json"

    def arguments(self, *flags):
        storage = "--cache-dir", self.folder / "cache", "--set", "cache.max_size_mb=0"
        return [*map(str, ["batch", self.model, self.input, "-o", self.output, *storage, *self._flags, *flags])]

    def run(self, *flags):
        return self.command(*self.arguments(*flags))

    def command(self, *words):
        self.bodies, self.loaded = [], False
        self._caplog.clear()
        code = main(list(map(str, words)))
        self.printed, errors = self._capsys.readouterr()
        self.said = errors + self._caplog.text
        return code

    def refuses(self, *flags):
        """What it said, having neither loaded the model nor touched the output."""
        before = self.output.exists() and self.output.read_bytes()
        assert self.run(*flags) == 2
        assert not self.loaded
        assert before == (self.output.exists() and self.output.read_bytes())
        return self.said

    def start(self, *flags, **options):
        command = [sys.executable, "-m", "tests.batch.fake_command", *self.arguments(*flags)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes, **options)

    @property
    def text(self):
        return self.output.read_bytes().decode()

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.text, newline="")))

    @property
    def results(self):
        return [json.loads(line) for line in self.text.splitlines()]


@pytest.fixture
def job(tmp_path, monkeypatch, capsys, caplog):
    return JobFolder(tmp_path, monkeypatch, capsys, caplog)
