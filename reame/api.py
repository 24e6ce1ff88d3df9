"""Reame from Python: a model in this process, with no server."""

import ctypes
import json
import os
import sys
import warnings
import weakref
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from reame import config as configuration
from reame.cache.folder import cache_folder
from reame.documents.read import Document, read
from reame.errors import InvalidRequest, ReameError, Unavailable
from reame.jobs.answers import Answer, Results, Tokens
from reame.jobs.chat import labelling
from reame.jobs.files.spec_files import load_spec
from reame.jobs.fit import fit
from reame.jobs.job import FittedJob
from reame.jobs.parsing import KEYS, unknown_key
from reame.jobs.report import lines_of
from reame.jobs.service import JobService, open_service
from reame.jobs.spec import OPTIONS, JobSpec
from reame.service.events import Caller

__all__ = ["Answer", "Document", "Job", "Labelled", "Model", "Record", "load", "read"]

OnError = Literal["raise", "keep"]
PathLike = str | os.PathLike[str]
EMBEDDED_AT_ONCE = 512
PROGRESS_DELAY_SECONDS = 1


@dataclass(frozen=True)
class Labelled:
    """What `classify` gives for each text."""

    label: str | list[str]  # A list with `multi`.
    confidence: float
    answered_by: str = "model"
    consensus: int | None = field(default=None, repr=False)
    tokens: Tokens = field(default=Tokens(), repr=False, compare=False)


class Record(NamedTuple):
    """What `extract` gives for each text when it is asked for confidence."""

    value: Any
    confidence: dict[str, float]


def load(
    model: PathLike | None = None,
    *,
    cache_dir: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, object] | Iterable[str] = (),
    progress: bool = True,
) -> "Model":
    """`settings` override the `config` file, as in {"model.threads": 2} or ["model.threads=2"]."""
    if isinstance(settings, Mapping):
        settings = [f"{key}={'' if value is None else value}" for key, value in settings.items()]
    named = {"model.path": model, "cache.directory": cache_dir}
    overrides = [settings] if isinstance(settings, str) else list(settings)
    overrides += [f"{key}={os.fspath(value)}" for key, value in named.items() if value is not None]
    return Model(configuration.load(Path(config) if config else None, overrides), progress)


class Job:
    """Made by `Model.job`: a job that is fitted once, and answers any number of rows."""

    def __init__(self, model: "Model", spec: JobSpec, record_class: Any = None) -> None:
        self._model = model
        self._class = record_class
        self._fitted: FittedJob = fit(model._open(), spec, Caller())
        for line in lines_of(self.report):
            model._say(line)

    @property
    def report(self) -> dict[str, Any]:
        """What was measured, as plain data."""
        return self._fitted.report

    def run(self, rows: Iterable[Any], errors: OnError = "raise") -> list[Answer]:
        """An answer for each text, or each row with the prompt's columns. "keep" gives a failed row its `.error`."""
        if errors not in ("raise", "keep"):
            raise InvalidRequest(f'errors is "raise" or "keep", not {errors!r}.', "errors")
        self._model._open()
        if isinstance(rows, str | Mapping | Document):
            rows = [rows]
        elif hasattr(rows, "columns"):
            rows = _records(rows)
        rows = list(rows)
        texts = [row.text if isinstance(row, Document) else row for row in rows]
        with self._model._bar(len(texts)) as bar:

            def review(group: Results) -> Results:
                bar.update(len(group))
                return [(row, self._as_instance(each, errors)) for row, each in group]

            answers = self._fitted.answer_all(texts, "texts", Caller(), errors == "keep", self._say, review)
        return [
            answer.with_omissions(row.omissions) if isinstance(row, Document) else answer
            for row, answer in zip(rows, answers, strict=True)
        ]

    def _say(self, note: str) -> None:
        self.report["last_run"] = note
        self._model._say(note)

    def _as_instance(self, result: Answer | ReameError, errors: OnError) -> Answer | ReameError:
        if not (self._class and isinstance(result, Answer)) or (result.value is None and result.sources == []):
            return result
        try:
            return replace(result, value=self._class.model_validate_json(result.text), written=result.text)
        except ValueError as error:
            if result.error and errors == "keep":  # The other fields are kept, in a dict.
                return result
            if result.error:
                advice = f"Let {self._class.__name__} allow None there, or run a job with errors='keep'."
                return InvalidRequest(f"{result.error} {advice}", code="answer_invalid")
            return InvalidRequest(
                f"{self._class.__name__} rejects the answer {result.text:.200}: {error}", code="answer_invalid"
            )


