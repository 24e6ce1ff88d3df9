"""Jobs over HTTP: /v1/classify and /v1/extract describe one, and /v1/jobs/NAME names one."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.chat import labelling
from reame.jobs.fitted import FittedJob
from reame.jobs.fitting import fit
from reame.jobs.parsing import request_spec
from reame.jobs.service import JobService
from reame.jobs.spec import OPTIONS
from reame.service import bodies
from reame.service.events import Caller, Json

MAX_INPUTS = 50_000
# Clients send such fields with every request, and a label has no use for them.
_NOT_FOR_CLASSIFY = (
    "max_tokens",
    "reasoning",
    "vote_on",
    "min_consensus",
    *(key for key in OPTIONS if "labels" not in OPTIONS[key].kinds),
)
_SCOPE_FIELDS = ("cache_salt", "cache_prompt")


class Input(Struct):
    input: str | dict[str, Any] | Annotated[list[Any], Meta(max_length=MAX_INPUTS)]
    errors: Literal["raise", "keep"] = "raise"


class Examples(Struct):
    examples: Annotated[list[Any], Meta(min_length=1)]


def classify(service: JobService, fields: Any, caller: Caller) -> Json:
    body = bodies.parse(fields, Input)
    known = {key: value for key, value in fields.items() if key not in _NOT_FOR_CLASSIFY}
    if "{" not in str(known.get("prompt")):
        known.pop("prompt", None)
    return _answered(fit(service, labelling(request_spec(known)), caller), body, caller, takes_blanks=True)


def extract(service: JobService, fields: Any, caller: Caller) -> Json:
    body, spec = bodies.parse(fields, Input), request_spec(fields)
    if spec.schema is None:
        raise InvalidRequest("Give `schema`: the JSON Schema of the record to extract.", "schema")
    return _answered(fit(service, spec, caller), body, caller)


def run(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    body = bodies.parse(fields, Input)
    for key in request_spec(fields).given:
        if key not in _SCOPE_FIELDS:
            raise InvalidRequest(f"`{key}` does not go with a named job, whose file says how it answers.", key)
    return _answered(service.named.job(name, _scope(fields), caller), body, caller)


def report(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    return {"object": "job", **service.named.report(name, _scope({"cache_salt": fields.get("cache_salt")}), caller)}


def add_examples(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    given = bodies.parse(fields, Examples).examples
    total = service.named.add_examples(name, given, _scope(fields), caller)
    return {"object": "job.examples", "name": name, "added": len(given), "total": total}


def _scope(fields: Json) -> bodies.Generation:
    return bodies.parse({key: fields.get(key) for key in _SCOPE_FIELDS}, bodies.Warm)


def _answered(job: FittedJob, body: Input, caller: Caller, takes_blanks: bool = False) -> Json:
    spec, notes = job.spec, list(job.report["notes"])
    if isinstance(body.input, list):
        answers = job.answer_all(
            body.input, "input", caller, body.errors == "keep", notes.append, takes_blanks=takes_blanks
        )
    else:  # One text at a time is a stream, which a shortcut can only monitor.
        try:
            answers = [job.one(job.prompt.filled(body.input, "input", "input", takes_blanks), caller)]
        except InvalidRequest as error:
            if body.errors != "keep":
                raise
            answers = [Answer.failed(error)]
    data = [
        {"index": index, "label" if spec.kind == "labels" else "value": each.value}
        | each.details(spec.confidence, spec.sources or bool(spec.docs))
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
