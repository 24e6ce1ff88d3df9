"""Packed weights on disk: when they are stored, and when they must not be used."""

import errno
import os
import shutil
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from reame import host
from reame.cache import upkeep, weights
from reame.cache.folder import CacheFolder
from reame.cache.weights import HUGE_PAGE, PackedWeights
from reame.ffi import kernels
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model
from tests.tiny_models import write_tiny_model

PACKED = np.arange(HUGE_PAGE // 4, dtype=np.uint32).view(np.uint8)
pytestmark = pytest.mark.skipif(host.MACOS, reason="macOS maps no file in huge pages")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Any model is large enough, and any page is huge enough."""
    monkeypatch.setattr(weights, "LEAST_BYTES", 0)
    monkeypatch.setattr(weights, "LEAST_HUGE_SHARE", 0)
    (tmp_path / "model.gguf").write_bytes(b"GGUF one")
    return CacheFolder(tmp_path / "cache", 10 << 20)


def load(folder, layout="avx2"):
    """Whether a load of the model found its weights."""
    store = PackedWeights(folder, folder.root.parent / "model.gguf")
    found = store.find(layout)
    if found is None:
        store.offer(layout, PACKED)
        return False
    assert np.array_equal(found, PACKED)
    return True


def stored_file(folder):
    assert [load(folder) for _ in range(3)] == [False, False, True]
    [path] = weights.files_folder(folder).iterdir()
    return path


def test_they_are_stored_at_the_second_load_counted_and_cleared(folder):
    stored_file(folder)
    assert upkeep.usage(folder)[-1][:3] == ("packed weights", "1 models", HUGE_PAGE)
    upkeep.clear(folder)
    assert (weights.usage(folder), load(folder)) == ((0, 0), False)


def test_another_model_and_other_kernels_do_not_use_them(folder):
    stored_file(folder)
    assert not load(folder, "neon")
    (folder.root.parent / "model.gguf").write_bytes(b"GGUF other")
    assert not load(folder)


@pytest.mark.parametrize("damage", [lambda data: data[:4096], lambda data: bytes(4096) + data[4096:], lambda _: b""])
def test_a_cut_or_changed_file_is_written_again(folder, damage):
    path = stored_file(folder)
    path.write_bytes(damage(path.read_bytes()))
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 10**7))  # The clock may not have moved yet.
    assert [load(folder) for _ in range(2)] == [False, True]


def test_a_file_that_did_not_reach_the_disk_is_not_used(folder, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert not any(load(folder) for _ in range(3))


@pytest.mark.parametrize("reason", ["a full disk", "small pages"])
def test_nothing_is_written_where_it_would_not_serve(folder, monkeypatch, reason):
    if reason == "a full disk":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=weights.MIN_FREE_DISK))
    else:
        monkeypatch.setattr(weights, "LEAST_HUGE_SHARE", 0.95)
        monkeypatch.setattr(host, "huge_file_bytes", lambda: 0)
    assert not any(load(folder) for _ in range(3))
    assert weights.usage(folder) == (0, 0)


def test_only_idle_weights_give_way_to_others(folder):
    path = stored_file(folder)
    assert not any(load(folder, "neon") for _ in range(3))
    os.utime(path, ns=(0, path.stat().st_mtime_ns))
    assert [load(folder, "neon") for _ in range(2)] == [False, True]
    assert not path.exists()


def test_a_model_computes_the_same_from_stored_weights(llama, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "MEASURED_VARIANTS", {kernels.attached().variant})
    path = write_tiny_model("qwen2", tmp_path / "tiny.gguf")
    folder.max_bytes = 1 << 30

    def logits():
        store = PackedWeights(folder, path)
        with closing(Model(path, store=store)) as model, closing(Context(model, cells=256)) as context:
            return context.run(Batch.of([Run(0, 0, range(9), 1)])).tobytes()

    packed = logits()
    assert logits() == logits() == packed
    # Changed behind the note's back, the file shows that it is what the model reads.
    [file] = weights.files_folder(folder).iterdir()
    status = file.stat()
    file.write_bytes(bytes(status.st_size))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert logits() != packed
