"""The PDF or scan that a row came from: its pages' pictures, and where its words stand."""

import bisect
import functools
import itertools
import re
from pathlib import Path
from typing import Any

from reame.batch.stored_job import AnsweredRow, StoredJob
from reame.batch.worklist import DIGEST_BYTES
from reame.cache.folder import CacheFolder
from reame.documents import values as in_text
from reame.documents.document import Box, Document, Word
from reame.documents.formats import kinds
from reame.documents.read import read, render_page
from reame.errors import InvalidRequest
from reame.private_files import file_digest
from reame.review.marks import places
from reame.schema.validate import Values

NEAR = 0.012  # A click that misses a word by less than this share of the page still takes it.
_TEXT_INSTEAD = "so the text that was answered is shown."


def has_picture(job: StoredJob, row: AnsweredRow) -> bool:
    return job.description.unit == "file" and kinds.BY_SUFFIX.get(Path(row.title).suffix.lower()) in ("pdf", "image")


class Original:
    def __init__(self, job: StoredJob, row: AnsweredRow) -> None:
        """Refuses any file but the one that was answered, within the job's folder."""
        if not has_picture(job, row):
            raise InvalidRequest(f"{row.title} is not a PDF or a scan.")
        self._job, self._name = job, row.title
        source = job.description.source_beside(job.output).resolve()
        self._path = source if source.is_file() else (source / row.title).resolve()
        if not self._path.is_relative_to(source):
            raise InvalidRequest(f"{row.title} lies outside the job's folder, {_TEXT_INSTEAD}")
        if not self._path.is_file():
            raise InvalidRequest(f"{row.title} is no longer in the job's folder, {_TEXT_INSTEAD}")
        self._digest = file_digest(self._path)
        if not row.key.startswith(self._digest[:DIGEST_BYTES]):
            with job.journal() as journal:
                if not journal.files():  # An earlier release kept no digests of files.
                    raise InvalidRequest("To see the pages here, run this job's `reame batch` command once more.")
            raise InvalidRequest(f"{row.title} has changed since it was answered, {_TEXT_INSTEAD}")

    def picture(self, page: int) -> bytes:
        return render_page(self._path, page)

    def _read(self) -> tuple[Document, list[Word]]:
        document, words = _read(self._path, self._digest, *self._job.description.cache)
        if not words:
            raise InvalidRequest(f"No word was found on the pages of {self._name}, {_TEXT_INSTEAD}")
        return document, words

    def boxes(self, values: Values) -> dict[str, Any]:
        """A box around each line of each value."""
        document, words = self._read()
        found = []
        for start, end, name in places(document.text, values, self._job.schema, self._job.description.spec.locale):
            first = bisect.bisect_right(words, start, key=lambda word: word.end)
            last = bisect.bisect_left(words, end, key=lambda word: word.start)
            for line in _lines(words[first:last]):
                lefts, tops, rights, bottoms = zip(*(word.box for word in line), strict=True)
                box = min(lefts), min(tops), max(rights), max(bottoms)
                found.append({"field": name, "page": line[0].page, "box": box})
        return {"pages": len(document.pages), "boxes": found}

    def text_at(self, page: int, sides: tuple[float, float, float, float], kind: str, whole: bool) -> str:
        """The words in a box. One with no size is a click, which takes a word, or with `whole` its table's cell."""
        document, words = self._read()
        box, on_page = Box(*sides), [word for word in words if word.page == page]
        if (box.left, box.top) != (box.right, box.bottom):
            return _joined(document.text, [word for word in on_page if _is_dragged_over(word.box, box)])
        word = min(on_page, key=lambda word: _distance(word.box, box), default=None)
        if word is None or _distance(word.box, box) > NEAR:
            return ""
        start = max(document.text.rfind(parting, 0, word.start) for parting in "\t\n") + 1
        cell = re.split("[\t\n]", document.text[start : word.end + 1000], maxsplit=1)[0]
        # A date or an amount is taken whole, though it has several words.
        if find := {"date": in_text.dates, "number": in_text.numbers}.get(kind):
            for each in find(cell, self._job.description.spec.locale):
                if start + each.start < word.end and word.start < start + each.end:
                    return cell[each.start : each.end]
        return cell.strip() if whole else document.text[word.start : word.end]


@functools.lru_cache(maxsize=4)
def _read(path: Path, digest: bytes, cache: str, cache_bytes: int) -> tuple[Document, list[Word]]:
    """The digest keeps a file's later content from being taken for the same."""
    document = read(path, cache=CacheFolder(Path(cache), cache_bytes))
    return document, document.words()


def _lines(words: list[Word]) -> list[list[Word]]:
    lines: list[list[Word]] = []
    for word in words:
        last = lines[-1][-1] if lines else None
        if last and last.page == word.page and last.box.top < (word.box.top + word.box.bottom) / 2 < last.box.bottom:
            lines[-1].append(word)
        else:
            lines.append([word])
    return lines


def _distance(word: Box, point: Box) -> float:
    across = max(word.left - point.left, point.left - word.right, 0)
    down = max(word.top - point.top, point.top - word.bottom, 0)
    return across + down


def _is_dragged_over(word: Box, drag: Box) -> bool:
    """A drag takes the line that it runs along, and any other whose middle it covers."""
    runs_along = word.top <= (drag.top + drag.bottom) / 2 <= word.bottom
    covers_middle = drag.top <= (word.top + word.bottom) / 2 <= drag.bottom
    return (runs_along or covers_middle) and word.left < drag.right and drag.left < word.right


def _joined(text: str, words: list[Word]) -> str:
    """Join the words with the line breaks and tabs that stand between them in the text, or else with spaces."""
    parts = [text[word.start : word.end] for word in words[:1]]
    for before, word in itertools.pairwise(words):
        between = text[before.end : word.start]
        if "\n" in between:
            parts.append("\n")
        elif "\t" in between:
            parts.append("\t" * between.count("\t"))
        else:
            parts.append(" ")
        parts.append(text[word.start : word.end])
    return "".join(parts)
