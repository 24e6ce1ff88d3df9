"""The page, served by the real command and driven in headless Chromium."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from tests import harness
from tests.review.conftest import checks, program
from tests.server.test_status_page import QUIET_BROWSER


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium-browser")
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    for flag in *QUIET_BROWSER, *as_root, f"--user-data-dir={tmp_path_factory.mktemp('profile')}":
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


@contextmanager
def serving(job, port=0):
    command = [sys.executable, "-m", "reame", "review", job.output, "--port", str(port)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def wait_until(condition):
    """Each look costs the browser as much as the page's own work does."""
    harness.wait_until(lambda: condition() or time.sleep(0.05))


def text_of(browser, name):
    return browser.execute_script("return document.getElementById(arguments[0]).textContent", name)


def press(browser, *keys, until, within="count"):
    ActionChains(browser).send_keys(*keys).perform()
    wait_until(lambda: until in text_of(browser, within))


def test_labels_by_keyboard_through_a_reload_a_kill_and_a_restart(pets, browser):
    with serving(pets) as (_, address):
        browser.get(address)
        wait_until(lambda: text_of(browser, "text"))
        first = text_of(browser, "text")
        press(browser, "zz", Keys.ENTER, until="Nothing in label matches", within="problem")
        press(browser, Keys.ESCAPE, "IR", Keys.ENTER, until="1 of 4 checked · 1 corrected")
        assert [(each["text"], each["label"]) for each in checks(pets)] == [(first, "bird")]
        press(browser, Keys.ENTER, until="2 of 4 checked · 1 corrected")
        browser.refresh()
        wait_until(lambda: text_of(browser, "text"))
        ActionChains(browser).key_down(Keys.CONTROL).send_keys("z").key_up(Keys.CONTROL).perform()
        wait_until(lambda: "1 of 4" in text_of(browser, "count"))
        skipped = text_of(browser, "text")
        ActionChains(browser).send_keys(Keys.ESCAPE).perform()
        wait_until(lambda: text_of(browser, "text") != skipped)
        assert text_of(browser, "command").endswith("--labels cat,dog,bird --relearn")
    press(browser, "cat", Keys.ENTER, until="Not saved.", within="problem")
    with serving(pets, address.rstrip("/").rpartition(":")[2]) as (process, _):
        press(browser, Keys.ENTER, until="2 of 4 checked")
        process.terminate()
        assert process.wait(60) == 0
    assert sorted(row["label"] for row in pets.rows if row["answered_by"] == "person") == ["bird", "cat"]


def test_a_record_on_a_phone_is_plain_text_and_takes_a_selection(bills, browser):
    job = bills("out.csv")
    screen = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    with serving(job) as (_, address):
        browser.get(address)
        wait_until(lambda: text_of(browser, "text").startswith("Acme"))
        marks = {mark.get_attribute("title"): mark for mark in browser.find_elements("tag name", "mark")}
        assert [marks[name].text for name in ("shop", "day", "total")] == ["Acme", "5 June 2018", "12.50"]
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 320
        # The doubtful field, the total, has the focus.
        press(browser, "x", Keys.HOME, "1 or ", Keys.ENTER, until="Not saved. total:", within="problem")
        browser.find_element("id", "field-1").click()
        # By position, since typing has the marks drawn anew a moment later.
        box = browser.execute_script(
            "scrollTo(0, 0); return document.querySelector('mark[title=shop]').getBoundingClientRect().toJSON()"
        )
        drag, middle = ActionChains(browser), int(box["y"] + box["height"] / 2)
        mouse = drag.w3c_actions.pointer_action
        mouse.move_to_location(int(box["left"]) + 1, middle).pointer_down()
        mouse.move_to_location(int(box["right"]), middle).pointer_up()
        drag.perform()
        wait_until(lambda: browser.find_element("id", "field-1").get_attribute("value") == "Acme")
        browser.find_element("id", "field-3").clear()
        browser.find_element("id", "field-3").send_keys("$1,300.5")
        press(browser, Keys.ENTER, until="1 of 7 checked")
        assert [(each["code"], each["total"], each["items"]) for each in checks(job)] == [
            ("Acme", 1300.5, ["a, b", "c"])
        ]
        press(browser, Keys.ENTER, until="2 of 7 checked · 1 corrected")
        assert text_of(browser, "text") == "Café <b>Core</b> 😀" and not browser.find_elements("tag name", "b")
    assert not [entry for entry in browser.get_log("browser") if entry["source"] in ("javascript", "security")]


def test_a_set_of_labels_is_typed_one_by_one(job, browser):
    job.table("text\nboth\n")
    job.answer = lambda prompt: '["dog"]'
    job.run("--labels", "cat,dog,bird", "--multi")
    with serving(job) as (_, address):
        browser.get(address)
        wait_until(lambda: text_of(browser, "text"))
        press(browser, "do", Keys.ENTER, "c", Keys.ENTER, "ird", Keys.ENTER * 2, until="Every row", within="done")
    assert [each["label"] for each in checks(job)] == [["cat", "bird"]]
