"""What the tests of the page share: headless Chromium, and a review that is served from a thread."""

import threading
import time
from contextlib import contextmanager

from selenium.webdriver import ActionChains, Keys
from waitress import wasyncore

from reame.batch.stored_job import StoredJob
from reame.review.app import listen
from reame.review.session import Session
from tests import harness

PHONE, DESKTOP = (320, 640), (1280, 800)
# Moves the page's clock on, as if the person had looked at the row for a second.
LOOK = "const now = performance.now.bind(performance); performance.now = () => now() + 1000"
# Stops it, so that a slow machine cannot make a hasty press look like a considered one.
STOP_CLOCK = "const now = performance.now(); performance.now = () => now"


def wait_until(condition):
    """Each look costs the browser as much as the page's own work does."""
    harness.wait_until(lambda: condition() or time.sleep(0.02))


@contextmanager
def served(job):
    """Gives the address, and the lock that stalls the server while it is held."""
    lock = threading.Lock()
    server, address = listen(Session(StoredJob(job.output)), lock, 0)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield address, lock
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))
        thread.join(10)


class Tab:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, address, screen=DESKTOP):
        metrics = {"width": screen[0], "height": screen[1], "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.get(address)
        self.wait_for("#count", "checked")

    def reload(self):
        self.driver.refresh()
        self.wait_for("#count", "checked")

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0])?.textContent ?? ''", selector)

    def values(self, selector="#fields textarea"):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((each) => each.value)", selector)

    def place(self, selector):
        script = "const it = document.querySelector(arguments[0]); it?.scrollIntoView({block: 'nearest'});"
        return self.run(f"{script} return it?.getBoundingClientRect().toJSON()", selector)

    def wait_for(self, selector, text):
        wait_until(lambda: text in self.text(selector))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        self.run(f"{LOOK}; document.querySelector(arguments[0]).scrollIntoView({{block: 'center'}})", selector)
        self.find(selector).click()

    def press(self, *keys):
        self.run(LOOK)
        ActionChains(self.driver).send_keys(*keys).perform()

    def control(self, key):
        self.run(LOOK)
        ActionChains(self.driver).key_down(Keys.CONTROL).send_keys(key).key_up(Keys.CONTROL).perform()

    def mouse(self, kind, x, y, clicks=1):
        event = {"type": kind, "x": x, "y": y, "button": "left", "buttons": 1, "clickCount": clicks}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def drag(self, start, end, clicks=1):
        self.mouse("mousePressed", *start, clicks)
        if start != end:
            self.mouse("mouseMoved", *end, clicks)
        self.mouse("mouseReleased", *end, clicks)

    def select(self, words):
        """Drag the mouse over these words in the text."""
        script = """
            scrollTo(0, 0);
            const whole = document.getElementById("text");
            const rectangleAt = (offset) => {
                const nodes = document.createTreeWalker(whole, NodeFilter.SHOW_TEXT);
                while (offset >= nodes.nextNode().length) offset -= nodes.currentNode.length;
                const range = new Range();
                range.setStart(nodes.currentNode, offset);
                range.setEnd(nodes.currentNode, offset + 1);
                return range.getBoundingClientRect();
            };
            const start = whole.textContent.indexOf(arguments[0]);
            const [first, last] = [start, start + arguments[0].length - 1].map(rectangleAt);
            return [[first.left + 1, first.top + first.height / 2], [last.right - 1, last.top + last.height / 2]];
        """
        self.drag(*self.run(script, words))

    def fits_the_screen(self):
        return self.run("return document.documentElement.scrollWidth <= innerWidth")

    def faults(self):
        return [entry for entry in self.driver.get_log("browser") if entry["source"] in ("javascript", "security")]
