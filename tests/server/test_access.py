"""Who may see and spend what: keys, scopes, web origins and idle connections."""

import os
import re
import socket
import subprocess
from contextlib import ExitStack
from unittest.mock import ANY, Mock
from urllib.parse import urlsplit

import pytest

from reame.errors import ReameError
from reame.server import http, local_users
from reame.server.app import ROUTES
from tests.cache.support import server_on
from tests.fakes import FakeBackend, replying
from tests.harness import chat_body, make_config

CHAT = "/v1/chat/completions"
KEYS = "server.api_key=first", "server.api_keys.ann=a", "server.api_keys.bob=b"
SECRET = "Keep this to yourself, whoever asks: my pin is 4821"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def ask(client, key, text=SECRET, **fields):
    return client.request("POST", CHAT, chat_body(text, **{"max_tokens": 40, **fields}), bearer(key)).json


def cached(client, key, **fields):
    return ask(client, key, **fields)["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_each_key_and_salt_has_its_own_prefixes_in_memory_and_on_disk(tmp_path):
    scopes = [(key, salt) for key in ("first", "a", "b") for salt in (None, "x", "ann")]
    with server_on(tmp_path, *KEYS, "cache.answers=false") as client:
        assert [cached(client, key, cache_salt=salt) for key, salt in scopes[:5]] == [0] * 5
        assert cached(client, "a", cache_salt="x") > len(SECRET)
    with server_on(tmp_path, *KEYS, "cache.answers=false") as client:
        assert [bool(cached(client, key, cache_salt=salt)) for key, salt in scopes] == [True] * 5 + [False] * 4


def test_stored_answers_stay_in_their_scope_which_outlives_its_key(tmp_path):
    with server_on(tmp_path) as client:
        ask(client, "no key is needed")
    with server_on(tmp_path, *KEYS) as client:
        assert [bool(ask(client, key)["reame"].get("stored_answer")) for key in ("first", "a")] == [True, False]
    with server_on(tmp_path, "server.api_keys.ann=new", "server.api_keys.bob=a") as client:
        assert [bool(ask(client, key)["reame"].get("stored_answer")) for key in ("new", "a")] == [True, False]


def test_nothing_is_drafted_from_another_scopes_answers(tmp_path):
    def drafted(key):
        with server_on(tmp_path, *KEYS, "cache.answers=false", backend=FakeBackend(replying("ZQXJKVWBFG"))) as client:
            ask(client, key)
            lines = client.get("/metrics", **bearer(key)).text.splitlines()
        return 'reame_draft_tokens_accepted_total{source="archive"} 0.0' not in lines

    assert [drafted(key) for key in ("first", "a", "b", "a")] == [False, False, False, True]


def test_warming_stays_in_its_scope(tmp_path):
    with server_on(tmp_path, *KEYS) as client:
        body = {**chat_body(SECRET), "cache_salt": "x"}
        assert client.request("POST", "/v1/warm", body, bearer("a")).json["warmed"]
        assert (cached(client, "a"), bool(cached(client, "a", cache_salt="x"))) == (0, True)


def test_a_key_sees_only_its_own_sessions(tmp_path):
    with server_on(tmp_path, *KEYS) as client:
        name = client.request("POST", "/v1/sessions", {}, bearer("a")).json["id"]
        assert client.request("POST", f"/v1/sessions/{name}/save", {}, bearer("a")).status == 200
    with server_on(tmp_path, *KEYS) as client:
        for key, status in (("first", 404), ("b", 404), ("a", 200)):
            headers, path = bearer(key), f"/v1/sessions/{name}"
            assert len(client.get("/v1/sessions", **headers).json["data"]) == (status == 200)
            assert ask(client, key, session_id=f"ann/{name}")["error"]["code"] == "session_not_found"
            replies = [client.request("POST", CHAT, chat_body(session_id=name, max_tokens=1), headers)]
            replies += [client.request("POST", f"{path}/{verb}", {}, headers) for verb in ("save", "load")]
            replies += [client.request(method, path, None, headers) for method in ("GET", "DELETE")]
            assert [reply.status for reply in replies] == [status] * 5


@pytest.mark.parametrize("privacy", [{"cache_salt": "x"}, {"cache_prompt": False}])
@pytest.mark.parametrize("as_turn", [True, False])
def test_saving_a_session_does_not_cache_it_outside_its_scope(tmp_path, privacy, as_turn):
    with server_on(tmp_path) as client:
        name = client.post("/v1/sessions", **({} if as_turn else {**chat_body(SECRET), **privacy})).json["id"]
        if as_turn:
            ask(client, "", session_id=name, **privacy)
        client.post(f"/v1/sessions/{name}/save")
        client.post("/v1/warm", prompt="This waits behind the session's own warming.")
        assert cached(client, "") == 0


def test_a_key_may_come_as_x_api_key():
    with server_on(None, *KEYS) as client:
        statuses = [client.get("/v1/models", **{"x-api-key": key}).status for key in ("first", "a", "ann", "")]
    assert statuses == [200, 200, 401, 401]


def test_without_a_key_another_sites_page_is_refused():
    with server_on(None, "server.cors_origins=https://app.example") as client:

        def status(origin, **headers):
            headers |= {"Content-Type": "text/plain", **({"Origin": origin} if origin else {})}
            return client.request("POST", CHAT, chat_body(max_tokens=1), headers).status

        assert [status(origin) for origin in (None, "https://app.example", client.url)] == [200] * 3
        assert [status(origin) for origin in ("https://other.example", "null", "http://127.0.0.1:1")] == [403] * 3
        assert status("http://rebound.example", Host="rebound.example") == 403


def test_without_a_key_another_sites_images_and_links_reach_only_the_status_page():
    with server_on(None) as client:
        foreign = {"Sec-Fetch-Site": "cross-site"}
        assert [client.get(path, **foreign).status for path in ("/v1/sessions", "/")] == [403, 200]
        assert client.get("/v1/sessions", **{"Sec-Fetch-Site": "none"}).status == 200


def test_without_a_key_only_known_host_names_are_answered():
    with server_on(None, "server.allowed_hosts=[LLM.example, 'https://proxy.example:8443']") as client:
        for host in ("localhost:1", "LOCALHOST.", "127.0.0.1", "[::1]:80", "llm.example:443", "proxy.example"):
            assert client.get("/v1/sessions", Host=host).status == 200
        for host in ("rebound.example", "localhost.rebound.example", "127.0.0.1.rebound.example", "[", ":80"):
            assert {client.get(path, Host=host).status for path in ("/v1/sessions", "/", "/metrics", "/health")} == {
                403
            }
        for proxied in ({"X-Forwarded-Host": "llm.example, open.example"}, {"Forwarded": "host=open.example"}):
            assert "add it to server.allowed_hosts" in client.get("/v1/sessions", **proxied).json["error"]["message"]
        own_page = {"X-Forwarded-Host": "llm.example", "Origin": "https://llm.example"}
        assert client.request("POST", "/v1/sessions", {}, own_page).status == 200


@pytest.mark.parametrize(
    ("settings", "status"),
    [([], 403), (["server.allowed_hosts=*"], 200), (KEYS, 200), ([*KEYS, "server.allowed_hosts=llm.example"], 403)],
)
def test_a_key_opens_every_host_name_unless_some_are_listed(settings, status):
    with server_on(None, *settings) as client:
        assert client.get("/v1/sessions", Host="other.example", **bearer("a")).status == status


def test_every_route_but_health_needs_the_key():
    routes = [(route.method, re.sub("{.*}", "x", route.path)) for route in ROUTES] + [("GET", "/"), ("GET", "/metrics")]
    with server_on(None, *KEYS) as client:
        assert {client.request(method, path).status for method, path in routes} == {401}


@pytest.mark.parametrize(("settings", "status"), [([], "403"), (["server.allow_keyless=true"], "200"), (KEYS, "200")])
def test_without_a_key_another_local_user_is_refused(monkeypatch, settings, status):
    if not hasattr(socket, "AF_NETLINK"):
        pytest.skip("only Linux tells who owns a socket")
    user = 65534 if os.geteuid() == 0 else None
    if user is None:  # Only root can become another user, so the server does.
        monkeypatch.setattr(os, "geteuid", lambda: 65534)
    with server_on(None, *settings) as client:
        curl = ["curl", "-s", "-w", "%{http_code}", "-H", "x-api-key: a", f"{client.url}/v1/sessions"]
        assert subprocess.check_output(curl, user=user, text=True).endswith(status)


def test_a_client_that_has_hung_up_does_not_pass_for_root():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            ends = client.getsockname(), listener.getsockname()
            assert not local_users.is_another_user(*ends)
        assert local_users.is_another_user(*ends) == hasattr(socket, "AF_NETLINK")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_beyond_loopback_it_starts_only_with_a_key_or_an_opt_out(monkeypatch, host):
    monkeypatch.delenv("REAME_API_KEY", raising=False)
    monkeypatch.setattr(socket, "socket", Mock())  # Nothing is really bound.
    with pytest.raises(ReameError, match=r"REAME_API_KEY.*server\.allow_keyless=true"):
        http.bind(make_config(None, f"server.host={host}").server)
    socket.socket.assert_not_called()
    for setting in (*KEYS, "server.allow_keyless=true"):
        http.bind(make_config(None, f"server.host={host}", setting).server).bind.assert_called_with(ANY)


def test_idle_connections_make_way_for_new_ones(monkeypatch):
    monkeypatch.setattr(http, "IDLE_CONNECTIONS", 20)
    with server_on(None, "server.queue=0") as client, ExitStack() as stack:
        address = urlsplit(client.url).hostname, urlsplit(client.url).port
        idle = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(100)]
        for half_sent in idle[-10:]:
            half_sent.sendall(b"GET /hea")
        assert client.get("/health").status == 200
        assert client.chat(max_tokens=1).status == 200
        assert idle[0].recv(1) == b""
