"""What one scope shares through Redis reaches the same scope on other nodes, and no other."""

from tests.fleet.nodes import document
from tests.harness import wait_until

KEYS = "server.api_keys.ann=a", "server.api_keys.bob=b"


def test_blocks(node):
    first, second = node("cache.answers=false"), node("cache.answers=false")
    first.reused(document(200), cache_salt="x")
    assert [second.reused(document(200), cache_salt=salt) for salt in (None, "y", "x")] == [0, 0, 199]


def test_answers_and_the_archive(node):
    first, second = node(), node()
    first.complete(document(20), cache_salt="x")
    first.settle()
    [scope] = {slot.scope for slot in first.engine.scheduler.pool.slots if slot.length}

    def archived(scope):
        return sum(len(table.keys) for table in second.stores.archive.of_scope(scope).tables)

    wait_until(lambda: archived(scope) == 3)
    assert archived("") == 0
    replies = [second.complete(document(20), cache_salt=salt) for salt in (None, "y", "x")]
    assert [bool(reply["reame"].get("stored_answer")) for reply in replies] == [False, False, True]


def test_sessions(node):
    first, second = node(*KEYS, "arca.autosave=true"), node(*KEYS)
    name = first.http.request("POST", "/v1/sessions", {}, {"x-api-key": "a"}).json["id"]
    for method in ("GET", "DELETE"):
        replies = [second.http.request(method, f"/v1/sessions/{name}", None, {"x-api-key": key}) for key in "ba"]
        assert [reply.status for reply in replies] == [404, 200]
