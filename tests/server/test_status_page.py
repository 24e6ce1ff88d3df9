"""The page at /, as headless Chromium shows it."""

import base64
import html
import io
import os
import re
import shlex
import shutil
import subprocess
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import falcon.testing
import pytest
from PIL import Image
from selenium import webdriver

from reame.errors import BackendError
from reame.jobs.files.spec_files import load_spec
from reame.jobs.folder import JobFolder
from reame.server.app import create_app
from reame.server.gate import Gate
from tests.fakes import FakeBackend, last_user_message, replying
from tests.harness import chat_body, fake_service, make_config, serving, wait_until

KEY = "sesame"
BEARER = {"Authorization": f"Bearer {KEY}"}
CHAT = "/v1/chat/completions"
QUIET_BROWSER = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium or chromedriver is not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [*QUIET_BROWSER, *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def browse(browser):
    """Gives the page's DOM and the browser's log."""

    def browse(url):
        browser.get(url)
        return browser.page_source, str(browser.get_log("browser"))

    return browse


@pytest.fixture
def site():
    backend = FakeBackend(replying(last_user_message))
    config = make_config(None, f"server.api_key={KEY}", "server.parallel=4")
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
    with closing(client.send("POST", CHAT, chat_body("one", n=4), BEARER)):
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
    assert re.fullmatch(r"[\d.]+ s", table["Median of the last 3"][0])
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
    assert not re.search(r"""url\(|@import|(src|href)=(?!"data:)""", page.text)


def test_a_cancelled_key_prompt_says_to_give_the_key_as_the_password(site):
    refusal = site[0].get("/")
    assert refusal.headers["Content-Type"].startswith("text/html")
    assert "width=device-width" in refusal.text
    assert "give the key as the password" in refusal.text


def shown(client, name, **headers):
    return html.unescape(
        re.search(f'id="{name}"[^>]*>(?:<b>)?([^<]*)', client.get("/", **BEARER, **headers).text)[1]
    ).strip()


def test_a_new_a_failing_a_serving_and_a_stopping_server_look_different():
    def fail(batch):
        raise BackendError("injected")

    backend, config = FakeBackend(replying("ok")), make_config(None)
    with fake_service(backend, config) as service:
        gate = Gate(8)
        client = falcon.testing.TestClient(create_app(service, config.server, gate), headers={"Host": "localhost"})
        page = SimpleNamespace(get=lambda path, **headers: client.simulate_get(path))
        states = [shown(page, "state")]
        for backend.before_run, body in ((fail, chat_body()), (fail, {}), (lambda batch: None, chat_body())):
            client.simulate_post(CHAT, json=body)
            states.append(shown(page, "state"))
        gate.draining = True
        assert [*states, shown(page, "state")] == ["Ready.", "Failing.", "Failing.", "Serving.", "Stopping."]
        assert [shown(page, name) for name in ("answered", "refused", "failed")] == ["1", "1", "1"]


def test_the_request_to_copy_works_and_a_host_header_stays_text(site):
    client = site[0]
    assert shown(client, "url") == f"{client.url}/v1"
    _, url, *words = shlex.split(shown(client, "example").replace("\\\n", ""))
    assert "Authorization: Bearer $REAME_API_KEY" in words
    assert client.request("POST", url.removeprefix(client.url), words[-1].encode(), BEARER).status == 200
    proxied = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "<i>'$(id)"}
    assert shlex.split(shown(client, "example", **proxied))[1] == "https://<i>'$(id)/v1/chat/completions"


def test_it_and_the_metrics_show_who_answered_the_labelled_rows(site):
    client, service, _ = site
    service.rows_answered.update(model=1, classifier=3)
    assert re.search(r"By the classifier<td>3<td>75%", client.get("/", **BEARER).text)
    assert 'reame_rows_answered_total{answered_by="classifier"} 3.0' in client.get("/metrics", **BEARER).text


def test_on_a_narrow_screen_nothing_overflows_and_no_text_is_tiny(site, browse, tmp_path):
    client, service, _ = site
    client.request("POST", CHAT, chat_body("one"), BEARER)
    service.engine.scheduler.stats.drafts_accepted["prediction"] = 123_456_789
    measure = """const page = this.contentDocument, all = [...page.querySelectorAll('body *')];
        const least = (name, each) => Math.min(...each.map(one => parseFloat(getComputedStyle(one)[name])));
        document.title = [page.documentElement.scrollWidth, least('fontSize', all),
            least('paddingLeft', [...page.querySelectorAll('td')]), page.querySelectorAll('svg text').length]"""
    source = html.escape(client.get("/", **BEARER).text)
    (tmp_path / "a.html").write_text(f'<iframe width=320 height=3000 onload="{measure}" srcdoc="{source}"></iframe>')
    dom, _ = browse((tmp_path / "a.html").as_uri())
    width, font, gap, scaled_labels = map(float, re.search("<title>([\\d.,]+)</title>", dom)[1].split(","))
    assert (width, scaled_labels) == (320, 0)
    assert font >= 14 and gap >= 8


def test_a_client_s_own_mistakes_are_no_failure(site):
    client = site[0]
    for _ in range(4):
        assert client.request("POST", CHAT, {}, BEARER).status == 400
        assert client.post(CHAT).status == 401
    assert [shown(client, name) for name in ("state", "refused")] == ["Ready.", "8"]


