"""When the library is built, and from what. The compiler itself is stood in for."""

import functools
import hashlib
import http.server
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reame import host
from reame.errors import ReameError
from reame.ffi import build, source
from reame.ffi import compile as compiling


@pytest.fixture
def builds(monkeypatch, tmp_path):
    made = []

    def compile_llama(folder, compiler, options):
        made.append(folder)
        (folder / "lib").mkdir(parents=True)
        for name in build.LIBRARIES:
            (folder / "lib" / name).touch()

    monkeypatch.setenv("REAME_HOME", str(tmp_path))
    monkeypatch.setattr(compiling, "compile_llama", compile_llama)
    monkeypatch.setattr(build.os, "sync", lambda: None)
    monkeypatch.setattr(host, "cpu_features", lambda: frozenset({"avx2", "fma"}))
    return made


def test_callers_at_once_build_once(builds):
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: build.ensure_built(), range(4)))
    assert [*folders] == builds


def test_a_home_copied_to_another_cpu_is_rebuilt(builds, monkeypatch):
    first = build.ensure_built()
    monkeypatch.setattr(host, "cpu_features", lambda: frozenset({"avx2", "fma", "ibpb"}))
    assert build.ensure_built() == first
    monkeypatch.setattr(host, "cpu_features", lambda: frozenset({"avx"}))
    assert build.ensure_built() != first
    assert len(builds) == 2


@pytest.mark.parametrize("harm", ["stamp.json", "lib/libggml-cpu.so", "foreign stamp"])
def test_a_stale_or_unfinished_build_is_made_again(builds, harm):
    folder = build.ensure_built()
    if harm == "foreign stamp":
        (folder / "stamp.json").write_text(build.stamp().replace("avx2", "avx512f"))
    else:
        (folder / harm).unlink()
    assert build.ensure_built() == folder
    assert builds == [folder, folder]


def test_a_missing_compiler_says_what_to_install(builds, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(ReameError, match="apt install build-essential"):
        build.ensure_built()


@pytest.fixture
def index(monkeypatch, tmp_path):
    """A package index on loopback, with a stand-in archive that the pin is pointed at."""
    pin = source.PIN._replace(sha256=hashlib.sha256(b"the source").hexdigest())
    page = tmp_path / "index" / pin.package
    page.mkdir(parents=True)
    (page / "index.html").write_text(f'<a href="../{pin.archive}#sha256=0">{pin.archive}</a>')
    served = page.parent / pin.archive
    served.write_bytes(b"the source")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=page.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(source, "PIN", pin)
        monkeypatch.setenv("REAME_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("REAME_LLAMA_SOURCE", raising=False)
        yield served
        server.shutdown()


def test_the_source_comes_from_the_configured_index_and_is_kept(index):
    assert source.archive().read_bytes() == b"the source"
    index.unlink()
    assert source.archive().read_bytes() == b"the source"


def test_a_download_with_the_wrong_hash_is_refused_and_removed(index):
    index.write_bytes(b"something else")
    with pytest.raises(ReameError, match="sha256"):
        source.archive()
    assert not list((host.home() / "lib").iterdir())


def test_an_offline_machine_is_told_of_the_local_copy_and_can_use_it(index, monkeypatch, tmp_path):
    copy = index.rename(tmp_path / "copy.tar.gz")
    with pytest.raises(ReameError, match="REAME_LLAMA_SOURCE"):
        source.archive()
    monkeypatch.setenv("REAME_LLAMA_SOURCE", str(copy))
    assert source.archive() == copy
    copy.write_bytes(b"changed")
    with pytest.raises(ReameError, match="sha256"):
        source.archive()


def test_without_a_configured_index_pips_own_default_is_used(monkeypatch):
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    assert re.fullmatch(r"https://[\w.]+/simple/?", source._index())
