"""Reame from Python: a model in this process, with no server."""

import json
import os
import sys
import weakref
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from reame import config as configuration
from reame.batch.job_file import load_spec
from reame.errors import InvalidRequest, Unavailable
from reame.jobs.answers import Answer, Answerer, Tokens
from reame.jobs.fitting import fit
from reame.jobs.runner import in_order
from reame.jobs.service import JobService, open_service
from reame.jobs.spec import OPTIONS, JobSpec
from reame.service.events import Caller

PathLike = str | os.PathLike[str]
EMBEDDED_AT_ONCE = 512
PROGRESS_DELAY_SECONDS = 1


@dataclass(frozen=True)
class Labelled:
    """What `classify` gives for each text."""

    label: str | list[str]  # A list with `multi`.
    confidence: float
    answered_by: Answerer = "model"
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
        answers = [each.text for each in self._run(_spec(options, instructions=instructions), prompt)]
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
        named = {"instructions": instructions, "shortcut": shortcut, "multi": multi, "answer_with": answer_with}
        spec = _spec(options, labels=labels, examples=examples, **named)
        if spec.kind != "labels":
            raise InvalidRequest("Give at least two labels, or examples of at least two.", "labels")
        return [
            Labelled(each.label, each.confidence or 0.0, each.answered_by or "model", each.consensus, each.tokens)
            for each in self._run(spec, texts)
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
        is_class = hasattr(schema, "model_json_schema")
        if not (is_class or isinstance(schema, Mapping)):
            raise InvalidRequest("schema must be a JSON Schema as a dict, or a Pydantic class.", "schema")
        plain = schema.model_json_schema() if is_class else dict(schema)
        named = {"instructions": instructions, "confidence": confidence, "split": split, "nearest": nearest}
        spec = _spec(
            options, schema=plain, examples=examples, quote=quote if isinstance(quote, str) else [*quote], **named
        )
        found = self._run(spec.but(keeps_to_schema=is_class), texts)
        values = [(schema.model_validate_json if is_class else json.loads)(each.text) for each in found]
        if confidence:
            return [Record(value, each.field_confidence or {}) for value, each in zip(values, found, strict=True)]
        return values

    def embed(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """A row of length 1 for each text."""
        rows = _texts(texts)
        with self._bar(len(rows)) as bar:
            embedder = self._open().embedder
            vectors = np.empty((len(rows), embedder.dimensions), np.float32)
            for start in range(0, len(rows), EMBEDDED_AT_ONCE):
                tokenized = [embedder.tokenize(text) for text in rows[start : start + EMBEDDED_AT_ONCE]]
                for index, tokens in enumerate(tokenized, start):
                    embedder.check(index, tokens)
                vectors[start : start + len(tokenized)] = embedder.embed_tokens(tokenized)
                bar.update(len(tokenized))
        return vectors

    def _open(self) -> JobService:
        if not self._close.alive:
            raise Unavailable("This model is closed. Load it again.")
        return self._service

    def _run(self, spec: JobSpec, texts: Iterable[str]) -> list[Answer]:
        rows, job = [["", text, ""] for text in _texts(texts)], fit(self._open(), spec, Caller())
        for note in job.report["notes"]:
            self._say(note)
        with self._bar(len(rows)) as bar:
            return in_order(job.run(rows, Caller(), say=self._say), "texts", bar.update)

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


def _spec(options: dict[str, Any], **named: Any) -> JobSpec:
    for name in options.keys() - (known := [key for key in OPTIONS if OPTIONS[key].in_chat]):
        raise TypeError(f"unexpected keyword argument {name!r}; the options are {', '.join(known)}")
    if hasattr(named.get("examples"), "columns"):
        named["examples"] = json.loads(named["examples"].to_json(orient="records", date_format="iso"))
    return load_spec(options | named)
