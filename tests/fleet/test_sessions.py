import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from reame.cache import frame
from reame.fleet import recovery
from reame.fleet.histories import Histories
from tests.fakes import FakeBackend, replying
from tests.harness import wait_until


class Front:
    """One node's view of one session."""

    def __init__(self, node, session_id):
        self.node, self.id, self._path = node, session_id, f"/v1/sessions/{session_id}"

    def say(self, text):
        return self.node.http.chat(text, session_id=self.id)

    def save(self):
        return self.node.http.post(f"{self._path}/save")

    def load(self):
        return self.node.http.post(f"{self._path}/load")

    def get(self):
        return self.node.http.get(self._path)

    def delete(self):
        return self.node.http.request("DELETE", self._path)

    def turns(self):
        return [message["content"] for message in self.get().json["messages"] if message["role"] == "user"]


@pytest.fixture
def talker(node):
    return lambda *settings, **options: node(*settings, backend=FakeBackend(replying("ok")), **options)


@pytest.fixture
def fronts(talker):
    """Two nodes, and a session with one turn that the first has saved."""
    first = talker()
    session_id = first.http.post("/v1/sessions").json["id"]
    a, b = Front(first, session_id), Front(talker(), session_id)
    a.say("one")
    assert b.get().status == 404
    assert a.save().json["shared"] is True
    return a, b


def refusal(reply):
    return reply.status, reply.json["error"]["code"]


def restart(store, *fronts):
    store.start()
    wait_until(lambda: all(front.node.link.up for front in fronts))


def test_any_node_continues_a_saved_session(fronts, talker):
    a, b = fronts
    assert b.say("two").status == 200
    assert b.save().json["shared"] is True
    assert Front(talker(model=b"another"), a.id).turns() == ["one", "two"]
    assert Front(talker("arca.namespace=other"), a.id).get().status == 404


def test_a_session_never_expires_and_its_key_hides_its_id(fronts, store):
    [key] = store.entries("session")
    assert store.client.ttl(key) == -1
    assert fronts[0].id.removeprefix("sess_").encode() not in key


@pytest.mark.parametrize("touch", [Front.get, Front.save, Front.load, lambda front: None])
def test_a_stale_copy_catches_up_before_it_is_used(fronts, touch):
    a, b = fronts
    b.say("two")
    b.save()
    if reply := touch(a):
        assert len(reply.json["messages"]) == 4
    a.say("three")
    assert a.save().status == 200
    assert b.turns() == ["one", "two", "three"]


def test_copies_that_have_diverged_conflict_until_one_is_loaded(fronts):
    a, b = fronts
    a.say("from a")
    b.say("from b")
    assert b.save().status == 200
    assert refusal(a.save()) == refusal(a.say("more")) == (409, "session_conflict")
    assert (a.turns(), b.turns()) == (["one", "from a"], ["one", "from b"])
    assert a.load().json["saved"]
    assert a.say("more").status == 200
    assert a.turns() == ["one", "from b", "more"]


def test_a_save_that_slips_in_between_read_and_write_is_not_overwritten(fronts, monkeypatch):
    a, b = fronts
    a.say("from a")
    b.say("from b")
    swap = Histories._swap

    def overtaken(*args):
        monkeypatch.setattr(Histories, "_swap", swap)
        assert b.save().status == 200
        return swap(*args)

    monkeypatch.setattr(Histories, "_swap", overtaken)
    assert a.save().status == 409


def test_of_two_saves_at_once_exactly_one_wins(fronts):
    with ThreadPoolExecutor(2) as pool:
        for turn in range(5):
            for number, front in enumerate(fronts):
                front.load()
                front.say(f"{turn} {number}")
            assert sorted(reply.status for reply in pool.map(Front.save, fronts)) == [200, 409]


