"""The page at /, as headless Chromium shows it."""

import os
import re
import shutil
import subprocess
import threading
from contextlib import closing

import pytest

from tests.fakes import FakeBackend, last_user_message, replying
from tests.harness import chat_body, fake_service, make_config, serving, wait_until

KEY = "sesame"
BEARER = {"Authorization": f"Bearer {KEY}"}
CHAT = "/v1/chat/completions"
QUIET_BROWSER = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
)


@pytest.fixture
def browse(tmp_path):
    """Gives the page's DOM and the browser's log."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []

    def browse(url):
        flags = [*QUIET_BROWSER, *as_root, f"--user-data-dir={tmp_path}", "--enable-logging=stderr", "--dump-dom"]
        done = subprocess.run([chromium, *flags, url], capture_output=True, text=True, timeout=120, check=True)
        return done.stdout, done.stderr

    return browse


@pytest.fixture
def site():
    backend = FakeBackend(replying(last_user_message))
    config = make_config(None, f"server.api_key={KEY}", "server.parallel=1")
    with fake_service(backend, config) as service, serving(service, config) as client:
        yield client, service, backend


def rows(dom):
    """Each table row's cells, under its heading."""
    cells = (re.findall(r"<t[hd][^>]*>([^<]*)", row) for row in re.findall(r"<tr>.*?</tr>", dom, re.DOTALL))
    return {name.strip(): [cell.strip() for cell in others] for name, *others in cells}


def test_it_shows_the_queue_the_times_the_reuse_and_the_drafts(site, browse):
    client, service, backend = site
    scheduler, text = service.engine.scheduler, "The quick brown fox jumps over the lazy dog. "
    for ending in "abc":
        assert client.request("POST", CHAT, chat_body(text + ending), BEARER).status == 200
    stats = scheduler.stats
    reused, accepted = stats.tokens_from_memory, stats.drafts_accepted["prompt"]
    assert reused > len(text) and accepted > 0

    go_on = threading.Event()
    backend.before_run = lambda batch: go_on.wait(120)
    with closing(client.send("POST", CHAT, chat_body("one"), BEARER)):
        wait_until(lambda: stats.tokens_from_memory > reused)
        with closing(client.send("POST", CHAT, chat_body("two"), BEARER)):
            try:
                wait_until(lambda: len(scheduler.ring))
                dom, log = browse(client.url.replace("//", f"//anyone:{KEY}@"))
                table, reused = rows(dom), stats.tokens_from_memory
            finally:
                go_on.set()
    assert [table[name] for name in ("Running", "Waiting", "Answered")] == [["1"], ["1"], ["3"]]
    assert (table["Reused from memory"][0], table["prompt"][0]) == (str(reused), str(accepted))
    assert len(re.findall(r"<rect[^>]*><title>[\d.]+ s</title>", dom)) == 3
    assert "Content Security Policy" not in log


def test_a_browser_with_the_wrong_key_sees_nothing(site, browse):
    dom, _ = browse(site[0].url.replace("//", "//anyone:wrong@"))
    assert "Draft acceptance" not in dom


def test_a_new_server_s_page_asks_for_the_key_and_needs_nothing_from_outside(site):
    client = site[0]
    refusal, page = client.get("/"), client.get("/", **BEARER)
    assert (refusal.status, refusal.headers["WWW-Authenticate"]) == (401, 'Basic realm="Reame"')
    assert "No request has been answered yet" in page.text
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert not re.search(r"""<script|url\(|@import|(src|href)=(?!"data:)""", page.text)
