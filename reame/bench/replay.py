"""`reame bench MODEL REQUESTS.jsonl`: the user's requests, one after another, from an empty cache."""

import logging
import tempfile
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct
from tqdm import tqdm

from reame.batch.request_file import CHAT, BatchRequest, read_requests
from reame.bench.features import Variant
from reame.config import Config
from reame.engine.stats import Stats
from reame.errors import InvalidRequest
from reame.jobs.service import open_service
from reame.protocols import chat_completions, completions
from reame.service import bodies
from reame.service.events import Caller
from reame.service.service import Service

log = logging.getLogger(__name__)


class Timing(Struct):
    line: int
    custom_id: str
    first_token_seconds: float
    seconds: float
    prompt_tokens: int
    reused_tokens: int
    completion_tokens: int
    replayed: bool


class Refusal(Struct):
    line: int
    custom_id: str
    message: str


class RequestRun(Struct):
    name: str
    off: tuple[str, ...]
    kernels: str
    requests: list[Timing]
    refused: list[Refusal]
    engine: Stats


class RequestResults(Struct):
    runs: list[RequestRun]


def load(path: Path, encoding: str, limit: int | None) -> list[BatchRequest]:
    """Checked as far as can be without the model, so that a mistake does not wait for it."""
    requests = list(islice(read_requests(path, encoding), limit))
    if not requests:
        raise InvalidRequest(f"{path} holds no requests.")
    for request in requests:
        try:
            bodies.parse(request.body, bodies.Chat if request.url == CHAT else bodies.Completion)
        except InvalidRequest as error:
            raise InvalidRequest(f"{path}, line {request.line}: {error}") from error
    return requests


def measure(config: Config, variants: Sequence[Variant], requests: list[BatchRequest], quiet: bool) -> RequestResults:
    return RequestResults([_run(variant.applied_to(config), variant, requests, quiet) for variant in variants])


def _run(config: Config, variant: Variant, requests: list[BatchRequest], quiet: bool) -> RequestRun:
    with tempfile.TemporaryDirectory(prefix="reame-bench-") as folder:
        config.cache.directory = folder
        with open_service(config) as service:
            progress = tqdm(requests, desc=variant.name, unit="request", leave=False, disable=quiet or None)
            timings, refused = replay(service, progress, variant)
    if not timings:
        raise InvalidRequest(f"Every request was refused. Line {refused[0].line}: {refused[0].message}")
    for refusal in refused:
        log.error("line %d was refused, and is left out: %s", refusal.line, refusal.message)
    # Read once the engine has stopped, since it counts a step only after the answer has left.
    stats = service.engine.snapshot().stats
    return RequestRun(variant.name, variant.off, service.runtime.kernels, timings, refused, stats)


def replay(service: Service, requests: Iterable[BatchRequest], variant: Variant) -> tuple[list[Timing], list[Refusal]]:
    timings, refused = [], []
    for request in requests:
        try:
            timings.append(_time(service, request, variant))
        except InvalidRequest as error:
            refused.append(Refusal(request.line, str(request.custom_id), str(error)))
    return timings, refused


def _time(service: Service, request: BatchRequest, variant: Variant) -> Timing:
    body = {**request.body, **variant.request_fields, "stream": False}
    if body.get("temperature") is None:
        body["temperature"] = 0  # As in a batch job. It also gives every run the same work.
    began = time.perf_counter()
    envelope = (chat_completions if request.url == CHAT else completions).create(service, body, Caller())
    envelope.finish()
    seconds, outcomes = time.perf_counter() - began, envelope.reply.outcomes
    return Timing(
        request.line,
        str(request.custom_id),
        min(outcome.first_token_seconds or seconds for outcome in outcomes),  # A stored answer comes all at once.
        seconds,
        sum(outcome.prompt_tokens for outcome in outcomes),
        sum(outcome.cached_tokens for outcome in outcomes),
        sum(outcome.answer.completion_tokens for outcome in outcomes),
        all(outcome.replayed for outcome in outcomes),
    )