class Model:
    """Made by `reame.load`. Close it, or use it in a `with` block, to free its memory."""

    def __init__(self, config: configuration.Config, progress: bool) -> None:
        resources = ExitStack()
        self._service = resources.enter_context(open_service(config, config.server.parallel, lazy=True))
        self._process = os.getpid()
        self._close = weakref.finalize(self, _close_in, self._process, resources)
        self._progress = progress

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def job(self, file: PathLike | None = None, **options: Any) -> Job:
        """Fit a job from a job file, from its keys as arguments, or from both. `schema` may be a Pydantic class."""
        if unknown := options.keys() - KEYS:
            raise TypeError(unknown_key(min(unknown)))
        return Job(self, *self._spec(options, file))

    @overload
    def ask(self, prompt: str, *, instructions: str | None = ..., **options: Any) -> str: ...
    @overload
    def ask(self, prompt: Iterable[str], *, instructions: str | None = ..., **options: Any) -> list[str]: ...
    def ask(self, prompt: str | Iterable[str], *, instructions: str | None = None, **options: Any) -> str | list[str]:
        """The answer to a prompt, or a list of answers to several."""
        named = {"instructions": instructions} | {key: options.pop(key, None) for key in ("docs", "passages")}
        answers = [each.text for each in self._once(prompt, *self._spec(_sampling(options) | named))]
        return answers[0] if isinstance(prompt, str) else answers

    def classify(
        self,
        texts: Iterable[str],
        labels: Iterable[str] | Mapping[str, str] | os.PathLike[str] | None = None,
        *,
        instructions: str | None = None,
        examples: Iterable[Any] | os.PathLike[str] | None = None,
        shortcut: float | None = None,
        multi: bool = False,
        answer_with: Literal["model", "names", "classifier"] | None = None,
        **options: Any,
    ) -> list[Labelled]:
        """Each text's `.label`, `.confidence` and `.answered_by`, in the texts' order."""
        if isinstance(labels, Iterable) and not isinstance(labels, str | Mapping):
            labels = list(map(str, labels))
        named = {"instructions": instructions, "shortcut": shortcut, "multi": multi, "answer_with": answer_with}
        spec, _ = self._spec(_sampling(options) | named | {"labels": labels, "examples": examples})
        return [
            Labelled(each.label, each.confidence or 0.0, each.answered_by or "model", each.consensus, each.tokens)
            for each in self._once(texts, labelling(spec))
        ]

    def extract(
        self,
        texts: Iterable[str],
        schema: Any,
        *,
        instructions: str | None = None,
        examples: Iterable[Any] | os.PathLike[str] | None = None,
        quote: Iterable[str] = (),
        confidence: bool = False,
        split: bool = False,
        nearest: int = 0,
        **options: Any,
    ) -> list[Any]:
        """Each text's record: a dict for a JSON Schema, and an instance for a Pydantic class."""
        if not (hasattr(schema, "model_json_schema") or isinstance(schema, Mapping)):
            raise InvalidRequest("schema must be a JSON Schema as a dict, or a Pydantic class.", "schema")
        named: dict[str, Any] = {
            "instructions": instructions,
            "confidence": confidence,
            "split": split,
            "nearest": nearest,
        }
        named |= {key: options.pop(key, None) for key in ("passages", "locale", "answer_with")}
        named |= {"schema": schema, "examples": examples, "quote": quote if isinstance(quote, str) else [*quote]}
        found = self._once(texts, *self._spec(_sampling(options) | named))
        for index, each in enumerate(found):
            if each.error:
                warnings.warn(f"texts[{index}]: {each.error}", stacklevel=2)
        return [Record(each.value, each.field_confidence or {}) if confidence else each.value for each in found]

    def embed(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """Embed the texts: one unit vector for each, as a row of the array."""
        rows = _texts(texts)
        with self._bar(len(rows)) as bar:
            embedder = self._open().embedder
            vectors = np.empty((len(rows), embedder.dimensions), np.float32)
            for start in range(0, len(rows), EMBEDDED_AT_ONCE):
                some = rows[start : start + EMBEDDED_AT_ONCE]
                tokenized = [embedder.checked_tokens(index, text) for index, text in enumerate(some, start)]
                vectors[start : start + len(tokenized)] = embedder.embed_tokens(tokenized)
                bar.update(len(tokenized))
        return vectors

    def _once(self, texts: Iterable[str], spec: JobSpec, record_class: Any = None) -> list[Answer]:
        """Unlike a job, `ask`, `classify` and `extract` answer a blank text."""
        rows = _texts(texts)  # A bad one is refused before the job is fitted, which may take minutes.
        return Job(self, spec.but(takes_blanks=True), record_class).run(rows)

    def _open(self) -> JobService:
        if os.getpid() != self._process:
            raise ReameError(
                "This model was loaded in another process, and its threads do not survive a fork. "
                "Call reame.load after the fork, in each worker."
            )
        if not self._close.alive:
            raise Unavailable("This model is closed. Load it again.")
        return self._service

    def _spec(self, options: dict[str, Any], file: PathLike | None = None) -> tuple[JobSpec, Any]:
        """The job's spec, and the Pydantic class that its schema came from, if any."""
        options = {key: value.item() if isinstance(value, np.generic) else value for key, value in options.items()}
        record_class = options["schema"] if hasattr(options.get("schema"), "model_json_schema") else None
        if record_class:
            options["schema"] = record_class.model_json_schema()
        if hasattr(options.get("examples"), "columns"):
            options["examples"] = _records(options["examples"])
        job_file = None if file is None else Path(file)
        return load_spec(options, job_file, cache_folder(self._open().config)), record_class

    def _bar(self, total: int) -> "tqdm[Any]":
        return tqdm(
            total=total, unit="text", smoothing=0, delay=PROGRESS_DELAY_SECONDS, disable=not self._progress or total < 2
        )

    def _say(self, finding: str) -> None:
        if self._progress:
            tqdm.write(f"reame: {finding}", sys.stderr)


def _close_in(process: int, resources: ExitStack) -> None:
    """Close the resources, but not in a forked child, which would wait for ever on threads that it does not have."""
    if os.getpid() == process:
        resources.close()
    else:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(resources))  # Collecting them would close them too.


def _texts(given: Iterable[object]) -> list[str]:
    if hasattr(given, "columns"):
        raise InvalidRequest('Give one column of the table, as in frame["text"].', "texts")
    texts = []
    for index, text in enumerate([given] if isinstance(given, str) else given):
        if not isinstance(text, str):
            raise InvalidRequest(f"texts[{index}] is {text!r:.40}, which is not text. Drop it, or fill it in.", "texts")
        texts.append(text)
    return texts


def _records(frame: Any) -> list[dict[str, Any]]:
    if not hasattr(frame, "to_json"):
        raise InvalidRequest("This table is not a pandas data frame. Give its rows as a list of dicts.")
    rows: list[dict[str, Any]] = json.loads(frame.to_json(orient="records", date_format="iso"))
    return rows


def _sampling(options: dict[str, Any]) -> dict[str, Any]:
    known = [key for key in OPTIONS if OPTIONS[key].in_chat]
    if unknown := options.keys() - known:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; the options are {', '.join(known)}")
    return options
