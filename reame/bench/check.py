"""A quick check that a model gives right answers on this CPU, with these settings."""

import logging
import tempfile
from typing import Literal

from msgspec import Struct

from reame.bench.check_tasks import TASKS, Task
from reame.bench.features import FEATURES, Variant
from reame.config import Config
from reame.errors import ContextOverflow, InvalidRequest
from reame.jobs.service import open_service
from reame.protocols import chat_completions
from reame.service.events import Caller
from reame.service.service import Service

log = logging.getLogger(__name__)

# Rounding differs between kernels, so a small model may miss one or two that it would otherwise get.
ALLOWED_MISSES = 2


class TaskResult(Struct):
    task: str
    expected: list[str]
    text: str
    right: bool


class CheckResults(Struct):
    verdict: Literal["works", "settings", "model"]  # Or what is at fault.
    answers: list[TaskResult]
    plain_answers: list[TaskResult]  # With every speed feature off. Only after too many misses.


def measure(config: Config) -> CheckResults:
    answers = _run(Variant().applied_to(config), Variant())
    if _passes(answers):
        return CheckResults("works", answers, [])
    plain = Variant(tuple(FEATURES))
    config = plain.applied_to(config)
    config.memory.kv_cache_type = "f16"
    plain_answers = _run(config, plain)
    return CheckResults("settings" if _passes(plain_answers) else "model", answers, plain_answers)


def _passes(answers: list[TaskResult]) -> bool:
    return sum(not answer.right for answer in answers) <= min(ALLOWED_MISSES, len(answers) // 4)


def _run(config: Config, variant: Variant) -> list[TaskResult]:
    log.info("%s: checking the answers to %d tasks", variant.name, len(TASKS))
    answers = []
    with tempfile.TemporaryDirectory(prefix="reame-bench-") as folder:
        config.cache.directory, config.arca.remote, config.arca.autosave = folder, None, False
        with open_service(config, users=1) as service:
            for task in TASKS:
                try:
                    answers.append(_ask(service, task, variant))
                except ContextOverflow:
                    log.warning("the task %r is left out, since it does not fit in the context", task.name)
    if not answers:
        raise InvalidRequest("No task of the check fits in the context. Raise model.context_length.")
    return answers


def _ask(service: Service, task: Task, variant: Variant) -> TaskResult:
    body = {**task.body, **variant.request_fields, "temperature": 0, "reasoning_effort": "none"}
    text = chat_completions.create(service, body, Caller()).finish()["choices"][0]["message"]["content"]
    return TaskResult(task.name, task.expected, text, all(word.lower() in text.lower() for word in task.expected))


def render(results: CheckResults) -> str:
    def score(answers: list[TaskResult]) -> str:
        return f"{sum(answer.right for answer in answers)} of {len(answers)}"

    lines = [f"{score(results.answers)} easy tasks got the right answer."]
    lines += [
        f"  {answer.task}: expected {' and '.join(answer.expected)}, and got {answer.text[:80]!a}"
        for answer in results.answers
        if not answer.right
    ]
    plain = f"With 16-bit KV and every speed feature off, {score(results.plain_answers)} did."
    verdicts = {
        "works": "This model works on this CPU.",
        "settings": f"{plain} So a setting damages the answers. Try --set memory.kv_cache_type=f16 first, and then "
        "--set model.kernels=false. If it is not the KV type, please report it with this output.",
        "model": f"{plain} So the model is too weak or not made for chat, or its file or its template is faulty.",
    }
    return "\n".join([*lines, verdicts[results.verdict]])
