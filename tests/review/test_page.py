"""The page, driven in headless Chromium."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from tests.review.browsing import LOOK, PHONE, STOP_CLOCK, Tab, served, wait_until
from tests.review.conftest import checks, correct, program
from tests.server.test_status_page import QUIET_BROWSER


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium-browser")
    for flag in *QUIET_BROWSER, f"--user-data-dir={tmp_path_factory.mktemp('profile')}":
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def tab(driver):
    tab = Tab(driver)
    yield tab
    assert not tab.faults()


@contextmanager
def command_serving(job, port=0):
    command = [sys.executable, "-m", "reame", "review", job.output, "--port", str(port)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_labels_by_keyboard_through_a_reload_a_kill_and_a_restart(pets, tab):
    with command_serving(pets) as (_, address):
        tab.open(address)
        first = tab.text("#text")
        tab.press("zz", Keys.ENTER)
        tab.wait_for("#problem", "Nothing in label matches")
        tab.press(Keys.ESCAPE, "IR", Keys.ENTER)
        tab.wait_for("#count", "1 of 4 checked · 1 corrected")
        assert [(each["text"], each["label"]) for each in checks(pets)] == [(first, "bird")]
        tab.press(Keys.ENTER)
        tab.wait_for("#count", "2 of 4 checked · 1 corrected")
        tab.reload()
        tab.control("z")
        tab.wait_for("#count", "1 of 4")
        tab.press(Keys.ESCAPE)
        tab.wait_for("#notice", "Skipped")
        assert tab.text("#command").endswith("--labels cat,dog,bird --answer-with model --relearn")
    typed_in = tab.text("#text")
    tab.press("bird", Keys.ENTER)
    tab.wait_for("#problem", "Not saved. Reame does not answer.")
    with command_serving(pets, address.split("/")[2].partition(":")[2]) as (process, new_address):
        tab.press(Keys.ENTER)
        tab.wait_for("#problem", "prints a new one each time it starts")
        tab.open(new_address)
        assert (tab.text("#text"), tab.text(".choices [aria-pressed=true]")) == (typed_in, "bird")
        tab.press(Keys.ENTER)
        tab.wait_for("#count", "2 of 4 checked")
        process.terminate()
        assert process.wait(60) == 0
    assert [row["label"] for row in pets.rows if row["answered_by"] == "person"] == ["bird", "bird"]


def test_a_record_on_a_phone_is_plain_text_and_takes_a_selection(bills, tab):
    job = bills("out.csv")
    with served(job) as (address, _):
        tab.open(address, PHONE)
        assert [tab.text(f"mark[title={name}]") for name in ("shop", "day", "total")] == [
            "Acme",
            "5 June 2018",
            "12.50",
        ]
        assert tab.fits_the_screen()
        # The doubtful field, the total, has the focus.
        tab.control("a")
        tab.press("a lot", Keys.ENTER)
        tab.wait_for("#problem", "Not saved. total:")
        tab.click("#field-1")
        tab.press("-B")
        tab.select("Acme")
        wait_until(lambda: tab.values()[1] == "Acme")
        tab.control("z")
        assert tab.values()[1] == "00042-B"
        tab.find("#field-3").clear()
        tab.find("#field-3").send_keys("$1,300.5", Keys.ENTER)
        tab.wait_for("#count", "1 of 7 checked")
        [saved] = checks(job)
        assert (saved["code"], saved["total"], saved["items"]) == ("00042-B", 1300.5, ["a, b", "c"])
        tab.press(Keys.ENTER)
        tab.wait_for("#count", "2 of 7 checked · 1 corrected")
        assert (tab.text("#text"), tab.place("b")) == ("Café <b>Core</b> 😀", None)


def test_a_set_of_labels_is_typed_one_by_one(job, tab):
    job.table("text\nboth\n")
    job.answer = lambda prompt: '["dog"]'
    job.run("--labels", "cat,dog,bird", "--multi", "--answer-with", "model")
    with served(job) as (address, _):
        tab.open(address)
        tab.press("do", Keys.ENTER, "c", Keys.ENTER, "ird")
        tab.click("#accept")
        tab.wait_for("#problem", "Choose what “ird” stands for")
        tab.find("#field-0").send_keys(Keys.ENTER * 2)
        tab.wait_for("#done", "Every row is checked.")
    assert [each["label"] for each in checks(job)] == [["cat", "bird"]]


def test_only_a_row_that_was_seen_and_meant_is_saved(bills, tab):
    job = bills("out.csv")
    with served(job) as (address, _):
        tab.open(address)
        tab.run(STOP_CLOCK)
        tab.click("#field-5")
        tab.control(Keys.END)
        tab.press("d", Keys.ENTER, "e", Keys.ENTER)
        tab.click("#show-rows")
        tab.press("acme", Keys.ENTER)
        tab.click("#close-rows")
        assert not checks(job)
        tab.control(Keys.ENTER)
        tab.wait_for("#notice", "Saved Line 2.")
        assert [each["items"] for each in checks(job)] == [["a, b", "c", "d", "e"]]
        ActionChains(tab.driver).send_keys(Keys.ENTER).perform()
        tab.wait_for("#problem", "only just appeared")
        tab.click("#accept")
        tab.wait_for("#count", "2 of 7")
        tab.press(Keys.SHIFT)  # The second click of a slow double click comes after a look at the next row.
        button = tab.place("#accept")
        tab.drag(*[(button["x"] + 9, button["y"] + 9)] * 2, clicks=2)
        tab.press(Keys.ESCAPE)
        tab.wait_for("#notice", "Skipped")
        assert len(checks(job)) == 2


def test_typed_text_outlasts_a_reload_a_skip_and_a_stalled_save(bills, tab):
    job = bills("out.csv")
    with served(job) as (address, lock):
        tab.open(address)
        tab.press("9")
        typed = tab.values()
        tab.reload()
        assert (tab.values(), "not saved yet" in tab.text("#why")) == (typed, True)
        tab.press(Keys.ESCAPE)
        tab.wait_for("#notice", "What you typed there is kept.")
        tab.control("z")
        tab.wait_for("#notice", "Undone: skipping Line 2.")
        with lock:
            tab.press(Keys.ENTER, "typed too late")
            tab.wait_for("#pending", "Saving…")
            assert (tab.values(), checks(job)) == (typed, [])
        tab.wait_for("#notice", "Saved Line 2.")
        assert (tab.text("#pending"), checks(job)[0]["total"]) == ("", float(typed[3]))


def test_undo_says_what_it_undid_and_leaves_typing_to_the_text(bills, tab):
    job = bills("out.csv")
    with served(job) as (address, _):
        tab.open(address)
        titles = []
        for count in 1, 2:
            titles.insert(0, tab.text("#title"))
            tab.press(Keys.ENTER)
            tab.wait_for("#count", f"{count} of 7")
        tab.press("5")
        for _ in range(3):
            tab.control("z")
        assert len(checks(job)) == 2
        for count in 1, 0:
            tab.click("#undo")
            tab.wait_for("#count", f"{count} of 7")
        assert tab.text("#notice") == "Undone: the check of {}; the check of {}.".format(*titles)


def test_any_row_is_found_and_reopened_alone(pets, tab):
    correct(pets, "cat fetches sticks", label="bird")
    correct(pets, "dog digs", label="cat")
    with served(pets) as (address, _):
        tab.open(address, PHONE)
        tab.click("#show-rows")
        tab.press("STICKS bird")
        wait_until(lambda: tab.text("#row-list") == "Line 4checkedbirdcat fetches sticks")
        assert tab.fits_the_screen()
        tab.click("#row-list button")
        tab.wait_for("#text", "cat fetches sticks")
        assert tab.text(".choices [aria-pressed=true]") == "bird"
        tab.press("dog", Keys.ENTER)
        tab.wait_for("#notice", "Saved Line 4.")
        assert sorted(each["label"] for each in checks(pets)) == ["cat", "dog"]
        tab.control("z")
        tab.wait_for("#notice", "Undone: the change to Line 4.")
        assert sorted(each["label"] for each in checks(pets)) == ["bird", "cat"]
        tab.click("#withdraw")
        tab.wait_for("#notice", "Line 4 is no longer checked.")
        assert [each["text"] for each in checks(pets)] == ["dog digs"]


def test_the_page_counts_the_rows_that_a_limit_left_unanswered(job, tab):
    job.table("text\ncat\ndog\ncat again\n")
    job.run("--labels", "cat,dog", "--limit", 1)
    with served(job) as (address, _):
        tab.open(address)
        tab.press(Keys.ENTER)
        tab.wait_for("#done", "2 rows are still unanswered")
        assert ("2 unanswered" in tab.text("#count"), "--limit" in tab.text("#command")) == (True, False)


def test_a_click_or_a_drag_on_the_picture_fills_the_field(invoice, tab):
    def at(x, y):
        """Where a point of the PDF, from its top left corner, is on the screen."""
        picture = tab.place("#scan")
        return picture["x"] + x * picture["width"] / 400, picture["y"] + y * picture["height"] / 200

    with served(invoice) as (address, _):
        tab.open(address)
        wait_until(lambda: tab.run("return document.querySelector('#picture:not(.loading) .box')"))
        box, (x, y) = tab.place(".box[title=shop]"), at(30, 26)
        assert box["left"] < x < box["right"] and box["top"] < y < box["bottom"]
        tab.click("#field-0")
        tab.drag(at(22, 26), at(80, 27))
        wait_until(lambda: tab.values()[0] == "Acme Tools")
        tab.click("#field-1")
        tab.drag(at(75, 46), at(75, 46))
        wait_until(lambda: tab.values()[1] == "2018-06-18")
        wait_until(lambda: tab.place(".box[title=day]"))
        tab.click("#field-2")
        tab.wait_for("#page-number", "2 of 2")
        (invoice.input / "a.pdf").unlink()
        tab.open(address, PHONE)
        tab.wait_for("#no-picture", "a.pdf is no longer in the job's folder")
        assert tab.find("#text").is_displayed() and tab.values()[:2] == ["Acme Tools", "2018-06-18"]


def test_items_are_edited_as_a_grid(invoice, tab):
    with served(invoice) as (address, _):
        tab.open(address, PHONE)
        assert (tab.values(".grid textarea"), tab.fits_the_screen()) == (["Bolts", "2", "9", "Thanks", "", "1"], True)
        assert tab.text(".sum") == "The amounts do not add up."
        tab.click("#show-text")
        tab.click("[title='Remove row 2']")
        tab.click("#field-3")
        tab.select("Washers\t10\t3.50")
        wait_until(lambda: tab.values(".grid textarea")[3:] == ["Washers", "10", "3.5"])
        tab.wait_for(".sum", "The amounts add up")
        tab.click("[aria-label='amount, row 2']")
        tab.press(Keys.ENTER, "Nuts", Keys.TAB, Keys.TAB, "some")
        tab.control(Keys.ENTER)
        tab.wait_for("#problem", "Not saved. items")
        tab.select("12.50")
        wait_until(lambda: tab.values(".grid textarea")[-1] == "12.5")
        tab.control(Keys.ENTER)
        tab.wait_for("#done", "Every row is checked.")
    items = [list(item.values()) for item in checks(invoice)[0]["items"]]
    assert items == [["Bolts", 2, 9], ["Washers", 10, 3.5], ["Nuts", None, 12.5]]


def test_a_finger_fills_a_field_from_the_picture_and_closing_the_keyboard_saves_nothing(invoice, tab):
    def touch(kind, *points):
        picture = tab.place("#scan")
        scale = picture["width"] / 400
        at = [{"x": picture["x"] + x * scale, "y": picture["y"] + y * scale} for x, y in points]
        tab.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": at})

    tab.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
    try:
        with served(invoice) as (address, _):
            tab.open(address, PHONE)
            wait_until(lambda: tab.run("return document.querySelector('#picture:not(.loading) .box')"))
            tab.run(LOOK)
            touch("touchStart", (22, 26))
            touch("touchMove", (60, 26))
            touch("touchMove", (100, 27))
            touch("touchEnd")
            wait_until(lambda: tab.values()[0] == "Acme Tools Ltd")
            tab.find("#field-0").send_keys(".", Keys.ENTER)
            assert tab.run("return document.activeElement === document.body")
            tab.click("#skip")
            tab.wait_for("#notice", "Skipped")
            assert not checks(invoice)
    finally:
        tab.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": False})
