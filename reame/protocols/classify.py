"""POST /v1/classify: Python's `classify` over HTTP."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from reame.jobs.fitting import fit
from reame.jobs.parsing import request_spec
from reame.jobs.runner import in_order
from reame.jobs.service import JobService
from reame.service import bodies
from reame.service.events import Caller, Json

MAX_INPUTS = 50_000


class Classify(Struct):
    input: str | Annotated[list[str], Meta(max_length=MAX_INPUTS)]


def create(service: JobService, fields: Any, caller: Caller) -> Json:
    body = bodies.parse(fields, Classify)
    job = fit(service, request_spec(fields), caller)
    findings = list(job.report["notes"])
    # One text at a time is a stream, which a shortcut can only monitor.
    if isinstance(body.input, str):
        results = [job.one(["", body.input, ""], caller)]
    else:
        results = in_order(job.run([["", text, ""] for text in body.input], caller, say=findings.append), "input")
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
