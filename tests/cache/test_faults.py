"""Whatever happens to the folder, answers stay right and serving goes on."""

import errno
import os
import shutil
import signal
import sqlite3
from pathlib import Path

import pytest

from reame.cache import folder as cache_folder
from reame.cache import frame, upkeep
from reame.cache.chain import Chain
from reame.cache.folder import CacheFolder
from tests.cache.support import (
    DIE_AT_RENAME,
    ROOT,
    ask,
    ask_afresh,
    block_files,
    block_store,
    engine_on,
    flipped,
    process,
    server_on,
    sql,
    text,
)

DOCUMENT = text(1, 256)


def block_ending_at(folder, stop, root=ROOT):
    return folder / "blocks-v2" / Chain(root, DOCUMENT, 64).key(stop).hex()


DAMAGE = {
    "cut": lambda data, folder: data[:-1],
    "emptied": lambda data, folder: b"",
    "flipped": lambda data, folder: flipped(data, len(data) - 20),
    "flipped version": lambda data, folder: flipped(data, 5),
    "another position's": lambda data, folder: block_ending_at(folder, 64).read_bytes(),
    "another model's": lambda data, folder: block_ending_at(folder, 192, b"other".ljust(32)).read_bytes(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_block_is_a_miss_and_is_replaced(tmp_path, damage):
    ask_afresh(tmp_path, DOCUMENT)
    ask_afresh(tmp_path, DOCUMENT, model=b"other")
    victim = block_ending_at(tmp_path, 192)
    good = victim.read_bytes()
    victim.write_bytes(DAMAGE[damage](good, tmp_path))
    assert ask_afresh(tmp_path, DOCUMENT) == 128
    assert victim.read_bytes() == good
    assert ask_afresh(tmp_path, DOCUMENT) == 255


def test_a_bad_block_is_removed_even_if_nothing_replaces_it(tmp_path):
    ask_afresh(tmp_path, DOCUMENT)
    block_ending_at(tmp_path, 256).write_bytes(b"rubbish")
    with block_store(tmp_path) as store:
        prefix = store.locate(DOCUMENT)
        store.audit(prefix.chain, prefix.blocks)
        store.worker.flush()
        assert store.locate(DOCUMENT).length == 192
    assert len(block_files(tmp_path)) == 3


@pytest.mark.parametrize("dying_at", [1, 3])
def test_a_kill_during_a_write_leaves_nothing_that_loads_wrongly(tmp_path, dying_at):
    with process(DIE_AT_RENAME + "ask_afresh(args[0], text(1, 256))", tmp_path, dying_at) as child:
        assert child.wait(60) == -signal.SIGKILL
    assert ask_afresh(tmp_path, DOCUMENT) == 64 * (dying_at - 1)
    assert ask_afresh(tmp_path, DOCUMENT) == 255
    assert len(block_files(tmp_path)) == 4


def fail_with(number):
    def fail(*args, **kwargs):
        raise OSError(number, os.strerror(number))

    return fail


def full_in_mid_write(monkeypatch, folder):
    monkeypatch.setattr(Path, "replace", fail_with(errno.ENOSPC))


def nearly_full(monkeypatch, folder):
    monkeypatch.setattr(cache_folder, "MIN_FREE_DISK", 1 << 62)


def read_only(monkeypatch, folder):
    """Permissions would not stop a test that runs as root."""
    ask_afresh(folder, text(9, 20))
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path, *a, **k: connect(f"file:{path}?mode=ro", *a, uri=True, **k))
    monkeypatch.setattr(CacheFolder, "write", fail_with(errno.EROFS))


def not_a_folder(monkeypatch, folder):
    folder.write_text("in the way")


@pytest.mark.parametrize("trouble", [full_in_mid_write, nearly_full, read_only, not_a_folder])
def test_a_failing_disk_gives_one_warning_and_serving_goes_on(tmp_path, monkeypatch, caplog, trouble):
    folder = tmp_path / "cache"
    trouble(monkeypatch, folder)
    before = block_files(folder)
    with server_on(folder) as client:
        assert [client.chat(f"{number} " * 60, max_tokens=5).status for number in range(3)] == [200] * 3
        assert client.post("/v1/warm", prompt="a document " * 20).json["warmed"] is False
    [warning] = [record.getMessage() for record in caplog.records if record.levelname in ("WARNING", "ERROR")]
    assert str(folder) in warning
    assert block_files(folder) == before


def test_the_folder_can_be_deleted_under_a_running_server(tmp_path):
    folder = tmp_path / "cache"
    with engine_on(folder) as engine:
        ask(engine, DOCUMENT)
        shutil.rmtree(folder)
        assert ask(engine, DOCUMENT) == 255
        ask(engine, text(2, 100))
    assert [ask_afresh(folder, prompt) for prompt in (DOCUMENT, text(2, 100))] == [255, 99]
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("lost", ["blocks-v2", "blocks-v2.sqlite"])
def test_the_files_or_the_index_can_be_lost_alone(tmp_path, lost):
    ask_afresh(tmp_path, DOCUMENT)
    (tmp_path / lost).rename(tmp_path / "elsewhere")
    assert [ask_afresh(tmp_path, DOCUMENT[:128]) for _ in range(2)] == [0, 127]
    assert len(block_files(tmp_path)) == 2


@pytest.mark.parametrize(
    "statement", ["ALTER TABLE blocks RENAME tokens TO tokenz", "DELETE FROM totals", "PRAGMA user_version = 0"]
)
def test_an_index_that_sqlite_finds_sound_but_is_not_is_made_anew(tmp_path, statement):
    ask_afresh(tmp_path, text(2, 100))
    sql(tmp_path / "blocks-v2.sqlite", statement)
    assert [ask_afresh(tmp_path, DOCUMENT) for _ in range(3)][-1] == 255


def test_two_processes_write_the_same_blocks(tmp_path):
    code = "for seed in range(1, 9): ask_afresh(args[0], text(seed, 256))"
    with process(code, tmp_path) as one, process(code, tmp_path) as two:
        assert (one.wait(60), two.wait(60)) == (0, 0)
    assert len(block_files(tmp_path)) == 8 * 4
    assert [ask_afresh(tmp_path, text(seed, 256)) for seed in range(1, 9)] == [255] * 8


def test_a_block_of_a_later_version_is_a_miss_and_is_left_alone(tmp_path):
    ask_afresh(tmp_path, DOCUMENT)
    path = block_ending_at(tmp_path, 128)
    path.write_bytes(later := frame.seal(bytes.fromhex(path.name), 2, b"from the future"))
    assert ask_afresh(tmp_path, DOCUMENT) == 64
    assert path.read_bytes() == later


def test_a_later_releases_folders_and_databases_are_left_alone(tmp_path, caplog):
    (tmp_path / "blocks-v3").mkdir()
    (tmp_path / "blocks-v3" / "block").write_bytes(b"from the future")
    for name in ("blocks-v2", "blocks-v3", "answers-v2", "archive-v2", "sessions"):
        sql(tmp_path / f"{name}.sqlite", "PRAGMA user_version = 3")
    theirs = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with server_on(tmp_path) as client:
        assert client.chat("a long question " * 10, max_tokens=5).status == 200
        refusal = client.post(f"/v1/sessions/{client.post('/v1/sessions').json['id']}/save")
        assert "later release" in refusal.json["error"]["message"]
    upkeep.clear(CacheFolder(tmp_path, 1 << 30))
    assert {path: path.read_bytes() for path in theirs} == theirs
    assert "later release" in caplog.text


@pytest.mark.parametrize("killed", [False, True], ids=["after a clean stop", "with SQLite's logs left behind"])
@pytest.mark.parametrize("folder_too", [False, True])
def test_writing_resumes_once_a_read_only_cache_is_writable(killed, folder_too):
    """Permissions do not stop root, so the process gives it up. It cannot then enter pytest's own folders."""
    code = """
import shutil, tempfile
with tempfile.TemporaryDirectory() as top:
    ask_afresh(Path(top, "first"), text(9, 100))
    with engine_on(Path(top, "first")) as engine:
        ask(engine, text(9, 100))
        folder = Path(shutil.copytree(Path(top, "first"), Path(top, "killed")))
    folder = folder if args[0] == "True" else Path(top, "first")
    if os.geteuid() == 0:
        for path in (top, *Path(top).rglob("*")):
            os.chown(path, 65534, 65534)
        os.setuid(65534)
    modes = {path: path.stat().st_mode for path in (*folder.rglob("*"), *[folder] * (args[1] == "True"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    with engine_on(folder) as engine:
        ask(engine, text(1, 100))
        print(len(block_files(folder)))
        for path, mode in modes.items():
            path.chmod(mode)
        ask(engine, text(2, 100))
    print(ask_afresh(folder, text(2, 100)))
"""
    with process(code, killed, folder_too) as child:
        assert child.stdout.read().split() == ["2", "99"]


@pytest.mark.parametrize("bug", [TypeError, ValueError, AttributeError, sqlite3.ProgrammingError])
def test_a_bug_inside_a_transaction_is_not_taken_for_damage(tmp_path, monkeypatch, bug):
    def broken(*args, **options):
        raise bug("injected")

    ask_afresh(tmp_path, DOCUMENT)
    with monkeypatch.context() as patch:
        patch.setattr("reame.cache.block_index.seen_before", broken)
        ask_afresh(tmp_path, text(7, 100))
    assert [ask_afresh(tmp_path, prompt) for prompt in (text(7, 100), DOCUMENT)] == [0, 255]
