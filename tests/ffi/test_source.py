"""Fetching the pinned source, from a package index on loopback."""

import base64
import hashlib
import http.server
import os
import re
import ssl
import subprocess
import threading
import traceback
from urllib.parse import urlsplit

import pytest

from reame import host
from reame.errors import ReameError
from reame.ffi import package_index, source

PIN = source.PIN._replace(sha256=hashlib.sha256(b"the source").hexdigest())


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        index, login = self.server, self.headers["Authorization"]
        index.logins.append(login)
        if index.login and login != "Basic " + base64.b64encode(index.login).decode():
            self.send_error(401)
            return
        page = f'<a href="{index.files_at}/files/{PIN.archive}#sha256=0">x</a>'.encode()
        pages = {f"/simple/{PIN.package}/": page, f"/files/{PIN.archive}": index.archive}
        if not (body := pages.get(urlsplit(self.path).path)):
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch, tmp_path):
    servers = []

    def start(login=None, certificate=None):
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        server.address = f"127.0.0.1:{server.server_port}"
        server.login, server.logins, server.archive = login, [], b"the source"
        server.files_at = f"{'https' if certificate else 'http'}://{server.address}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.append(server)
        return server

    monkeypatch.setattr(source, "PIN", PIN)
    for name in list(os.environ):
        if name.startswith("PIP_") or name.lower().endswith("_proxy") or name == "REAME_LLAMA_SOURCE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("REAME_HOME", str(tmp_path / "home"))
    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def fetch(monkeypatch):
    def with_settings(index, **settings):
        settings = {name.replace("_", "-"): str(value) for name, value in {"index_url": index, **settings}.items()}
        monkeypatch.setattr(package_index, "pip_settings", lambda: settings)
        return source.archive().read_bytes()

    return with_settings


def test_pips_own_settings_and_password_fetch_the_source_which_is_kept(serve, monkeypatch, tmp_path, capfd):
    index = serve(login=b"me:s@cret")
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = http://other@{index.address}/simple\ntimeout = 5\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_INDEX_URL", f"http://me:s%40cret@{index.address}/simple")
    assert source.archive().read_bytes() == b"the source"
    assert source.archive().read_bytes() == b"the source"
    assert len(index.logins) == 2
    assert "cret" not in "".join(capfd.readouterr())


def test_the_password_does_not_follow_a_link_to_another_server(serve, fetch):
    index, files = serve(login=b"token:"), serve()
    index.files_at = files.files_at
    assert fetch(f"http://token@{index.address}/simple/") == b"the source"
    assert files.logins == [None]


@pytest.mark.parametrize(
    ("url", "proxy", "reason"),
    [
        ("http://me:secret@{}/simple", "", "HTTP 401"),
        ("http://secret@{}/simple", "", "HTTP 401"),
        ("http://me:secret/2@{}/simple", "", "percent-encode"),
        ("me:secret@{}/simple", "", "valid HTTP URL"),
        ("https://me:secret@{}/simple", "", "certificate"),
        ("http://{}/simple", "http://me:secret/2@{}", "proxy"),
    ],
)
def test_a_failure_names_its_cause_and_no_password(serve, fetch, url, proxy, reason):
    address = serve(login=b"me:other").address
    with pytest.raises(ReameError, match=reason) as caught:
        fetch(url.format(address), proxy=proxy.format(address))
    assert address in str(caught.value)
    assert "secret" not in "".join(traceback.format_exception(caught.value))


def test_pips_proxy_is_used(serve, fetch):
    index, proxy = serve(), serve()
    assert fetch(f"http://{index.address}/simple", proxy=f"http://{proxy.address}") == b"the source"
    assert (len(index.logins), len(proxy.logins)) == (0, 2)


@pytest.mark.parametrize("setting", ["cert", "trusted_host"])
@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_pips_certificate_settings_are_used(serve, fetch, tmp_path, setting):
    pem = tmp_path / "index.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=index -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    url = f"https://{serve(certificate=pem).address}/simple"
    with pytest.raises(ReameError, match="certificate is not trusted"):
        fetch(url)
    assert fetch(url, **{setting: pem if setting == "cert" else "127.0.0.1"}) == b"the source"


def test_an_extra_index_is_tried_next(serve, fetch):
    address = serve().address
    assert fetch(f"http://{address}/empty", extra_index_url=f"http://{address}/simple") == b"the source"


def test_a_download_with_the_wrong_hash_is_refused_and_removed(serve, fetch):
    index = serve()
    index.archive = b"something else"
    with pytest.raises(ReameError, match="sha256"):
        fetch(f"http://{index.address}/simple")
    assert not list((host.home() / "lib").iterdir())


def test_an_offline_machine_is_told_of_the_local_copy_and_can_use_it(serve, fetch, monkeypatch, tmp_path):
    with pytest.raises(ReameError, match="REAME_LLAMA_SOURCE"):
        fetch(f"http://{serve().address}/empty")
    copy = tmp_path / "copy.tar.gz"
    copy.write_bytes(b"the source")
    monkeypatch.setenv("REAME_LLAMA_SOURCE", str(copy))
    assert source.archive() == copy
    copy.write_bytes(b"changed")
    with pytest.raises(ReameError, match="sha256"):
        source.archive()


def test_without_a_configured_index_pips_own_default_is_used(serve):
    assert re.fullmatch(r"https://[\w.]+/simple/?", package_index.default_index())
