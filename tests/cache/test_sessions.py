"""Sessions, through HTTP wherever a client could see it."""

import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from reame.cache import frame, sessions
from reame.cache.data import DataFolder
from reame.cache.saved_sessions import SavedSessions
from reame.errors import BackendError, NotFound
from tests.cache.support import files_holding, process, server_on, sql
from tests.fakes import FakeBackend, replying
from tests.harness import chat_body, wait_until


def counting():
    """Says how many user turns it sees."""
    return FakeBackend(replying(lambda prompt: f"turn {prompt.count('<|im_start|>user')}"))


def create(client, **body):
    name = client.post("/v1/sessions", **body).json["id"]
    return name, f"/v1/sessions/{name}"


def say(client, name, words):
    return client.chat(words, session_id=name).json["choices"][0]["message"]["content"]


def history(client, path):
    return [message["content"] for message in client.get(path).json["messages"]]


def test_the_server_holds_the_history_and_its_kv():
    with server_on(None, backend=counting()) as client:
        name, path = create(client, messages=[{"role": "system", "content": "Count."}])
        other, _ = create(client)
        assert re.fullmatch("sess_[0-9a-f]{32}", name)
        first = client.chat("one", session_id=name).json["usage"]
        second = client.chat("two", session_id=name).json["usage"]
        assert second["prompt_tokens_details"]["cached_tokens"] >= first["total_tokens"] - 1
        assert client.chat("three", session_id=name, stream=True).status == 200
        assert history(client, path) == ["Count.", "one", "turn 1", "two", "turn 2", "three", "turn 3"]
        assert say(client, other, "one") == "turn 1"


def test_a_save_survives_a_restart_and_the_loss_of_its_kv(tmp_path):
    with server_on(tmp_path, backend=counting()) as client:
        (name, path), (_, unsaved) = create(client), create(client)
        say(client, name, "uno è")
        assert client.post(f"{path}/save").json["saved"]
        say(client, name, "not saved")
        assert not client.get(path).json["saved"]
    shutil.rmtree(tmp_path / "blocks-v2")
    with server_on(tmp_path, "cache.max_size_mb=1", backend=counting()) as client:
        assert client.get(unsaved).status == 404
        assert say(client, name, "two") == "turn 2"
        assert client.post(f"{path}/load").status == 200
        assert history(client, path) == ["uno è", "turn 1"]