def test_with_autosave_each_turn_may_go_to_any_node_and_a_turn_that_is_overtaken_fails(talker):
    first, second = talker("arca.autosave=true"), talker("arca.autosave=true")
    session_id = first.http.post("/v1/sessions").json["id"]
    a, b = Front(first, session_id), Front(second, session_id)
    assert [front.say(text).status for front, text in ((b, "one"), (a, "two"), (b, "three"))] == [200] * 3

    def overtake(batch):
        first.backend.before_run = lambda batch: None
        b.say("quick")

    first.backend.before_run = overtake
    assert refusal(a.say("slow")) == (409, "session_conflict")
    assert a.say("slow").status == 200
    assert a.turns() == b.turns() == ["one", "two", "three", "quick", "slow"]


def test_without_redis_a_save_is_durable_and_says_that_it_is_not_shared(fronts, store):
    a, b = fronts
    store.stop()
    assert a.say("two").status == 200
    reply = a.save().json
    assert (reply["saved"], reply["shared"]) == (True, False)
    assert b.get().status == 503
    restart(store, a, b)
    assert a.get().json["shared"] is True
    assert b.turns() == ["one", "two"]


def test_saves_made_apart_during_an_outage_conflict_afterwards(fronts, store):
    a, b = fronts
    b.get()
    store.stop()
    for front, text in zip(fronts, "ab", strict=True):
        front.say(text)
        front.save()
    restart(store, a, b)
    assert sorted([a.save().status, b.save().status]) == [200, 409]
    assert (a.turns(), b.turns()) == (["one", "a"], ["one", "b"])


def test_a_redis_restored_from_an_old_snapshot_takes_no_turn_away(fronts, store):
    a, b = fronts
    [key] = store.entries("session")
    old = store.client.get(key)
    a.say("two")
    a.save()
    store.client.set(key, old)
    assert len(a.load().json["messages"]) == 4
    assert b.turns() == ["one", "two"]


def test_a_full_redis_is_reported_by_save(fronts, store):
    a, _ = fronts
    store.client.config_set("maxmemory", 1)
    a.say("two")
    assert a.save().json["shared"] is False


def test_a_deleted_session_is_gone_from_every_node(fronts, store, talker):
    a, b = fronts
    b.get()
    assert Front(talker(), a.id).delete().json["shared"] is True
    assert refusal(a.say("two")) == refusal(b.save()) == refusal(b.delete()) == (404, "session_not_found")
    assert [b"one" in store.client.get(key) for key in store.entries("session")] == [False]


def test_a_session_that_redis_had_lost_stays_deleted(fronts, store):
    a, b = fronts
    b.get()
    store.client.delete(*store.entries("session"))
    assert a.delete().json["shared"] is True
    assert (b.get().status, a.get().status) == (404, 404)


def test_a_session_that_leaves_memory_during_a_get_is_not_deleted(fronts, monkeypatch):
    a, b = fronts
    b.say("two")
    b.save()
    sessions = a.node.service.session_service.store
    find = sessions._find

    def found_then_evicted(session_id):
        monkeypatch.setattr(sessions, "_find", find)
        session = find(session_id)
        del sessions._local._live[session_id]
        return session

    monkeypatch.setattr(sessions, "_find", found_then_evicted)
    assert a.get().status == 200
    assert a.turns() == b.turns() == ["one", "two"]


def test_deleting_an_unknown_session_stores_nothing(talker, store):
    assert Front(talker(), "sess_0").delete().status == 404
    assert not store.entries()


def test_a_deletion_that_redis_missed_says_so(fronts, store):
    a, b = fronts
    store.stop()
    assert a.delete().json["shared"] is False
    assert b.delete().status == 503


def test_a_deletion_that_redis_missed_is_passed_on_later(fronts, store):
    a, b = fronts
    b.get()
    store.stop()
    a.delete()
    restart(store, a, b)
    assert (b.get().status, a.get().status) == (404, 404)


@pytest.mark.parametrize("value", [None, [], {}, {"messages": [3]}, {"messages": [{"role": "user"}]}])
def test_a_damaged_session_is_a_miss_until_a_good_copy_replaces_it(fronts, store, value):
    a, b = fronts
    [key] = store.entries("session")
    store.client.set(key, b"junk" if value is None else frame.seal(a.id.encode(), 1, json.dumps(value).encode()))
    assert b.get().status == 404
    assert a.turns() == b.turns() == ["one"]


