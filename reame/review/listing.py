"""The list of all rows, and its search."""

import unicodedata
from collections.abc import Container, Iterator, Mapping
from itertools import islice
from typing import Any

from reame.batch.checked import Check
from reame.batch.stored_job import AnsweredRow, StoredJob
from reame.jobs.sources import leaves_of
from reame.schema.cell_text import plain_name, to_json

ROWS_PER_CALL = 50
SHOWN_CHARACTERS = 160
LEADING_CHARACTERS = 25  # Of an excerpt, before what was searched for.


def find(
    job: StoredJob, checks: Mapping[bytes, Check], skipped: Container[bytes], query: str, state: str, start: int
) -> dict[str, Any]:
    """The rows in that state, or in any, that have each word of the query in their name, their text or their values."""
    words = plain_name(query).split()
    # Most rows are ruled out before their JSON is decoded, by the words that JSON spells as they are.
    unescaped = [word for word in words if to_json(word)[1:-1] == word]

    def matches() -> Iterator[dict[str, str]]:
        for key in journal.keys_in_order():
            check = checks.get(key)
            if check:
                own_state = "checked"
            elif key in skipped:
                own_state = "skipped"
            else:
                own_state = "unchecked"
            if state not in ("", own_state) or not (stored := journal.row(key)):
                continue
            typed = to_json(check.values) if check else ""
            raw = f"{job.description.unit} {stored.line} {stored.question} {stored.others} {stored.result} {typed}"
            raw = unicodedata.normalize("NFC", raw).casefold()
            if not all(word in raw for word in unescaped):
                continue
            row = job.answered(stored)
            answer = " · ".join(map(str, leaves_of(check.values if check else row.values)))
            searched = plain_name(" ".join([row.title, row.text, answer, *map(str, row.others.values())]))
            if all(word in searched for word in words):
                entry = {"key": key.hex(), "title": row.title, "state": own_state, "excerpt": _excerpt(row, words)}
                yield entry | {"answer": (answer or row.answer.error or "")[:SHOWN_CHARACTERS]}

    with job.journal() as journal:
        rows = list(islice(matches(), start, start + ROWS_PER_CALL + 1))
    return {"rows": rows[:ROWS_PER_CALL], "more": len(rows) > ROWS_PER_CALL}


def _excerpt(row: AnsweredRow, words: list[str]) -> str:
    text = " ".join(row.text.split())
    start = text.casefold().find(words[0]) - LEADING_CHARACTERS if words else 0
    return f"…{text[start : start + SHOWN_CHARACTERS]}" if start > 0 else text[:SHOWN_CHARACTERS]
