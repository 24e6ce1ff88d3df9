"""Privacy, `reame cache` and `reame cache clear`."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from reame import cli
from tests.cache.support import ask_afresh, block_files, files_holding, server_on, text
from tests.fakes import FakeBackend, replying
from tests.harness import wait_until

QUESTION = "a private question " * 10


def command(folder, *words):
    return cli.main(["cache", *words, "--cache-dir", str(folder)])


def save_a_session(client):
    path = f"/v1/sessions/{client.post('/v1/sessions').json['id']}"
    assert client.post(f"{path}/save").status == 200
    return path


@pytest.mark.parametrize("made_by_the_user", [False, True])
def test_all_is_private_to_its_owner(tmp_path, made_by_the_user):
    folder = tmp_path / "cache"
    if made_by_the_user:
        folder.mkdir()
        folder.chmod(0o755)
    with server_on(folder) as client:
        client.chat(QUESTION, max_tokens=5)
        save_a_session(client)
        client.post("/v1/warm", prompt=QUESTION)
        modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in (folder, *folder.rglob("*"))}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_a_folder_that_holds_other_things_keeps_its_mode(tmp_path):
    (tmp_path / "public.html").touch()
    tmp_path.chmod(0o755)
    ask_afresh(tmp_path, text(1, 100))
    assert tmp_path.stat().st_mode & 0o777 == 0o755
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*") if path.name != "public.html")
    assert command(tmp_path, "clear") == 0
    assert (tmp_path / "public.html").exists()


def test_a_budget_of_nothing_writes_nothing(tmp_path, capsys):
    with server_on(tmp_path / "cache", "cache.max_size_mb=0") as client:
        assert client.chat(QUESTION, max_tokens=5).status == 200
    assert command(tmp_path / "cache") == command(tmp_path / "cache", "clear") == 0
    assert "0 blocks" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_the_report_shows_sizes_and_hit_rates(tmp_path, capsys):
    with server_on(tmp_path) as client:
        client.post("/v1/warm", prompt="x" * 128)
        for _ in range(4):
            client.post("/v1/completions", prompt="x" * 128, temperature=0, max_tokens=7)
        save_a_session(client)
    assert command(tmp_path) == 0
    assert [re.split(r"\s\s+", line) for line in capsys.readouterr().out.splitlines()[3:-2]] == [
        ["prefixes", "2 blocks", "0.0 MB", "50% of 256 prompt tokens"],
        ["answers", "1 answers", "0.0 MB", "75% of 4 requests"],
        ["archive", "7 tokens", "0.0 MB", "-"],
        ["learnt jobs", "0 entries", "0.0 MB", "-"],
    ]


def test_clear_beside_a_server_leaves_no_text_but_saved_sessions(tmp_path):
    secret = "the answer is private"
    traces = [secret.encode(), secret.encode("utf-32-le"), "a private question".encode("utf-32-le")]
    with server_on(tmp_path, backend=FakeBackend(replying(secret))) as client:
        client.chat(QUESTION)
        session = save_a_session(client)
        wait_until(lambda: client.post("/v1/warm", prompt="Wait for the writer.").json["warmed"])
        assert all(files_holding(tmp_path, trace) for trace in traces)
        assert command(tmp_path, "clear") == 0
        assert not any(files_holding(tmp_path, trace) for trace in traces)
        assert not client.chat(QUESTION).json["reame"]["stored_answer"]
        assert client.post(f"{session}/load").status == 200
    assert block_files(tmp_path)


def test_clearing_again_and_again_disturbs_no_request(tmp_path, caplog):
    def answers(client):
        return [client.chat(f"{QUESTION}{number % 7}", max_tokens=5).json["choices"] for number in range(30)]

    with server_on(None) as client:
        expected = answers(client)
    with server_on(tmp_path) as client, ThreadPoolExecutor(1) as thread:
        busy = thread.submit(answers, client)
        for _ in range(15):
            assert command(tmp_path, "clear") == command(tmp_path) == 0
        assert busy.result() == expected
    assert not [record for record in caplog.records if record.levelname in ("WARNING", "ERROR")]


def test_clear_mends_a_damaged_cache(tmp_path):
    ask_afresh(tmp_path, text(1, 100))
    (tmp_path / "blocks-v2.sqlite").write_bytes(b"rubbish" * 1000)
    assert command(tmp_path, "clear") == 0
    assert [ask_afresh(tmp_path, text(1, 100)) for _ in range(2)] == [0, 99]
