"""Keep the engine fed with rows, and hand back their results as they finish."""

import itertools
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from typing import NamedTuple

from reame.batch.formats import Format
from reame.batch.journal import Entry, State
from reame.batch.request_file import CHAT
from reame.batch.worklist import Item
from reame.errors import Cancelled, InvalidRequest, Unavailable
from reame.protocols import failures
from reame.service.replies import Json
from reame.service.service import Abandoned, Service

# Beyond those that the engine runs, so that a free place is taken at the very next step.
SPARE_ROWS = 4


class Finished(NamedTuple):
    entry: Entry
    error: str | None = None


class Progress(NamedTuple):
    finished: list[Finished]
    first_unfinished: int | None  # A position. None when all are done.


def answer_all(service: Service, form: Format, items: Iterator[Item]) -> Generator[Progress, None, None]:
    """Close it to cancel the rows that are under way."""
    width = service.engine.scheduler.roster.parallel + SPARE_ROWS
    running: dict[Future[Finished], int] = {}
    stopping = threading.Event()
    with ThreadPoolExecutor(width, "reame-batch") as pool:

        def top_up() -> None:
            for item in itertools.islice(items, width - len(running)):
                running[pool.submit(_answer, service, form, item, stopping.is_set)] = item.position

        try:
            top_up()
            while running:
                done = wait(running, return_when=FIRST_COMPLETED).done
                for future in done:
                    del running[future]
                top_up()
                yield Progress([future.result() for future in done], min(running.values(), default=None))
        finally:
            stopping.set()


def _answer(service: Service, form: Format, item: Item, abandoned: Abandoned) -> Finished:
    _, key, row = item
    assert key
    url, body = form.request(row)
    try:
        with closing((service.chat if url == CHAT else service.complete)(body, abandoned)) as call:
            reply = call.reply()
        state = _state(body, reply)
        return Finished(Entry(key, row.line, state, form.success(row, reply)))
    except (Cancelled, Unavailable):
        raise  # No fault of the row's.
    except Exception as error:
        status, described = failures.describe(error)
        entry = Entry(key, row.line, State.FAILED, form.failure(row, status, described))
        return Finished(entry, described["error"]["message"])


def _state(body: Json, reply: Json) -> State:
    if all(choice["finish_reason"] != "length" for choice in reply["choices"]):
        return State.ANSWERED
    if body.get("response_format", {}).get("type") in ("json_schema", "json_object"):
        raise InvalidRequest(
            "The answer was cut off at the token limit, so it is not whole JSON. Raise the limit, or bound the "
            "schema's strings and lists with maxLength and maxItems.",
            "max_tokens",
            "answer_cut_off",
        )
    return State.CUT_OFF
