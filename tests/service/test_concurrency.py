import sys
import threading
from contextlib import closing, suppress

from reame.service import concurrency
from reame.service.concurrency import in_order, map_rows
from tests.harness import wait_until

TEXTS = [*"fedcba"]


def test_every_row_gets_its_own_result():
    assert in_order(map_rows(str.upper, TEXTS, range(6), 4), "texts") == [*"FEDCBA"]
    assert in_order(map_rows(str.upper, [], [], 4), "texts") == []


def interrupting_at(line):
    """A tracer that raises Ctrl-C at the Nth line of waiting for rows, in our code or in that of futures."""
    lines = iter(range(line))

    def trace(frame, event, _):
        if frame.f_code.co_filename != concurrency.__file__ and "concurrent" not in frame.f_code.co_filename:
            return None
        if event == "line" and next(lines, None) is None:
            raise KeyboardInterrupt
        return trace

    return trace


def test_ctrl_c_at_any_line_leaves_no_thread_stuck():
    before = set(threading.enumerate())
    for line in range(500):
        with suppress(KeyboardInterrupt), closing(map_rows(str.upper, TEXTS * 50, range(300), 3)) as groups:
            sys.settrace(interrupting_at(line))
            try:
                list(groups)
            finally:
                sys.settrace(None)
    wait_until(lambda: set(threading.enumerate()) <= before)
