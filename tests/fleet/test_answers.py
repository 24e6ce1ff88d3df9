"""Stored answers and the archive."""

import msgspec
import numpy as np
import pytest

from reame.cache import frame, keys
from reame.engine.request import Choice, Generated
from reame.sampling.sampler import Logprob
from tests.fakes import VOCAB_SIZE, FakeBackend, replying
from tests.fleet.nodes import document
from tests.harness import wait_until

TEXT = document(40)
SPEECH = "Quick zephyrs blow, vexing daft Jim; five boxing wizards jump at my big sphinx of quartz."


def archived(node):
    node.settle()
    return sum(len(table.keys) for table in node.stores.archive.tables)


def test_an_answer_given_on_one_node_is_replayed_on_another_and_kept_there(node, store):
    first, second = node(), node()
    original = first.complete(TEXT, logprobs=2)
    first.settle()
    replay = second.complete(TEXT, logprobs=2)
    assert (replay["choices"], replay["reame"]["stored_answer"]) == (original["choices"], True)
    store.stop()
    assert second.complete(TEXT, logprobs=2)["reame"]["stored_answer"]
    assert second.backend.rows == 0


def test_an_answer_is_not_replayed_for_another_model_or_namespace(node):
    node().reused(TEXT)
    assert not node(model=b"another").complete(TEXT)["reame"]["stored_answer"]
    assert not node("arca.namespace=other").complete(TEXT)["reame"]["stored_answer"]


def with_logprob(*logprob):
    return msgspec.msgpack.encode(Generated([Choice("x", "stop", [Logprob(*logprob)])], 1))


@pytest.mark.parametrize(
    ("payload", "sealed"),
    [
        (with_logprob(1, 0.0, []), False),
        (b"\xc1 not msgpack", True),
        (msgspec.msgpack.encode({"choices": 3}), True),
        (msgspec.msgpack.encode(Generated([], 0)), True),
        (with_logprob(VOCAB_SIZE, 0.0, []), True),
        (with_logprob(1, 0.0, [(-1, 0.0)]), True),
    ],
    ids=["no frame", "junk", "shape", "empty", "token", "alternative"],
)
def test_a_damaged_answer_is_a_miss_and_is_replaced(node, store, payload, sealed):
    first, second = node(), node()
    first.reused(TEXT, logprobs=1)
    [key] = store.entries("answer")
    good, name = store.client.get(key), bytes.fromhex(key.decode().rpartition(":")[2])
    store.client.set(key, frame.seal(name, 1, payload) if sealed else payload)
    assert not second.complete(TEXT, logprobs=1)["reame"]["stored_answer"]
    second.settle()
    assert (second.counts["values_damaged"], store.client.get(key)) == (1, good)


def test_one_nodes_answers_draft_anothers(node):
    first, second = (node(backend=FakeBackend(replying(SPEECH))) for _ in range(2))
    for question in "abc":
        first.http.chat(question)
    wait_until(lambda: archived(second) >= 3 * len(SPEECH))
    assert second.http.chat("d").json["choices"][0]["message"]["content"] == SPEECH
    assert second.engine.scheduler.stats.drafts_accepted["archive"] > len(SPEECH) // 2


def test_each_answer_enters_each_archive_once_across_restarts(node, tmp_path):
    first, second = node(), node(folder=tmp_path / "b")
    first.stores.archive.add(TEXT, [1] * 10)
    second.stores.archive.add(TEXT, [2] * 100)
    wait_until(lambda: archived(first) == archived(second) == 110)
    second.close()
    second = node(folder=tmp_path / "b")
    first.stores.archive.add(TEXT, [3] * 1000)
    wait_until(lambda: archived(second) >= 1110)
    assert archived(first) == archived(second) == 1110


def test_damaged_archive_entries_are_passed_over(node, store):
    first = node()
    first.stores.archive.add(TEXT, [1] * 10)
    first.settle()
    [stream] = store.entries("archive")
    payloads = b"odd", bytes(49), np.full(20, VOCAB_SIZE, "<u4").tobytes(), bytes(1 << 16)
    for sealed in (b"junk", *(frame.seal(stream, 2, keys.scope_tag(""), payload) for payload in payloads)):
        store.client.xadd(stream, {"node": "x", "text": sealed})
    store.client.xadd(stream, {"other": "field"})
    first.stores.archive.add(TEXT, [2] * 100)
    second = node()
    wait_until(lambda: archived(second) >= 110)
    assert (archived(second), second.counts["values_damaged"]) == (110, 6)