def test_a_save_stores_the_kv_of_the_last_answer_too(tmp_path):
    answer = "a long answer " * 20
    with server_on(tmp_path, backend=FakeBackend(replying(answer))) as client:
        name, path = create(client)
        say(client, name, "one")
        client.post(f"{path}/save")
        client.post("/v1/warm", prompt="This waits behind the session's own warming.")
    with server_on(tmp_path, backend=counting()) as client:
        usage = client.chat("two", session_id=name).json["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] > len(answer)


def test_a_save_is_durable_when_it_answers(tmp_path):
    code = """
with server_on(args[0]) as client:
    name = client.post("/v1/sessions", messages=[{"role": "user", "content": "keep me"}]).json["id"]
    print(name, flush=True)
    client.post(f"/v1/sessions/{name}/save")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    with process(code, tmp_path) as child:
        name = child.stdout.readline().strip()
        assert child.wait(60) == -signal.SIGKILL
    with server_on(tmp_path) as client:
        assert history(client, f"/v1/sessions/{name}") == ["keep me"]


def test_unknown_and_deleted_ids_are_404_and_never_become_paths(tmp_path):
    folder = tmp_path / "cache"
    with server_on(folder, "cache.blocks=false") as client:
        deleted, path = create(client, messages=[{"role": "user", "content": "my secret"}])
        client.post(f"{path}/save")
        assert files_holding(folder, b"my secret")
        assert client.request("DELETE", path).json["deleted"]
        assert not files_holding(folder, b"my secret")
        for name in (deleted, "sess_0", "..", "a%00b", "'%20OR%201=1--", "x" * 2000):
            path = f"/v1/sessions/{name}"
            replies = [client.get(path), client.request("DELETE", path), client.chat(session_id=name)]
            replies += [client.post(f"{path}/save"), client.post(f"{path}/load"), client.chat(session_id="../x")]
            assert {(reply.status, reply.json["error"]["code"]) for reply in replies} == {(404, "session_not_found")}
    assert list(tmp_path.iterdir()) == [folder]


def test_a_failed_or_cancelled_turn_leaves_the_history_as_it_was():
    backend, running, hung_up = counting(), threading.Event(), threading.Event()

    def fail(batch):
        raise BackendError("injected")

    with server_on(None, backend=backend) as client:
        name, path = create(client)
        say(client, name, "one")
        assert client.chat("x" * 5000, session_id=name).status == 400
        backend.before_run = fail
        assert client.chat("fails", session_id=name).status == 500
        backend.before_run = lambda batch: (running.set(), hung_up.wait(60), threading.Event().wait(0.05))
        with closing(client.send("POST", "/v1/chat/completions", chat_body("gone", session_id=name, stream=True))):
            assert running.wait(60)
        hung_up.set()
        wait_until(lambda: client.post(f"{path}/load").status == 404)  # Returns once the turn has let go.
        backend.before_run = lambda batch: None
        assert say(client, name, "two") == "turn 2"
        assert history(client, path) == ["one", "turn 1", "two", "turn 2"]


def test_turns_at_once_do_not_interleave():
    with server_on(None, backend=counting()) as client, ThreadPoolExecutor(6) as clients:
        name, path = create(client)
        answers = dict(zip("abcdef", clients.map(lambda words: say(client, name, words), "abcdef"), strict=True))
        kept = history(client, path)
    assert kept[1::2] == [f"turn {number}" for number in range(1, 7)]
    assert dict(zip(kept[::2], kept[1::2], strict=True)) == answers


def test_a_turn_that_waits_too_long_is_a_409(monkeypatch):
    monkeypatch.setattr(sessions, "TURN_WAIT_SECONDS", 0.01)
    backend, running, go_on = counting(), threading.Event(), threading.Event()
    backend.before_run = lambda batch: (running.set(), go_on.wait(60))
    with server_on(None, backend=backend) as client, ThreadPoolExecutor(1) as clients:
        name, _ = create(client)
        first = clients.submit(say, client, name, "one")
        running.wait(60)
        refusal = client.chat("two", session_id=name)
        go_on.set()
        assert (refusal.status, refusal.json["error"]["code"], first.result()) == (409, "session_busy", "turn 1")


@pytest.mark.parametrize(("version", "words"), [(0, "damaged"), (2, "later release")])
def test_an_unreadable_save_is_named_and_kept_until_it_is_deleted(tmp_path, version, words):
    with server_on(tmp_path) as client:
        name, path = create(client)
        client.post(f"{path}/save")
    sql(tmp_path / "data/sessions.sqlite", "UPDATE sessions SET sealed = ?", frame.seal(name.encode(), version, b"{}"))
    with server_on(tmp_path) as client:
        for reply in (client.get(path), client.chat(session_id=name)):
            assert (reply.status, reply.json["error"]["code"]) == (400, "session_unreadable")
            assert words in reply.json["error"]["message"]
        assert client.request("DELETE", path).status == 200


def test_a_save_that_cannot_be_written_says_so_and_loses_nothing(tmp_path):
    (tmp_path / "file").touch()
    with server_on(tmp_path / "file", backend=counting()) as client:
        name, path = create(client)
        say(client, name, "one")
        assert "cannot be written" in client.post(f"{path}/save").json["error"]["message"]
        assert not client.get(path).json["saved"]
        assert say(client, name, "two") == "turn 2"


@pytest.fixture
def saved(tmp_path):
    with closing(SavedSessions(DataFolder(tmp_path, tmp_path / "cache"))) as store:
        yield store


def test_unsaved_sessions_expire_and_saved_ones_come_back(saved):
    now = [0]
    held = sessions.Sessions(saved, idle_seconds=100, max_bytes=1 << 20, clock=lambda: now[0])
    idle, active, kept = (held.create([]).id for _ in range(3))
    held.save(kept)
    for now[0] in (60, 120):
        held.get(active)
    assert len(held) == 1
    assert held.get(kept).id == kept
    with pytest.raises(NotFound):
        held.get(idle)


def test_sessions_are_bounded_in_number_and_bytes_and_a_running_turn_is_spared(saved, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 10)
    held = sessions.Sessions(saved, idle_seconds=100, max_bytes=10_000)
    with held.holding(held.create([]).id) as busy:
        for size, fitting in ((1, 10), (3000, 4)):
            for _ in range(30):
                held.create([{"role": "user", "content": "x" * size}])
            assert len(held) == fitting
        assert held.get(busy.id) is busy


def test_a_save_cannot_bring_back_a_session_that_is_being_deleted(saved, monkeypatch):
    held, save = sessions.Sessions(saved, idle_seconds=100, max_bytes=10_000), saved.save
    name = held.create([]).id
    deleter = threading.Thread(target=held.delete, args=(name,))
    monkeypatch.setattr(saved, "save", lambda *args: (deleter.start(), deleter.join(0.1), save(*args)))
    held.save(name)
    deleter.join()
    with pytest.raises(NotFound):
        held.get(name)


def test_saves_stop_at_the_quota_until_some_are_listed_and_deleted(tmp_path):
    large = [{"role": "user", "content": "x" * 400_000}]
    with server_on(tmp_path, "server.saved_sessions_mb=1", "cache.blocks=false") as client:
        (first, _), (second, second_path), (third, third_path) = (create(client, messages=large) for _ in range(3))
        replies = [client.post(f"/v1/sessions/{name}/save") for name in (first, second, third, second)]
        assert [reply.status for reply in replies] == [200, 200, 400, 200]
        assert replies[2].json["error"]["code"] == "session_quota_exceeded"
        assert len(history(client, third_path)) == 1
        sizes = {each["id"]: each["saved_bytes"] // 100_000 for each in client.get("/v1/sessions").json["data"]}
        assert sizes == {first: 4, second: 4, third: 0}
        client.request("DELETE", second_path)
        assert client.post(f"{third_path}/save").status == 200
    with server_on(tmp_path, "server.saved_sessions_mb=0") as client:
        assert client.post(f"{third_path}/save").status == 200  # It adds nothing.


def test_the_list_comes_in_pages(tmp_path):
    with server_on(tmp_path) as client:
        names = sorted(create(client)[0] for _ in range(5))
        for name in names[::2]:
            client.post(f"/v1/sessions/{name}/save")
        first = client.get("/v1/sessions?limit=3").json
        second = client.get(f"/v1/sessions?limit=3&after={first['data'][-1]['id']}").json
        assert [each["id"] for each in first["data"] + second["data"]] == names
        assert (first["has_more"], second["has_more"]) == (True, False)
        assert [client.get(f"/v1/sessions?limit={limit}").status for limit in ("0", "many")] == [400, 400]
