import itertools
import threading
from contextlib import closing

import pytest

from reame.cache.folder import CacheFolder
from reame.documents import worker
from reame.documents.read import read_bytes
from reame.documents.read_ahead import AHEAD, read_ahead
from reame.errors import InvalidRequest


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(worker.host, "available_memory", lambda: 8 << 30)
    monkeypatch.setattr(worker, "_pools", {})
    yield
    worker.stop()


def test_files_come_in_order_and_a_bad_one_fails_alone():
    contents = [b"%PDF-1.7" if number == 3 else b"<p>%d" % number for number in range(20)]
    found = list(read_ahead(contents, lambda content: read_bytes(content, "a.html").text))
    assert [content for content, _ in found] == contents
    assert isinstance(found.pop(3)[1], InvalidRequest)
    assert [text for _, text in found] == [str(number) for number in range(20) if number != 3]


def test_files_are_read_together_and_only_a_little_ahead():
    together, files = threading.Barrier(2, timeout=30), itertools.count()
    with closing(read_ahead(files, lambda number: number > 1 or together.wait())) as found:
        assert [next(found)[0], next(found)[0]] == [0, 1]
    assert next(files) == 2 * AHEAD


def test_a_fault_of_the_caller_is_raised():
    with pytest.raises(ZeroDivisionError):
        list(read_ahead([0], lambda number: 1 / number))


def test_scopes_share_no_stored_text(tmp_path, monkeypatch):
    cache, parsed, parse = CacheFolder(tmp_path, 64 << 20), [], worker.parse
    monkeypatch.setattr(worker, "parse", lambda source: parsed.append(source.name) or parse(source))
    for name, scope in ("first.html", "a"), ("again.html", "a"), ("other.html", "b"):
        assert read_bytes(b"<p>One", name, cache=cache, scope=scope).text == "One"
    assert parsed == ["first.html", "other.html"]