def test_it_and_the_metrics_count_and_time_every_kind_of_request(site):
    client = site[0]
    for path, body in (
        (CHAT, chat_body()),
        ("/v1/classify", {"input": ["one", "two"], "labels": ["one", "two"]}),
        ("/tokenize", {"prompt": "one"}),
    ):
        assert client.request("POST", path, body, BEARER).status == 200
    assert "reame_request_seconds_count 3.0" in client.get("/metrics", **BEARER).text
    assert (shown(client, "answered"), "Requests 1 to 3<" in client.get("/", **BEARER).text) == ("3", True)


def test_a_list_of_rows_is_one_request(site):
    client, _, backend = site
    began, go_on = threading.Event(), threading.Event()
    backend.before_run = lambda batch: began.set() or go_on.wait(120)
    body = {"input": [f"text {number}" for number in range(20)], "labels": ["one", "two"]}
    with closing(client.send("POST", "/v1/classify", body, BEARER)):
        try:
            assert began.wait(60)
            assert sum(int(shown(client, name)) for name in ("running", "queued")) == 1
        finally:
            go_on.set()


def test_the_figures_are_renewed_and_the_selection_stays(site, browser):
    client = site[0]
    browser.get(client.url.replace("//", f"//anyone:{KEY}@"))
    browser.find_element("id", "example").click()
    client.request("POST", CHAT, chat_body(), BEARER)
    browser.execute_async_script("renew().then(arguments[0])")
    assert browser.find_element("id", "answered").text == "1"
    assert browser.execute_script("return String(getSelection())").startswith("curl ")


def test_the_example_holds_the_key_that_its_reader_typed(site):
    client = site[0]
    page = client.get("/", Authorization=f"Basic {base64.b64encode(f'anyone:{KEY}'.encode()).decode()}")
    example = html.unescape(re.sub("<.*?>", "", re.search('id="example">(.*?)</pre>', page.text, re.DOTALL)[1]))
    assert "choices" in subprocess.run(example, shell=True, capture_output=True, text=True, check=True).stdout
    assert page.headers["Cache-Control"] == "no-store"
    assert KEY not in client.get("/", **BEARER).text


def renew(browser):
    browser.execute_async_script("renew().then(arguments[0])")


def test_the_key_stays_hidden_while_it_is_selected(site, browser):
    browser.get(site[0].url.replace("//", f"//anyone:{KEY}@"))
    browser.find_element("id", "example").click()
    assert KEY in browser.execute_script("return String(getSelection())")
    picture = Image.open(io.BytesIO(browser.find_element("css selector", ".secret").screenshot_as_png))
    inside = picture.crop((3, 3, picture.width - 3, picture.height - 3))
    assert len(inside.getcolors(inside.width * inside.height)) == 1


@pytest.mark.parametrize("selected", ["main", "#tokens", "#answered"])
def test_the_figures_are_renewed_whatever_is_selected(site, browser, selected):
    client = site[0]
    browser.get(client.url.replace("//", f"//anyone:{KEY}@"))
    browser.execute_script("getSelection().selectAllChildren(document.querySelector(arguments[0]))", selected)
    client.request("POST", CHAT, chat_body(), BEARER)
    renew(browser)
    assert [browser.find_element("id", name).text for name in ("answered", "state")] == ["1", "Serving."]
    assert browser.find_element("css selector", "svg rect").size["height"] > 0
    assert browser.execute_script("return String(getSelection())")


def test_an_open_page_follows_a_restart_with_another_model_or_key(browser):
    @contextmanager
    def server(port, model, key):
        config = make_config(None, f"server.port={port}", f"server.api_key={key}")
        with fake_service(FakeBackend(), config) as service, serving(service, config) as client:
            service.runtime.name = model
            yield client.url

    def page():
        renew(browser)
        return f"{browser.title} {browser.find_element('tag name', 'main').text}"

    with server(0, "first-model", KEY) as url:
        browser.get(url.replace("//", f"//anyone:{KEY}@"))
    assert "No answer from the server" in page()
    with server(urlsplit(url).port, "second-model", KEY):
        assert (page().count("second-model"), "first-model" in page(), "Ready." in page()) == (2, False, True)
    with server(urlsplit(url).port, "third-model", "another"):
        assert ("needs a key" in page(), "model" in page(), KEY in browser.page_source) == (True, False, False)


def test_it_shows_each_job_as_text_at_a_phones_width(site, browser, tmp_path):
    client, service, _ = site
    (tmp_path / f"<i>{'long' * 20}.yaml").write_text("<b>shema</b>: x\n")
    (tmp_path / "pets.yaml").write_text("labels: [cat, dog]\nanswer_with: model\n")
    service.named.folder = JobFolder(tmp_path, lambda path, on_read: load_spec({}, path, on_read=on_read))
    phone = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        browser.get(client.url.replace("//", f"//anyone:{KEY}@"))
        client.request("POST", "/v1/jobs/pets", {"input": ["cat", "dog"]}, BEARER)
        renew(browser)
        broken, ready = (each.text for each in browser.find_elements("tag name", "article"))
        assert browser.execute_script("return document.documentElement.scrollWidth") == 320
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert broken.startswith("<i>long") and "broken" in broken and "unknown key '<b>shema</b>'" in broken
    assert ready.startswith("pets ready\nAnswered by the model") and ready.endswith("Rows so far 2")
