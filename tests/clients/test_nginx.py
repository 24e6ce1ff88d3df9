"""conf/nginx.conf in a real nginx, changed only in its ports and its certificate."""

import http.client
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import closing, contextmanager

import pytest

from tests.clients.examples import KEY, QUESTION
from tests.real_server import ROOT

# A thousand tokens of the letter a.
LONG_STREAM = {"prompt": "a", "max_tokens": 1000, "logit_bias": {"81": 100}, "stream": True}


@pytest.fixture(scope="module")
def send(base_url, tmp_path_factory):
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not nginx:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    folder = tmp_path_factory.mktemp("nginx")
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout privkey.pem -out fullchain.pem -subj /CN=test"
    subprocess.run([*certify.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (folder / "nginx.conf").write_text(_config(folder, port, base_url.removesuffix("/v1")))
    trust = ssl.create_default_context(cafile=folder / "fullchain.pem")

    @contextmanager
    def send(path, body=None, key=KEY):
        with closing(http.client.HTTPSConnection("127.0.0.1", port, context=trust, timeout=120)) as connection:
            headers = {"Authorization": f"Bearer {key}"}
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            with connection.getresponse() as response:
                yield response

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            _wait_until(listening)
            yield send
        finally:
            process.terminate()


def _config(folder, port, upstream):
    site = (ROOT / "conf/nginx.conf").read_text()
    for shipped, here in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "http://127.0.0.1:8080": upstream,
        "/etc/letsencrypt/live/llm.example.com": str(folder),
    }.items():
        assert shipped in site
        site = site.replace(shipped, here)
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    # The settings of Debian's own nginx.conf that could hold a stream back.
    debian = "sendfile on; tcp_nopush on; gzip on;"
    process = "daemon off; master_process off; pid nginx.pid; events {}"
    return f"{process} http {{ access_log off; {debian} {temporary}\n{site} }}"


def _wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def _metric(send, name):
    with send("/metrics") as response:
        return float(re.search(rf"^reame_{name} (\S+)", response.read().decode(), re.MULTILINE)[1])


def test_tokens_arrive_while_the_answer_runs_and_hanging_up_ends_it(send):
    before = _metric(send, "tokens_generated_total")
    with send("/v1/completions", LONG_STREAM) as response:
        assert next(line for line in response if b'"text":"a' in line)
        assert _metric(send, "sequences_running") == 1
    _wait_until(lambda: not _metric(send, "sequences_running"))
    assert _metric(send, "tokens_generated_total") - before < LONG_STREAM["max_tokens"]


def test_a_stream_arrives_whole(send):
    with send("/v1/chat/completions", {"messages": QUESTION, "max_tokens": 8, "stream": True}) as response:
        assert response.read().endswith(b"data: [DONE]\n\n")


def test_the_key_and_the_body_limit_are_reame_s(send):
    with send("/", key="wrong") as response:
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, 'Basic realm="Reame"')
    with send("/v1/completions", {"prompt": "a", "max_tokens": 1, "padding": "x" * (3 << 20)}) as response:
        assert response.status == 200
    with send("/v1/completions", {"prompt": "x" * (5 << 20)}) as response:
        assert json.load(response)["error"]["code"] == "body_too_large"
