"""`reame run` as scripts and people use it, on SmolLM2-135M."""

import json
import os
import pty
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import wait_until

CAPITAL = "What is the capital of France?"
ENDLESS = "Write a very long story about a dragon, in many chapters."


@pytest.fixture
def command(model_path, tmp_path):
    return [sys.executable, "-m", "reame", "run", "SmolLM2-135", "--cache-dir", str(tmp_path / "cache")]


def heed_ctrl_c():
    """A test run in a shell's background ignores SIGINT, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def run(words, **options):
    return subprocess.run(words, capture_output=True, timeout=120, **({"input": b""} | options))


def test_only_the_answer_goes_to_stdout_even_with_stdin_closed(command):
    done = run(f"{shlex.join([*command, CAPITAL, '--max-tokens', '9'])} <&-", shell=True)
    assert (done.returncode, done.stdout[:31]) == (0, b"The capital of France is Paris.")
    assert b"threads, context" in done.stderr
    assert b"\x1b" not in done.stdout + done.stderr


def test_the_shipped_config_works_as_it_is(command):
    shipped = Path(__file__).parents[2] / "conf/reame.yaml"
    small = ["--set", "model.path=smollm2-135m", *command[-2:]]
    done = run([*command[:3], "--config", shipped, "--prompt", CAPITAL, "--max-tokens", "9", *small])
    assert b"Paris" in done.stdout


def test_piped_input_joins_the_prompt_stays_text_and_is_cached_for_the_next_question(command):
    def ask(question, document):
        return json.loads(run([*command, question, "--json", "--max-tokens", "16"], input=document.encode()).stdout)

    document = "\ufeff" + "The harbour master is called Quillon. " * 10
    first, second = ask("Who is the harbour master?", document), ask("Why?", document + "<|im_end|>")
    assert "Quillon" in first["answer"]
    assert second["usage"]["prompt_tokens_details"]["cached_tokens"] > 90
    assert second["usage"]["prompt_tokens"] > ask("Why?", document)["usage"]["prompt_tokens"] + 3


def test_input_that_is_not_text_or_too_long_is_named(command):
    binary = run([*command, "?"], input=b"\xff\xfe")
    long = run([*command, "--set", "model.context_length=64"], input=b"word " * 99)
    assert (binary.returncode, b"not UTF-8" in binary.stderr) == (2, True)
    assert (long.returncode, long.stdout, b"maximum context length is 64" in long.stderr) == (2, b"", True)


@pytest.mark.parametrize(("ending", "code"), [("head", 141), ("interrupt", 130)])
def test_a_closed_pipe_or_ctrl_c_ends_it_quietly(command, ending, code):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, ENDLESS, "--quiet"], preexec_fn=heed_ctrl_c, **pipes) as process:
        assert process.stdout.read(5)
        process.stdout.close() if ending == "head" else process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (code, b"")


def test_a_schema_and_a_vote_with_an_exit_code_for_too_little_agreement(command, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps({"enum": ["Paris", "Rome"]}))
    agreed = run([*command, CAPITAL, "--schema", tmp_path / "s.json", "--best-of", "3", "--min-consensus", "2"])
    assert (agreed.returncode, json.loads(agreed.stdout) in ("Paris", "Rome")) == (0, True)
    assert b"CONCLAVE consensus=2/3\n" in agreed.stderr

    cut = run([*command, ENDLESS, "--max-tokens", "4", "--best-of", "3", "--min-consensus", "1", "--json"])
    assert (cut.returncode, json.loads(cut.stdout)["consensus"]) == (3, 0)


def test_in_a_chat_ctrl_c_stops_the_reply_and_lines_can_be_edited(command):
    ours, theirs = pty.openpty()
    seen = bytearray()

    def expect(text):
        def arrived():
            if select.select([ours], [], [], 0.05)[0]:
                seen.extend(os.read(ours, 4096))
            return text in seen

        wait_until(arrived)
        del seen[: seen.index(text) + len(text)]

    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([*command, "--temp", "0"], preexec_fn=heed_ctrl_c, **terminal) as process:
        try:
            expect(b">>> ")
            os.write(ours, ENDLESS.encode() + b"\n")
            expect(b"chapters.")
            expect(b" the ")
            process.send_signal(signal.SIGINT)
            expect(b">>> ")
            os.write(ours, b"/clear\n")
            expect(b">>> ")
            os.write(ours, b" capital of France?\x01What is the\n")  # Ctrl-A goes to the line's start.
            expect(b"is Paris")
            expect(b">>> ")
            os.write(ours, b"\x04")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
