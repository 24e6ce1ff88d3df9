"""earlier_releases.zip holds the cache folders that the servers of releases 1, 2 and 3 wrote. Never make it anew.

Each key saved a session of one turn. In release 3, each added two examples to `pets`, with and without a salt.
"""

import random
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest

from reame import config
from reame.cache import block_format, keys
from reame.cache.chain import Chain
from reame.cache.data import DataFolder, data_folder
from reame.cache.saved_sessions import SavedSessions
from reame.errors import StorageError
from reame.service import bodies
from reame.service.events import Caller
from tests.cache.support import ROOT, files_holding, process, server_on, sql
from tests.fakes import FakeBackend, last_user_message, replying
from tests.harness import chat_body, fake_service, make_config

KEYS = "server.api_key=first", "server.api_keys.ann=a"


@pytest.fixture
def releases(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("earlier_releases.zip"), tmp_path)
    return tmp_path


def saved_questions(client, key):
    headers = {"x-api-key": key}
    sessions = client.get("/v1/sessions", **headers).json["data"]
    return [client.get(f"/v1/sessions/{each['id']}", **headers).json["messages"][0]["content"] for each in sessions]


def saved_names(data, cache):
    with closing(SavedSessions(DataFolder(data, cache))) as saved:
        return [name for name in saved.names() if saved.load(name)]


@pytest.mark.parametrize("release", "123")
def test_saved_sessions_move_to_the_data_folder_and_outlive_the_cache(releases, release):
    cache, data = releases / release, releases / "data"
    with server_on(cache, *KEYS, f"data.directory={data}"):
        pass
    assert not [*cache.glob("*-v1.sqlite"), *cache.glob("[bl]*-v1"), *cache.glob("sessions*")]
    assert {path.stat().st_mode & 0o077 for path in (data, *data.iterdir())} == {0}
    shutil.rmtree(cache)
    with server_on(cache, *KEYS, f"data.directory={data}") as client:
        assert saved_questions(client, "first") == ["perché first?"]
        assert saved_questions(client, "a") == ([] if release == "1" else ["perché a?"])


@pytest.mark.parametrize("step", ["copy_tables", "remove_database"])
def test_a_kill_during_the_move_loses_nothing(releases, step):
    code = """
from reame.cache import data, saved_sessions
def die(*given):
    if args[2] == "copy_tables":
        data.copy_tables(*given)
    os.kill(os.getpid(), signal.SIGKILL)
data.remove_database = die
copy = die if args[2] == "copy_tables" else data.copy_tables
data.DataFile(data.DataFolder(Path(args[0]), Path(args[1])), "sessions.sqlite", 1, saved_sessions.SCHEMA, None, copy)
"""
    with process(code, releases / "data", releases / "3", step) as child:
        assert child.wait(60) == -signal.SIGKILL
    assert len(saved_names(releases / "data", releases / "3")) == 2
    assert not (releases / "3/sessions.sqlite").exists()


def test_what_an_earlier_release_saves_after_the_move_is_added(releases):
    assert [len(saved_names(releases / "data", releases / release)) for release in "123"] == [1, 3, 5]


def test_a_damaged_old_file_is_kept_and_named(releases, caplog):
    old = releases / "3/sessions.sqlite"
    old.write_bytes(cut := old.read_bytes()[:5000])
    saved_names(releases / "data", releases / "3")
    [kept] = (releases / "data").glob("*.damaged-*")
    assert (kept.read_bytes(), kept.stat().st_mode & 0o777, str(kept) in caplog.text) == (cut, 0o600, True)


def test_if_the_data_folder_cannot_be_made_the_old_file_stays_and_the_error_shows(releases):
    (releases / "data").write_text("in the way")
    with pytest.raises(StorageError, match="data"):
        saved_names(releases / "data", releases / "3")
    assert len(sql(releases / "3/sessions.sqlite", "SELECT id FROM sessions")) == 2


def test_a_file_of_sessions_that_was_emptied_or_opened_to_others_is_noticed(releases):
    file = releases / "3/data/sessions.sqlite"
    saved_names(file.parent, releases / "3")
    file.chmod(0o644)
    saved_names(file.parent, releases / "3")
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_bytes(b"")
    with server_on(releases / "3") as client:
        assert "from a backup" in client.get("/v1/sessions").json["error"]["message"]


def test_where_the_data_folder_is(tmp_path, monkeypatch):
    monkeypatch.setenv("REAME_HOME", str(tmp_path))
    for settings, place in (
        ([], "data"),
        ([f"cache.directory={tmp_path}/cache"], "data"),
        ([f"cache.directory={tmp_path}/volume"], "volume/data"),
        ([f"cache.directory={tmp_path}/volume", f"data.directory={tmp_path}/own"], "own"),
    ):
        assert data_folder(config.load(None, settings)).root == tmp_path / place


def test_forgetting_a_scope_leaves_no_trace_of_it_and_spares_the_others(tmp_path):
    def traces(word):
        service.engine.stores.worker.flush()
        found = files_holding(tmp_path, word.encode()) + files_holding(tmp_path, word.encode("utf-32-le"))
        return {name.partition("-")[0] for name in found if "-" in name}

    with fake_service(FakeBackend(replying(last_user_message)), make_config(tmp_path)) as service:
        for word in ("kingfisher", "woodpecker"):
            body = bodies.parse(chat_body(f"{word} " * 3), bodies.Chat)
            service.chat(body, Caller(word)).result()
            service.warm_prefix(bodies.Warm(prompt=word * 3), Caller(word))
            service.runtime.learnt.put(keys.digest(word), word.encode(), word)
        service.engine.stores.forget("kingfisher")
        assert (traces("kingfisher"), traces("woodpecker")) == (set(), {"answers", "archive", "blocks", "learnt"})
        assert not files_holding(tmp_path, "kingfisher".encode("utf-32-le"))


@pytest.mark.parametrize("size", [0, 1, 2, 600_001])
def test_a_state_of_any_size_comes_back(size):
    chain, state = Chain(ROOT, [1, 2], 64), random.Random(0).randbytes(size)
    assert block_format.decode(block_format.encode(chain, 0, 2, state), chain.key(2), chain, 2) == state
