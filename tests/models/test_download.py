import argparse
import random
import signal
import subprocess
import sys
import time

import pytest
from huggingface_hub import constants

from reame.cli import list_models
from reame.errors import ReameError
from reame.models import catalog
from reame.models.store import resolve

ENTRY = catalog.find("tinyllama")
# huggingface_hub writes whole chunks, so an interruption keeps nothing of a file smaller than one.
CHUNK = constants.DOWNLOAD_CHUNK_SIZE
CONTENT = b"GGUF" + random.Random(0).randbytes(CHUNK + 100_000)


@pytest.fixture(autouse=True)
def published(hub, home):
    hub.publish(ENTRY.repository, ENTRY.gguf_file, CONTENT)


@pytest.fixture
def partial(home):
    return home / "models" / ".tinyllama.partial" / ENTRY.gguf_file


@pytest.fixture
def start_process():
    started = []

    def start():
        script = "from reame.models.store import resolve; resolve('tinyllama')"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([sys.executable, "-c", script], text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def wait_for_first_chunk(partial):
    deadline = time.monotonic() + 60
    while not (partial.exists() and partial.stat().st_size == CHUNK):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def keep(partial, content):
    partial.parent.mkdir(parents=True)
    partial.write_bytes(content)


def stored(home):
    return sorted(path.name for path in (home / "models").iterdir())


def offsets(hub):
    return [start for _, start in hub.transfers]


def test_a_download_leaves_one_file_and_happens_once(hub, home):
    assert resolve("tiny").read_bytes() == CONTENT
    assert resolve("tiny") == home / "models" / "tinyllama.gguf"
    assert stored(home) == ["tinyllama.gguf"]
    assert offsets(hub) == [0]


def test_redirected_progress_is_two_plain_lines_on_stderr(start_process):
    output, errors = start_process().communicate(timeout=60)
    assert output == ""
    assert [line.split()[1] for line in errors.splitlines()] == ["downloading", "saved"]
    assert "\x1b" not in errors


def test_the_token_reaches_the_hub_and_not_its_file_host(hub):
    resolve("tiny")
    assert "Bearer hf_mock" in hub.credentials["hub"]
    assert hub.credentials["cdn"] == {None}


@pytest.mark.parametrize("interruption", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_download_is_not_listed_and_resumes(hub, home, partial, start_process, capsys, interruption):
    hub.stall_after = CHUNK + 10
    process = start_process()
    wait_for_first_chunk(partial)
    process.send_signal(interruption)
    assert process.wait(60) != 0

    list_models.run(argparse.Namespace())
    listing = capsys.readouterr().out
    assert " yes " not in listing and ".gguf" not in listing

    assert resolve("tiny").read_bytes() == CONTENT
    assert offsets(hub) == [0, CHUNK]
    assert stored(home) == ["tinyllama.gguf"]


def test_a_dropped_connection_resumes_within_the_run(hub):
    hub.stall_after = CHUNK + 10
    hub.release.set()
    assert resolve("tiny").read_bytes() == CONTENT
    assert offsets(hub) == [0, CHUNK]


def test_a_second_process_waits_and_downloads_nothing(hub, home, partial, start_process):
    hub.stall_after = CHUNK + 10
    first = start_process()
    wait_for_first_chunk(partial)
    second = start_process()
    assert "waiting for another process" in second.stderr.readline()
    hub.release.set()
    assert (first.wait(60), second.wait(60)) == (0, 0)
    assert second.stderr.read() == ""
    assert offsets(hub) == [0, CHUNK]
    assert (home / "models" / "tinyllama.gguf").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("kept", "expected_offsets"),
    [(CONTENT, []), (b"an older revision", [17, 0]), (CONTENT + b"more", [0])],
    ids=["whole", "wrong", "too long"],
)
def test_kept_bytes_are_verified_too(hub, partial, kept, expected_offsets):
    keep(partial, kept)
    assert resolve("tiny").read_bytes() == CONTENT
    assert offsets(hub) == expected_offsets


def test_a_mirror_that_ignores_ranges_still_works(hub, partial):
    hub.honours_ranges = False
    keep(partial, CONTENT[:1000])
    assert resolve("tiny").read_bytes() == CONTENT
    assert offsets(hub) == [0]


@pytest.mark.parametrize(("fault", "value"), [("corrupts", True), ("claimed_size", len(CONTENT) + 1)])
def test_a_damaged_download_is_deleted(hub, home, fault, value):
    setattr(hub, fault, value)
    with pytest.raises(ReameError, match="arrived damaged"):
        resolve("tiny")
    assert stored(home) == []


def test_a_full_disk_is_reported_before_the_download(hub):
    hub.claimed_size = 10**18
    with pytest.raises(ReameError, match=r"needs .* GB of free disk space.*REAME_HOME"):
        resolve("tiny")
    assert hub.transfers == []


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "HF_TOKEN"), (403, "refused"), (404, "not there"), (500, "later")]
)
def test_a_refusal_is_explained(hub, home, status, advice):
    hub.refusal = status
    with pytest.raises(ReameError, match=f"{ENTRY.repository}.*HTTP {status}.*{advice}"):
        resolve("tiny")
    assert stored(home) == []


def test_no_network_is_explained_and_loses_nothing(hub, partial):
    keep(partial, CONTENT[:1000])
    hub.close()
    with pytest.raises(ReameError, match=f"connection to {hub.url} failed"):
        resolve("tiny")
    assert partial.read_bytes() == CONTENT[:1000]


def test_offline_mode_is_explained(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ReameError, match="HF_HUB_OFFLINE is set"):
        resolve("tiny")


def test_a_home_that_cannot_be_written_is_explained(home):
    home.write_text("a file, not a folder")
    with pytest.raises(ReameError, match=r"Cannot store tinyllama.*REAME_HOME"):
        resolve("tiny")