def test_a_session_from_a_later_release_is_left_alone(fronts, store):
    a, _ = fronts
    [key] = store.entries("session")
    store.client.set(key, later := frame.seal(a.id.encode(), 2, b"new"))
    assert a.save().json["shared"] is False
    assert store.client.get(key) == later


@pytest.fixture
def autosaved(talker):
    """Turn one went to the first node, and turn two to the second."""
    first, second = talker("arca.autosave=true"), talker("arca.autosave=true")
    session_id = first.http.post("/v1/sessions").json["id"]
    a, b = Front(first, session_id), Front(second, session_id)
    a.say("one")
    return a, b


def flush(store, fronts):
    store.client.flushall()


def evict(store, fronts):
    store.client.delete(*store.entries("session"))


def lose_in_a_restart(store, fronts):
    store.stop()
    restart(store, *fronts)


@pytest.mark.parametrize("lose", [flush, evict, lose_in_a_restart])
def test_a_turn_that_redis_has_lost_comes_back_from_the_node_that_took_it(autosaved, store, lose):
    a, b = autosaved
    b.say("two")
    lose(store, autosaved)
    assert a.say("three").status == 200
    assert a.turns() == b.turns() == ["one", "two", "three"]


def test_a_turn_that_a_snapshot_lacks_comes_back_too(autosaved, store):
    a, b = autosaved
    store.client.save()
    b.say("two")
    lose_in_a_restart(store, autosaved)
    assert a.say("three").status == 200
    assert a.turns() == ["one", "two", "three"]


@pytest.mark.parametrize("comes_back", [True, False])
def test_while_that_node_is_away_turns_are_refused_unless_forced(autosaved, store, talker, monkeypatch, comes_back):
    a, b = autosaved
    b.say("two")
    other = Front(a.node, a.node.http.post("/v1/sessions").json["id"])
    b.node.close()
    with monkeypatch.context() as patch:
        patch.setattr(recovery, "WAIT_SECONDS", 0.2)
        store.client.flushall()
        assert {refusal(reply) for reply in (a.say("three"), a.save(), a.load())} == {(409, "session_unconfirmed")}
        assert (a.turns(), a.get().json["shared"]) == (["one"], False)
        assert refusal(Front(talker(), a.id).say("three")) == (409, "session_unconfirmed")
        assert Front(a.node, a.node.http.post("/v1/sessions").json["id"]).say("new").status == 200
        if comes_back:
            talker(folder=b.node.config.cache.directory)
            wait_until(lambda: other.say("hi").status == 200)
        else:
            assert a.node.http.post(f"/v1/sessions/{a.id}/save", force=True).json["shared"] is True
        assert a.say("three").status == 200
        assert a.turns() == (["one", "two", "three"] if comes_back else ["one", "three"])


def test_with_autosave_no_turn_is_taken_that_other_nodes_could_miss(autosaved, store):
    a, b = autosaved
    b.say("two")
    store.client.config_set("maxmemory", 1)
    assert a.say("not kept").status == 503
    store.stop()
    assert refusal(b.say("three")) == (409, "session_unconfirmed")
    assert a.turns() == b.turns() == ["one", "two"]


@pytest.mark.parametrize("lose", [flush, evict])
def test_a_deleted_session_stays_deleted_when_redis_loses_its_tombstone(fronts, store, lose):
    a, b = fronts
    b.get()
    a.delete()
    lose(store, fronts)
    assert [b.get().status, a.get().status, b.say("two").status] == [404] * 3


def test_a_session_with_a_tool_call_that_has_no_id_loads_on_another_node(talker):
    first, call = talker(), {"function": {"name": "f", "arguments": "{}"}}
    made = first.http.post("/v1/sessions", messages=[{"role": "assistant", "tool_calls": [call]}]).json
    Front(first, made["id"]).save()
    assert Front(talker(), made["id"]).get().json["messages"] == made["messages"]
