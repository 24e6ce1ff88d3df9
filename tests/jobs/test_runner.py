import sys
import threading
from contextlib import closing, suppress

from reame.errors import InvalidRequest
from reame.jobs import runner
from reame.jobs.fit import fit
from reame.jobs.runner import Runner, in_order, ready
from reame.jobs.spec import JobSpec
from reame.service.events import Caller
from tests.harness import wait_until


def rows_of(texts):
    return [["", text, ""] for text in texts]


def test_every_row_gets_its_own_result_and_no_thread(open_fake):
    service, texts, threads = open_fake(), [f"row {number}" for number in range(60, 0, -1)], set()
    job = fit(service, JobSpec(cache_prompt=False), Caller())
    job.one(["", "first", ""], Caller())
    before = set(threading.enumerate())
    service.backend.before_run = lambda batch: threads.update(threading.enumerate())
    assert [each.text for each in in_order(job.run(rows_of(texts), Caller()), "texts")] == texts
    assert threads <= before
    assert in_order(job.run([], Caller()), "texts") == []


def test_a_failed_row_is_a_result():
    def failing():
        yield from ()
        raise InvalidRequest("No.")

    [[(_, failure), (_, answer)]] = Runner(2).run([(0, failing()), (1, ready("yes"))])
    assert (str(failure), answer) == ("No.", "yes")


def interrupting_at(line):
    """A tracer that raises Ctrl-C at the Nth line of the runner."""
    lines = iter(range(line))

    def trace(frame, event, _):
        if frame.f_code.co_filename != runner.__file__:
            return None
        if event == "line" and next(lines, None) is None:
            raise KeyboardInterrupt
        return trace

    return trace


def test_ctrl_c_at_any_line_leaves_no_row_running(open_fake):
    service = open_fake()
    job = fit(service, JobSpec(cache_prompt=False), Caller())
    for line in range(0, 400, 3):
        with suppress(KeyboardInterrupt), closing(job.run(rows_of("abc" * 20), Caller())) as groups:
            sys.settrace(interrupting_at(line))
            try:
                list(groups)
            finally:
                sys.settrace(None)
    wait_until(lambda: not service.engine.scheduler.submissions)
    assert job.one(["", "again", ""], Caller()).text == "again"
