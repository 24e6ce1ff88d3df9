"""Addresses, passwords, TLS, and the real runtime."""

import logging
import subprocess
import sys
import traceback

import pytest

from reame import config
from reame.errors import ReameError
from reame.fleet import address
from reame.fleet.link import Link
from reame.jobs.service import open_service
from reame.protocols import completions, sessions
from reame.service.events import Caller
from tests.fleet.nodes import document
from tests.fleet.servers import free_port
from tests.harness import call, make_config

TEXT = document(100)
SECRET = "hunter2"


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("cache:7000", {"host": "cache", "port": 7000, "db": 0, "password": None}),
        ("redis://[::1]/3", {"host": "::1", "port": 6379, "db": 3}),
        ("redis://me:p%2Fw@d@cache", {"host": "cache", "username": "me", "password": "p/w@d"}),
        ("rediss://cache?ssl_ca_certs=/ca.pem", {"ssl": True, "ssl_ca_certs": "/ca.pem"}),
    ],
)
def test_addresses(remote, expected):
    assert expected.items() <= address.parse(remote).items()


def shown(action, *args):
    with pytest.raises(ReameError) as caught:
        action(*args)
    return "".join(traceback.format_exception(caught.value, limit=0))


@pytest.mark.parametrize(
    "remote",
    ["http://:S@h", "redis://:S", "redis://:S/x@h", "redis://S:1#x@h", "rediss://S:1?x@h", "h?password=S", ":S@h:x"],
)
def test_a_bad_address_is_refused_without_being_repeated(remote):
    message = shown(address.parse, remote.replace("S", SECRET))
    assert "arca.remote" in message
    assert SECRET not in message


@pytest.mark.parametrize(
    "text",
    [
        "arca: {remote: [redis://:S@h]}",
        "arca:\n  remote: 'redis://:S@h",
        "arca:\n  remote:redis://:S@h\n  namespace: a",
        "arca: {remote:redis://:S@h}",
        "arca: {namespace: 'redis://:S@h'}",
        "arca: redis://:S@h",
    ],
)
def test_no_config_error_repeats_the_password(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text.replace("S", SECRET))
    assert SECRET not in shown(config.load, tmp_path / "c.yaml")
    assert SECRET not in shown(config.load, None, [f"arca.remote:redis://:{SECRET}@h"])


def test_a_password_opens_the_store_and_appears_nowhere(node, start_redis, caplog):
    caplog.set_level(logging.INFO)
    locked = start_redis(password=SECRET)
    # Without AUTH, Redis answers with an error that quotes the arguments.
    echoing = start_redis("--rename-command", "AUTH", "")
    first, second = (node(f"arca.remote=redis://:{SECRET}@{locked.address}") for _ in range(2))
    wrong = [node(f"arca.remote=redis://:{SECRET}x@{server.address}") for server in (locked, echoing)]
    assert [each.reused(TEXT + document(9, seed)) for seed, each in enumerate((first, second, *wrong))] == [
        0,
        100,
        0,
        0,
    ]
    assert "invalid username-password" in caplog.text
    pages = [each.http.get(path).text for each in (first, *wrong) for path in ("/", "/metrics")]
    assert SECRET not in "".join([caplog.text, *pages])


def test_tls_works_with_a_trusted_certificate_and_only_then(node, start_redis, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=redis -addext"
    subprocess.run(
        [*making.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    start_redis("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    trusting = f"arca.remote=rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}"
    node(trusting).reused(TEXT)
    assert node(trusting).reused(TEXT + document(9, 1)) == 100
    assert node(f"arca.remote=rediss://127.0.0.1:{port}").link.state == "down"


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    assert "reame[fleet]" in shown(Link, f"127.0.0.1:{free_port()}", 0.25)


def test_autosave_without_a_fleet_is_refused():
    assert "arca.remote" in shown(config.load, None, ["arca.autosave=true"])


def test_redis_is_not_imported_until_it_is_set():
    code = "import sys, reame.server.app; sys.exit('redis' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture
def real_node(model_path, store, tmp_path_factory):
    def start(*settings):
        fleet = f"arca.remote={store.address}", "arca.timeout_ms=10000"
        model = f"model.path={model_path}", "model.context_length=512", "model.threads=1"
        return open_service(make_config(tmp_path_factory.mktemp("node"), *fleet, *model, *settings))

    return start


def test_a_real_model_goes_on_from_anothers_blocks_unless_its_kv_type_differs(real_node, monkeypatch):
    monkeypatch.setattr("reame.fleet.remote.LOOKUP_SHARE", 100)
    prompt = "The harbour of Genoa lies under steep hills, and the ships come in at dawn. " * 5 + "The harbour of"
    replies = []
    for kv_type in ("f16", "f16", "q8_0"):
        body = {"prompt": prompt, "max_tokens": 3, "temperature": 0, "logprobs": 0}
        with real_node("cache.answers=false", f"memory.kv_cache_type={kv_type}") as service:
            replies.append(call(completions.create, service, **body))
    reused = [reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies]
    assert reused == [0, replies[0]["usage"]["prompt_tokens"] - 1, 0]
    cold, warm = (reply["choices"][0]["logprobs"] for reply in replies[:2])
    assert warm["tokens"] == cold["tokens"]
    assert warm["token_logprobs"] == pytest.approx(cold["token_logprobs"], abs=0.05)


def test_with_the_cache_off_sessions_are_still_shared_and_the_log_says_so(real_node, store, caplog):
    caplog.set_level(logging.INFO)
    with real_node("cache.max_size_mb=0") as service:
        assert sessions.save(service, {}, Caller(), call(sessions.create, service)["id"])["shared"]
    assert "saved sessions (off on this node: KV blocks, answers, the archive)" in caplog.text
    assert store.entries("session")
    assert sorted(store.entries()) == [*store.entries("nodes"), *store.entries("session")]
