"""POST /v1/classify: Python's `classify` over HTTP."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reame.service import bodies
from reame.service.concurrency import cancelling, in_order
from reame.service.events import Caller, Json
from reame.service.label_job import LabelJob
from reame.service.labels import described, examples_from
from reame.service.service import Service
from reame.service.tasks import LabelTask

MAX_INPUTS = 50_000
# Read as a chat request reads them.
OPTIONS = ("temperature", "seed", "best_of", "reasoning_effort", "cache_prompt", "cache_salt")


class Classify(Struct):
    input: str | Annotated[list[str], Meta(max_length=MAX_INPUTS)]
    labels: list[str] | dict[str, str] | None = None
    instructions: str | None = None
    examples: list[Any] = []
    multi: bool = False
    shortcut: float | None = None
    answer_with: Literal["model", "classifier"] | None = None


def create(service: Service, fields: Any, caller: Caller) -> Json:
    body = bodies.parse(fields, Classify)
    options = {name: fields[name] for name in OPTIONS if name in fields}
    bodies.parse(options, bodies.Warm)
    examples = examples_from(body.examples)
    task = LabelTask(
        described(body.labels), body.instructions, examples, body.multi, body.answer_with, body.shortcut, options
    )
    findings: list[str] = []
    with cancelling(caller) as until_done:
        job = LabelJob(service, task, until_done, findings.append)
        # One text at a time is a stream, which a shortcut can only monitor.
        texts = body.input
        results = [job.classify_one(texts)] if isinstance(texts, str) else in_order(job.classify(texts), "input")
    data = [
        {"index": index, "label": each.label, "confidence": each.confidence, "answered_by": each.answered_by}
        | ({} if each.consensus is None else {"consensus": each.consensus})
        for index, each in enumerate(results)
    ]
    prompt, cached, completion = (sum(each.tokens[part] for each in results) for part in range(3))
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    return {"object": "list", "model": service.runtime.name, "data": data, "usage": usage, "reame": {"notes": findings}}
