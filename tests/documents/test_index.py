import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reame.cache import indexes, texts, upkeep
from reame.cache.folder import CacheFolder
from reame.documents import index as index_module
from reame.documents.index import FolderIndex, Storage
from reame.errors import Cancelled
from tests.cache.support import files_holding
from tests.fake_embedder import FakeEmbedder


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "docs" / "lease").mkdir(parents=True)
    (root / "flat.txt").write_text("A cover page.\fThe rent is 900.")
    for number in range(5):
        (root.parent / f"{number}.txt").write_text(f"Order K{number} has shipped.")
    return root.parent


@pytest.fixture
def cache(tmp_path):
    return CacheFolder(tmp_path / "cache", 64 << 20)


@pytest.fixture
def work(monkeypatch):
    """The names of the files that were read, and the texts that were embedded."""
    done, read, embed = [], index_module.read, FakeEmbedder.embed
    monkeypatch.setattr(
        index_module, "read", lambda path, **more: done.append(path.split("/")[-1]) or read(path, **more)
    )
    monkeypatch.setattr(FakeEmbedder, "embed", lambda self, texts: done.extend(texts) or embed(self, texts))
    return done


def opened(root, cache, scope="", embed=None):
    return FolderIndex(root, embed or FakeEmbedder().embed, cache and Storage(cache, scope, b"embedder"))


def best(index, query):
    index.refresh()
    return index.find(query, 1)[0][:3]


@pytest.mark.parametrize("stored", [True, False])
def test_it_follows_added_changed_and_deleted_files(root, cache, stored):
    index = opened(root, cache if stored else None)
    assert best(index, "rent") == ("lease/flat.txt", 2, "The rent is 900.")
    (root / "lease/flat.txt").write_text("The rent is 950.")
    assert best(index, "rent") == ("lease/flat.txt", 1, "The rent is 950.")
    (root / "pets.txt").write_text("No cats.")
    assert best(index, "cats")[0] == "pets.txt"
    shutil.rmtree(root / "lease")
    index.refresh()
    assert not [found for found in index.find("rent", 99) if "rent" in found.text]
    assert cache.root.exists() == stored


@pytest.mark.parametrize("change", ["delete", "edit", "spoil"])
def test_words_that_leave_the_folder_leave_the_cache(root, cache, change):
    (secret := root / "safe.html").write_text("<p>The password is zebrawood.</p>")
    forgotten = []
    index = FolderIndex(root, FakeEmbedder().embed, Storage(cache, "", b"", None, lambda: forgotten.append(True)))
    best(index, "password")
    text_key = index_module.read(secret).cache_key
    assert texts.get(cache, text_key) and files_holding(cache.root, b"zebrawood")
    forgotten.clear()
    (root / "new.txt").write_text("Adding a file erases nothing.")
    index.refresh()
    assert not forgotten
    if change == "delete":
        secret.unlink()
    else:
        secret.write_bytes(b"<p>The password is gone.</p>" if change == "edit" else b"%PDF-\0\1\2")
    index.refresh()
    assert forgotten and not texts.get(cache, text_key) and not files_holding(cache.root, b"zebrawood")


def test_a_later_start_works_only_on_what_has_changed(root, cache, work):
    best(opened(root, cache), "rent")
    work.clear()
    (root / "lease/flat.txt").write_text("A cover page.\fThe rent is 950.")
    assert best(opened(root, cache), "rent")[2] == "The rent is 950."
    assert work == ["flat.txt", "The rent is 950.", "rent"]


def test_a_large_folder_embeds_only_a_shortlist(root, cache, work, monkeypatch):
    monkeypatch.setattr(index_module, "ALL_EMBEDDED", 3)
    assert best(opened(root, cache), "K3")[0] == "3.txt"
    assert [text for text in work if not text.endswith(".txt")] == ["Order K3 has shipped.", "K3"]


@pytest.mark.parametrize("all_embedded", [3, 300])
def test_a_passage_that_shares_no_word_is_found(root, cache, monkeypatch, all_embedded):
    def about_housing(texts):
        return np.array([["rent" in text or "pay" in text] for text in texts], np.float32)

    monkeypatch.setattr(index_module, "ALL_EMBEDDED", all_embedded)
    assert best(opened(root, cache, embed=about_housing), "What do I pay?")[2] == "The rent is 900."


