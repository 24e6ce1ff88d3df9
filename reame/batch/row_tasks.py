"""What a job asks of each row of a table, and the columns that its answers fill: text, a record or a label."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import msgspec

from reame.batch.cells import cell_of, one_line
from reame.errors import InvalidRequest, ReameError
from reame.service import bodies, extract_checks, labels
from reame.service import schema_fields as fields
from reame.service.concurrency import map_rows
from reame.service.events import Caller, Json
from reame.service.extract_job import ExtractJob
from reame.service.label_job import LabelJob
from reame.service.service import Service
from reame.service.tasks import Extracted, ExtractTask, Labelled, LabelTask, Segments, Tokens

CONFIDENCE_DIGITS = 4


class Answer(NamedTuple):
    values: list[Any]  # One for each of the task's columns.
    line: str  # The answer alone, on one line.
    tokens: Tokens
    cut_off: bool = False


Answers = Iterator[list[tuple[int, Answer | ReameError]]]


class Answerer:
    def __init__(self, service: Service, one: Callable[[str], Answer]) -> None:
        self._width = service.width
        self.one = one

    def many(self, questions: Sequence[str], wanted: Iterable[int]) -> Answers:
        return map_rows(self.one, questions, wanted, self._width)


class RowTask(ABC):
    columns: list[str]
    field_count = 0  # So many of the columns, from the first, are named after a schema's fields.
    counted: Sequence[int] = ()  # The columns that hold labels.

    def question(self, segments: Segments) -> str:
        return "".join(segments)

    @abstractmethod
    def start(self, service: Service, caller: Caller) -> Answerer: ...


class TextRows(RowTask):
    def __init__(self, options: Json, system: list[Json]) -> None:
        self._options = options
        self._system = system
        self._voting = "best_of" in options
        self.columns = ["answer"] + ["consensus"] * self._voting

    def start(self, service: Service, caller: Caller) -> Answerer:
        def one(question: str) -> Answer:
            messages = [*self._system, {"role": "user", "content": question}]
            body = bodies.parse({**self._options, "messages": messages}, bodies.Chat)
            with closing(service.chat(body, caller)) as reply:
                [choice], usage, extras = reply.result()
            text, cut_off = choice.text.strip(), choice.finish_reason == "length"
            # A bare count, since a spreadsheet reads 2/3 as a date.
            values = [text] + [extras.get("consensus", int(not cut_off))] * self._voting
            return Answer(values, " ".join(filter(None, text.splitlines())), Tokens.of(usage), cut_off)

        return Answerer(service, one)


class RecordRows(RowTask):
    def __init__(self, task: ExtractTask) -> None:
        self._task = task = extract_checks.checked(task)
        described = fields.properties(task.schema)
        self._voting = "best_of" in task.options
        self._keeps_whole_answer = not fields.has_only_properties(task.schema)
        self._names = list(described)
        voted = task.options.get("vote_on")
        if voted and not self._keeps_whole_answer and not {voted, voted.partition(".")[0]} & described.keys():
            raise InvalidRequest(f"--vote-on {voted}: the schema's fields are {', '.join(described)}.")
        suffixes = ["", "_confidence"] if task.confidence else [""]
        self.columns = [name + suffix for name in described or ["answer"] for suffix in suffixes]
        self.field_count = len(self.columns) if described else 0
        self.columns += ["answer"] * bool(described and self._keeps_whole_answer) + ["consensus"] * self._voting
        types = [fields.FieldType(each, task.schema) for each in described.values() or [task.schema]]
        self.counted = [at * len(suffixes) for at, kind in enumerate(types) if kind.is_label]

    def question(self, segments: Segments) -> str:
        return json.dumps(segments, ensure_ascii=False)

    def start(self, service: Service, caller: Caller) -> Answerer:
        job = ExtractJob(service, self._task, caller)
        return Answerer(service, lambda question: self._answer(job.extract(json.loads(question))))

    def _answer(self, found: Extracted) -> Answer:
        # Raw values keep the digits that the model wrote.
        whole = msgspec.Raw(found.text)
        record = {} if self._names else {"answer": whole}
        if self._names and found.text.startswith("{"):
            record = msgspec.json.decode(found.text, type=dict[str, msgspec.Raw])
        values: list[Any] = []
        for name in self._names or ["answer"]:
            values.append(record.get(name))
            if self._task.confidence:
                confidence = (found.confidence or {}).get(name)
                values.append(confidence and round(confidence, CONFIDENCE_DIGITS))
        values += [whole] * bool(self._names and self._keeps_whole_answer) + [found.consensus or 1] * self._voting
        return Answer(values, one_line(found.text), found.tokens)


class LabelRows(RowTask):
    def __init__(self, task: LabelTask) -> None:
        self._task = task = labels.checked(task)
        self.columns = ["label", "confidence"]
        self.columns += ["answered_by"] * labels.learns(task) + ["consensus"] * ("best_of" in task.options)
        self.counted = [0, 2] if labels.learns(task) else [0]

    def start(self, service: Service, caller: Caller) -> Answerer:
        return _LabelAnswerer(service, LabelJob(service, self._task, caller), self.columns)


class _LabelAnswerer(Answerer):
    def __init__(self, service: Service, job: LabelJob, columns: list[str]) -> None:
        super().__init__(service, lambda text: self._answer(job.classify_one(text)))
        self._job = job
        self._columns = columns

    def many(self, questions: Sequence[str], wanted: Iterable[int]) -> Answers:
        for group in self._job.classify(questions, wanted):
            yield [(row, self._answer(each) if isinstance(each, Labelled) else each) for row, each in group]

    def _answer(self, found: Labelled) -> Answer:
        values = [found.label, round(found.confidence, CONFIDENCE_DIGITS)]
        values += [getattr(found, column) for column in self._columns[2:]]
        return Answer(values, cell_of(found.label), found.tokens)


def rows_for(task: LabelTask | ExtractTask | None, options: Json, system: list[Json]) -> RowTask:
    if task is None:
        return TextRows(options, system)
    return LabelRows(task) if isinstance(task, LabelTask) else RecordRows(task)
