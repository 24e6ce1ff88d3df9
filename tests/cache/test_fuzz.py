"""Seeded damage to every stored file. A reader gives the truth or a miss, and never crashes."""

import random
import shutil
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from reame.cache import block_format, frame
from reame.cache.answers import AnswerStore
from reame.cache.chain import Chain
from reame.cache.data import DataFolder
from reame.cache.folder import CacheFolder
from reame.cache.saved_sessions import Save, SavedSessions
from reame.cache.worker import Worker
from reame.drafting.archive import Archive
from reame.errors import InvalidRequest
from tests.cache.support import ROOT, archive_store, block_store, flipped, state_of, text, visit

ROUNDS = 120


def mutated(rng, data):
    """Most of a database is zeros, so aim at the bytes that are not."""
    at = rng.choice([at for at in rng.choices(range(len(data)), k=300) if data[at]] or [0])
    kind = rng.randrange(8)
    if kind == 0:
        return data[:at]
    if kind == 1:
        return data[:at] + rng.randbytes(16) + data[at + 16 :]
    return flipped(data, at, rng.randrange(8))


def damaged_copies(original, pattern, caplog):
    rng, copy = random.Random(pattern), original.with_name("copy")
    for _ in range(ROUNDS):
        shutil.copytree(original, copy)
        victim = rng.choice(sorted(copy.glob(pattern)))
        victim.write_bytes(mutated(rng, victim.read_bytes()))
        yield copy
        shutil.rmtree(copy)
    assert not [record.exc_info for record in caplog.records if record.levelname == "ERROR"]


def test_a_block_with_any_damage_is_refused():
    chain, rng = Chain(ROOT, text(1, 64), 64), random.Random(0)
    name, sealed = chain.key(64), block_format.encode(chain, 0, 64, bytes(rng.choices(range(9), k=999)))
    for damaged in (*(flipped(sealed, at, at % 8) for at in range(len(sealed))), *(sealed[:at] for at in range(400))):
        with pytest.raises(frame.Damaged):
            block_format.decode(damaged, name, chain, 64)


def test_rubbish_under_a_right_checksum_cannot_crash_the_block_reader():
    chain, rng, refused = Chain(ROOT, text(1, 64), 64), random.Random(0), 0
    name = chain.key(64)
    payload = bytes(frame.unseal(name, 1, block_format.encode(chain, 0, 64, bytes(rng.choices(range(9), k=999)))))
    for _ in range(2000):
        try:
            assert len(block_format.decode(frame.seal(name, 1, mutated(rng, payload)), name, chain, 64)) == 999
        except frame.Damaged:
            refused += 1
    assert refused > 500


def test_a_damaged_index_never_leads_to_a_wrong_block(tmp_path, caplog):
    prompts, whole = [text(seed, 192) for seed in range(6)], 0
    with block_store(tmp_path / "cache") as store:
        for prompt in prompts[:-1]:
            visit(store, prompt, size=20)
    for folder in damaged_copies(tmp_path / "cache", "*.sqlite", caplog):
        with block_store(folder) as store:
            for prompt in prompts:
                prefix = store.locate(prompt)
                states = [(store.read(prefix.chain, ref), -(-ref.stop // 64) * 64) for ref in prefix.blocks]
                assert all(state in (None, state_of(prefix, stop, 20)) for state, stop in states)
                whole += prefix.length == 192
            visit(store, prompts[-1], size=20)
    assert 0 < whole < 5 * ROUNDS


@pytest.mark.parametrize("pattern", ["*.sqlite", "archive-v2/*"])
def test_a_damaged_archive_only_guesses_worse(tmp_path, caplog, pattern):
    with archive_store(tmp_path / "cache", 8) as (store, _):
        for seed in range(9):
            store.add([], text(seed, 100))
    for folder in damaged_copies(tmp_path / "cache", pattern, caplog):
        with archive_store(folder, 8) as (store, worker):
            store.add([], text(9, 400))
            worker.flush()
            for seed in range(10):
                guesses = Archive(store, 259).guesses(SimpleNamespace(tokens=text(seed, 30)))
                assert all(0 <= guess.token < 259 for guess in guesses)


def test_damaged_sessions_are_true_or_refused_and_never_removed(tmp_path, caplog):
    histories = {f"sess_{number}": [{"role": "user", "content": str(number) * 50}] for number in range(5)}
    with closing(SavedSessions(DataFolder(tmp_path / "cache", tmp_path))) as saved:
        for name, messages in histories.items():
            saved.save(name, Save(messages, False))
    for folder in damaged_copies(tmp_path / "cache", "*.sqlite", caplog):
        with closing(SavedSessions(DataFolder(folder, tmp_path))) as saved:
            for name, messages in histories.items():
                with suppress(InvalidRequest):
                    assert saved.load(name) in (Save(messages, False), None)
        assert (folder / "sessions.sqlite").exists()


def test_damaged_answers_are_true_or_missing(tmp_path, caplog):
    def look_up_and_store(path):
        worker = Worker(folder := CacheFolder(path, 1 << 30))
        with closing(AnswerStore(folder, worker, ROOT)) as store:
            for number in range(1, 6):
                assert store.get(store.name(number)) in (bytes([number]) * 50, None)
                store.put(store.name(number), bytes([number]) * 50)
            worker.close(60)

    look_up_and_store(tmp_path / "cache")
    for folder in damaged_copies(tmp_path / "cache", "*.sqlite", caplog):
        look_up_and_store(folder)
