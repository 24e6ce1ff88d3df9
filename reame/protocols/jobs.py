"""Jobs over HTTP: /v1/classify and /v1/extract describe one, and /v1/jobs/NAME names one."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.chat import labelling
from reame.jobs.fit import fit
from reame.jobs.job import FittedJob
from reame.jobs.parsing import KEYS, request_spec, unknown_key
from reame.jobs.service import JobService
from reame.jobs.spec import JobSpec
from reame.service import bodies
from reame.service.events import Caller, Json

MAX_INPUTS = 50_000
# Fields that clients send with every request. They ask for nothing that a job could honour.
_IGNORED = ("model", "user")
_SCOPE_FIELDS = ("cache_salt", "cache_prompt")


class Input(Struct):
    input: str | dict[str, Any] | Annotated[list[Any], Meta(max_length=MAX_INPUTS)]
    errors: Literal["raise", "keep"] = "raise"


class Examples(Struct):
    examples: Annotated[list[Any], Meta(min_length=1)]


def classify(service: JobService, fields: Any, caller: Caller) -> Json:
    body = bodies.parse(fields, Input)
    spec = labelling(_spec(fields)).but(takes_blanks=True)
    return _answered(fit(service, spec, caller), body, caller)


def extract(service: JobService, fields: Any, caller: Caller) -> Json:
    body, spec = bodies.parse(fields, Input), _spec(fields)
    if spec.schema is None:
        raise InvalidRequest("Give `schema`: the JSON Schema of the record to extract.", "schema")
    return _answered(fit(service, spec, caller), body, caller)


def run(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    body = bodies.parse(fields, Input)
    for key in _spec(fields).given:
        if key not in _SCOPE_FIELDS:
            raise InvalidRequest(f"`{key}` does not go with a named job, whose file says how it answers.", key)
    return _answered(service.named.job(name, _scope(fields), caller), body, caller)


def report(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    return {"object": "job", **service.named.report(name, _scope({"cache_salt": fields.get("cache_salt")}), caller)}


def add_examples(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    given = bodies.parse(fields, Examples).examples
    total = service.named.add_examples(name, given, _scope(fields), caller)
    return {"object": "job.examples", "name": name, "added": len(given), "total": total}


def _spec(fields: Json) -> JobSpec:
    """Unlike a chat, a job refuses a field that it does not know: a misspelt option would change its answers."""
    if unknown := [key for key in fields if key not in (*KEYS, *Input.__struct_fields__, *_IGNORED)]:
        raise InvalidRequest(f"The body has an {unknown_key(unknown[0][:80])}", unknown[0][:80])
    return request_spec(fields)


def _scope(fields: Json) -> bodies.Generation:
    return bodies.parse({key: fields.get(key) for key in _SCOPE_FIELDS}, bodies.Warm)


def _answered(job: FittedJob, body: Input, caller: Caller) -> Json:
    spec, notes = job.spec, list(job.report["notes"])
    if isinstance(body.input, list):
        answers = job.answer_all(body.input, "input", caller, body.errors == "keep", notes.append)
    else:  # One text at a time is a stream, which a shortcut can only monitor.
        try:
            answers = [job.one(job.row_of(body.input, "input", "input"), caller)]
        except InvalidRequest as error:
            if body.errors != "keep":
                raise
            answers = [Answer.failed(error)]
    data = [
        {"index": index, "label" if spec.kind == "labels" else "value": each.value}
        | each.details(spec)
        | ({"cut_off": True} if each.cut_off else {})
        for index, each in enumerate(answers)
    ]
    prompt, cached, completion = (sum(each.tokens[part] for each in answers) for part in range(3))
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    return {
        "object": "list",
        "model": job.service.runtime.name,
        "data": data,
        "usage": usage,
        "reame": {"notes": notes},
    }
