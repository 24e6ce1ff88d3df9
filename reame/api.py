"""Reame from Python: a model in this process, with no server."""

import json
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from reame import config as configuration
from reame.batch.examples import read_examples
from reame.batch.labels_file import read_labels
from reame.errors import InvalidRequest, ReameError, Unavailable
from reame.service import bodies
from reame.service.concurrency import cancelling, in_order, map_rows
from reame.service.events import Caller
from reame.service.extract_checks import records_from
from reame.service.extract_job import ExtractJob
from reame.service.label_job import LabelJob
from reame.service.labels import described, examples_from
from reame.service.service import Service, open_service
from reame.service.tasks import Example, ExtractTask, Labelled, LabelTask

R = TypeVar("R")
PathLike = str | os.PathLike[str]
# The fields of a chat request that a call may set.
OPTIONS = ("temperature", "seed", "max_tokens", "best_of", "vote_on", "reasoning_effort", "cache_prompt", "cache_salt")
EMBEDDED_AT_ONCE = 512
PROGRESS_DELAY_SECONDS = 1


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


class Model:
    """Made by `reame.load`. Close it, or use it in a `with` block, to free its memory."""

    def __init__(self, config: configuration.Config, progress: bool) -> None:
        resources = ExitStack()
        self._service = resources.enter_context(open_service(config, config.server.parallel))
        self._close = weakref.finalize(self, resources.close)
        self._progress = progress

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    @overload
    def ask(self, prompt: str, *, instructions: str | None = ..., **options: Any) -> str: ...
    @overload
    def ask(self, prompt: Iterable[str], *, instructions: str | None = ..., **options: Any) -> list[str]: ...
    def ask(self, prompt: str | Iterable[str], *, instructions: str | None = None, **options: Any) -> str | list[str]:
        """The answer to a prompt, or a list of answers to several."""
        prompts, fields = _texts(prompt), _options(options)
        system = [{"role": "system", "content": instructions}] if instructions else []
        with self._call() as (service, caller):

            def one(text: str) -> str:
                body = bodies.parse({**fields, "messages": [*system, {"role": "user", "content": text}]}, bodies.Chat)
                with closing(service.chat(body, caller)) as reply:
                    return reply.result().choices[0].text.strip()

            answers = self._map(one, prompts)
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
        answer_with: Literal["model", "classifier"] | None = None,
        **options: Any,
    ) -> list[Labelled]:
        """Each text's `.label`, `.confidence` and `.answered_by`, in the texts' order."""
        rows = _texts(texts)
        names = read_labels(os.fspath(labels)) if isinstance(labels, str | os.PathLike) else described(labels)
        shown = _examples(examples, examples_from, labels=names, multi=multi)
        task = LabelTask(names, instructions, shown, multi, answer_with, shortcut, _options(options))
        with self._call() as (service, caller):
            return self._collect(LabelJob(service, task, caller, self._say).classify(rows), len(rows))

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
        rows, is_class = _texts(texts), hasattr(schema, "model_json_schema")
        if not (is_class or isinstance(schema, Mapping)):
            raise InvalidRequest("schema must be a JSON Schema as a dict, or a Pydantic class.", "schema")
        plain = schema.model_json_schema() if is_class else dict(schema)
        quoted = [name.strip() for name in quote.split(",")] if isinstance(quote, str) else list(quote)
        shown = _examples(examples, lambda given: records_from(given, plain), schema=plain)
        # A class would refuse a null that it does not declare.
        task = ExtractTask(
            plain, instructions, shown, quoted, confidence, quoted * is_class, split, nearest, _options(options)
        )
        with self._call() as (service, caller):
            job = ExtractJob(service, task, caller)
            found = self._map(lambda text: job.extract(["", text, ""]), rows)
        values = [(schema.model_validate_json if is_class else json.loads)(each.text) for each in found]
        if confidence:
            return [Record(value, each.confidence or {}) for value, each in zip(values, found, strict=True)]
        return values

    def embed(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """A row of length 1 for each text."""
        rows = _texts(texts)
        with self._call() as (service, caller), self._bar(len(rows)) as bar:
            embedder = service.embedder
            vectors = np.empty((len(rows), embedder.dimensions), np.float32)
            for start in range(0, len(rows), EMBEDDED_AT_ONCE):
                tokenized = [embedder.tokenize(text) for text in rows[start : start + EMBEDDED_AT_ONCE]]
                for index, tokens in enumerate(tokenized, start):
                    embedder.check(index, tokens)
                vectors[start : start + len(tokenized)] = embedder.embed_tokens(tokenized, caller.abandoned)
                bar.update(len(tokenized))
        return vectors

    @contextmanager
    def _call(self) -> Iterator[tuple[Service, Caller]]:
        """Ctrl-C leaves the block, which cancels the rows that are under way."""
        if not self._close.alive:
            raise Unavailable("This model is closed. Load it again.")
        with cancelling(Caller()) as caller:
            yield self._service, caller

    def _map(self, function: Callable[[str], R], texts: Sequence[str]) -> list[R]:
        return self._collect(map_rows(function, texts, range(len(texts)), self._service.width), len(texts))

    def _collect(self, groups: Iterable[list[tuple[int, R | ReameError]]], count: int) -> list[R]:
        with self._bar(count) as bar:
            return in_order(groups, "texts", bar.update)

    def _bar(self, total: int) -> "tqdm[Any]":
        return tqdm(
            total=total, unit="text", smoothing=0, delay=PROGRESS_DELAY_SECONDS, disable=not self._progress or total < 2
        )

    def _say(self, finding: str) -> None:
        if self._progress:
            tqdm.write(f"reame: {finding}", sys.stderr)


def _texts(given: Iterable[object]) -> list[str]:
    if hasattr(given, "columns"):
        raise InvalidRequest('Give one column of the table, as in frame["text"].', "texts")
    texts = []
    for index, text in enumerate([given] if isinstance(given, str) else given):
        if not isinstance(text, str):
            raise InvalidRequest(f"texts[{index}] is {text!r:.40}, which is not text. Drop it, or fill it in.", "texts")
        texts.append(text)
    return texts


def _options(given: dict[str, Any]) -> dict[str, Any]:
    for name in given.keys() - OPTIONS:
        raise TypeError(f"unexpected keyword argument {name!r}; the options are {', '.join(OPTIONS)}")
    fields = {"temperature": 0} | {name: value for name, value in given.items() if value is not None}
    bodies.parse(fields, bodies.Warm)
    return fields


def _examples(given: Any, convert: Callable[[Iterable[Any]], list[Example]], **reading: Any) -> list[Example]:
    if isinstance(given, str | os.PathLike):
        return read_examples(Path(given), **reading)
    if hasattr(given, "columns"):
        return convert(json.loads(given.to_json(orient="records", date_format="iso")))
    return convert(given.items() if isinstance(given, Mapping) else () if given is None else given)