def test_a_files_name_tells_like_passages_apart_and_copies_come_once(root, cache):
    for name in "acme", "zenith":
        (root / f"{name}_contract.txt").write_text("Notice takes a month.")
    found = opened(root, cache).find("notice for Zenith", 2)
    assert found[0].path == "zenith_contract.txt" and "Notice" not in found[1].text


def test_an_unreadable_file_is_named_once_and_its_old_text_is_dropped(root, cache, caplog):
    index = opened(root, cache)
    best(index, "K1")
    (root / "1.txt").write_bytes(b"\0\1\2")
    assert [best(index, "K1 rent")[0] for _ in range(2)] == ["lease/flat.txt"] * 2
    assert [record.message.split(":")[0] for record in caplog.records] == ["1.txt is left out"]
    (root / "1.txt").write_text("K1 is mended.")
    assert best(index, "K1")[2] == "K1 is mended."


def test_scopes_share_nothing_and_the_cache_command_shows_and_clears_them(root, cache, work):
    index = opened(root, cache)
    best(index, "rent")
    best(opened(root, cache, "other"), "rent")
    assert work.count("flat.txt") == 2
    assert {part.part: part.entries for part in upkeep.usage(cache)}["folder indexes"] == "2 folders"
    assert files_holding(cache.root, b"The rent")
    upkeep.clear(cache)
    assert not files_holding(cache.root, b"The rent")
    assert index.find("rent", 1)[0].path == "lease/flat.txt"


def test_a_damaged_index_is_made_again(root, cache, caplog):
    best(opened(root, cache), "rent")
    [path] = indexes.files_folder(cache).glob("*.sqlite")
    path.write_bytes(b"rubbish" * 1000)
    assert best(opened(root, cache), "rent")[0] == "lease/flat.txt"
    assert files_holding(cache.root, b"The rent") and not caplog.records


def test_a_cache_that_fails_or_is_too_small_costs_one_warning(root, tmp_path, caplog):
    (tmp_path / "file").touch()
    for cache in CacheFolder(tmp_path / "file", 64 << 20), CacheFolder(tmp_path / "small", (1 << 20) + 9999):
        caplog.clear()
        index = opened(root, cache)
        assert [best(index, "rent")[0] for _ in range(2)] == ["lease/flat.txt"] * 2
        assert (len(caplog.records), indexes.usage(cache)) == (1, (0, 0))


def test_indexes_keep_to_their_budget(root, tmp_path):
    cache = CacheFolder(tmp_path / "cache", 3 << 20)
    for scope in "abcdefghijkl":
        best(opened(root, cache, scope), "rent")
    count, size = indexes.usage(cache)
    assert 1 < count < 12 and size <= cache.budget("indexes")


def test_a_cache_inside_the_folder_is_no_document(root, caplog):
    index = opened(root, CacheFolder(root / "cache", 64 << 20))
    best(index, "rent")
    best(index, "rent")
    assert index.file_count == 6 and not caplog.records


def test_a_caller_that_leaves_does_not_leave_half_an_index(root):
    index, leaves = opened(root, None), iter([False, False, True])
    with pytest.raises(Cancelled):
        index.refresh(lambda: next(leaves))
    assert index.find("rent", 1)[0].path == "lease/flat.txt"


OTHER_PROCESS = """
import sys
from pathlib import Path
from tests.documents.test_index import CacheFolder, best, opened
index = opened(Path(sys.argv[1]), CacheFolder(Path(sys.argv[2]), 64 << 20))
print(flush=True)
assert all(best(index, f"K{number}")[0] == f"{number}.txt" for number in range(0, 200, 10))
"""


def test_threads_and_processes_share_one_index(root, cache):
    for number in range(200):
        (root / f"{number}.txt").write_text(f"Order K{number} has shipped.")
    both = [opened(root, cache), opened(root, cache)]
    with subprocess.Popen([sys.executable, "-c", OTHER_PROCESS, root, cache.root], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with ThreadPoolExecutor(4) as threads:
            found = list(threads.map(lambda number: best(both[number % 2], f"K{number}")[0], range(20)))
    assert (found, other.returncode) == ([f"{number}.txt" for number in range(20)], 0)
    assert len(both[0].find("order", 999)) == 202 and not cache.failures
