"""version_1.zip is a cache folder as the first release wrote it. Never make it anew: add one for a new version."""

import json
import random
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from blake3 import blake3

from reame.cache import block_format, keys, upkeep
from reame.cache.answers import AnswerStore
from reame.cache.folder import CacheFolder
from reame.cache.worker import Worker
from reame.drafting.archive import Archive
from reame.engine.request import Answer, Choice, Tally, Vote
from reame.engine.runtime import running
from reame.sampling.sampler import Logprob
from tests.cache.support import ROOT, archive_store, block_store, server_on
from tests.fakes import FakeBackend, replying
from tests.harness import chat_body, make_config

CHAT = "/v1/chat/completions"


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version_1.zip"), tmp_path)
    return CacheFolder(tmp_path, 1 << 30)


def test_blocks_and_their_index(folder):
    with block_store(folder.root) as store:
        prefix = store.locate(list(range(90)))
        assert [(ref.start, ref.stop) for ref in prefix.blocks] == [(0, 64), (64, 90)]
        assert [store.read(prefix.chain, ref) for ref in prefix.blocks] == [b"first state" * 9, b"second state"]


@pytest.mark.parametrize("size", [0, 1, 2, 600_001])
def test_a_state_of_any_size_comes_back(size):
    chain, state = keys.Chain(ROOT, [1, 2], 64), random.Random(0).randbytes(size)
    assert block_format.decode(block_format.encode(chain, 0, 2, state), chain.key(2), chain, 2) == state


def test_the_archives_table_and_journal(folder):
    with archive_store(folder.root) as (store, _):
        assert [len(table.keys) for table in store.tables] == [600, 20]
        for first in (1100, 2000):
            [guess] = Archive(store, 3000).guesses(SimpleNamespace(tokens=list(range(first, first + 15))))
            assert (guess.token, guess.buckets[0]) == (first + 15, "longest level 5")


def test_answers(folder):
    worker = Worker(folder)
    with closing(AnswerStore(folder, worker, ROOT)) as store:
        answer = msgspec.msgpack.decode(store.get(store.name("facts")), type=Answer)
        worker.close(60)
    assert answer == Answer(
        [Choice("42", "stop", [Logprob(5, -0.5, [(5, -0.5)])])], 1, Tally(2, 3, 0, [Vote("42", [0, 1])])
    )


def test_saved_sessions(folder):
    with server_on(folder.root) as client:
        assert client.get("/v1/sessions/sess_1").json["messages"] == [{"role": "user", "content": "perché?"}]


def test_notes_and_totals(folder):
    assert keys.read_note(folder, keys.digest("note")) == b"a fact"
    assert [part.entries for part in upkeep.usage(folder)] == [
        "2 blocks",
        "1 answers",
        "620 tokens",
        "0 entries",
        "1 sessions",
    ]


@pytest.mark.parametrize("settings", [[], ["server.api_key=k", "server.api_keys.other=o"]], ids=["no key", "first key"])
def test_a_folder_that_the_first_releases_server_filled_opens_and_hits(tmp_path, settings):
    """That server ran on the fake backend. It answered one chat, and one turn of a session that was then saved."""
    shutil.unpack_archive(Path(__file__).with_name("served_by_first_release.zip"), tmp_path)
    key = {"Authorization": "Bearer k"}
    with server_on(tmp_path, *settings, backend=FakeBackend(replying("ZQXJKVWBFG"))) as client:
        chat = client.request("POST", CHAT, chat_body("A long document. " * 10 + "What is it?"), key).json
        assert chat["usage"]["prompt_tokens_details"]["cached_tokens"] == chat["usage"]["prompt_tokens"] - 1
        assert chat["usage"]["completion_tokens_details"]["accepted_prediction_tokens"] > 0  # From the archive.
        assert not chat["reame"].get("stored_answer")  # That release may have answered differently.
        [session] = client.get("/v1/sessions", **key).json["data"]
        turn = client.request("POST", CHAT, chat_body("Who am I?", session_id=session["id"]), key).json
        assert turn["usage"]["prompt_tokens_details"]["cached_tokens"] > 90
        assert len(client.get(f"/v1/sessions/{session['id']}", **key).json["messages"]) == 5


def test_a_real_models_blocks_keep_their_names(model_path, tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "model_digest", lambda *_: bytes(32))
    with running(make_config(tmp_path, f"model.path={model_path}", "model.context_length=256")) as runtime:
        root = runtime.engine.stores.blocks.locate([1]).chain.key(0)
    assert root == blake3(json.dumps(["state", "00" * 32, "f16", False, 1]).encode()).digest()
