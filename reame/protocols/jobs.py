"""Jobs over HTTP: /v1/classify and /v1/extract describe one, and /v1/jobs/NAME names one."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reame.errors import InvalidRequest
from reame.jobs.answers import Answer, Say
from reame.jobs.chat import labelling
from reame.jobs.fit import fit
from reame.jobs.job import FittedJob
from reame.jobs.parsing import KEYS, request_spec, unknown_key
from reame.jobs.service import JobService
from reame.jobs.spec import JobSpec
from reame.protocols.uploads import Upload, UploadReader, upload_of
from reame.service import bodies
from reame.service.events import Caller, Json

MAX_INPUTS = 50_000
# Fields that clients send with every request. They ask for nothing that a job could honour.
_IGNORED = ("model", "user")
_SCOPE_FIELDS = ("cache_salt", "cache_prompt")


class Input(Struct):
    input: Any  # A text, a row or a file, or a list of them.
    errors: Literal["raise", "keep"] = "raise"


class Deletion(Struct, forbid_unknown_fields=True):
    """A misspelt `ids` must not pass for a request to delete everything."""

    ids: list[int] | None = None
    cache_salt: str = ""


class Examples(Struct):
    examples: Annotated[list[Any], Meta(min_length=1)]


def classify(service: JobService, fields: Any, caller: Caller) -> Json:
    body = bodies.parse(fields, Input)
    spec = labelling(_spec(fields)).but(takes_blanks=True)
    return _answered(fit(service, spec, caller), body, fields, caller)


def extract(service: JobService, fields: Any, caller: Caller) -> Json:
    body, spec = bodies.parse(fields, Input), _spec(fields)
    if spec.schema is None:
        raise InvalidRequest("Give `schema`: the JSON Schema of the record to extract.", "schema")
    return _answered(fit(service, spec, caller), body, fields, caller)


def run(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    body = bodies.parse(fields, Input)
    for key in _spec(fields).given:
        if key not in _SCOPE_FIELDS:
            raise InvalidRequest(f"`{key}` does not go with a named job, whose file says how it answers.", key)
    return _answered(service.named.job(name, _scope(fields), caller), body, fields, caller)


def listing(service: JobService, fields: Any, caller: Caller) -> Json:
    statuses = service.named.statuses(_salt(fields), caller)
    return {"object": "list", "data": [{"object": "job", **status} for status in statuses]}


def report(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    return {"object": "job", **service.named.report(name, _salt(fields), caller)}


def add_examples(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    given = bodies.parse(fields, Examples).examples
    total = service.named.add_examples(name, given, _scope(fields), caller)
    return {"object": "job.examples", "name": name, "added": len(given), "total": total}


def list_examples(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    added = service.named.examples(name, _salt(fields), caller)
    return {"object": "list", "name": name, "data": [each._asdict() for each in added], "total": len(added)}


def delete_examples(service: JobService, fields: Any, caller: Caller, name: str) -> Json:
    ids = bodies.convert(fields, Deletion).ids
    if ids is None and "ids" in fields:
        raise InvalidRequest("`ids` is null. To delete all of the job's added examples, send no body.", "ids")
    deleted = service.named.delete_examples(name, ids, _salt(fields), caller)
    return {"object": "job.examples", "name": name, "deleted": deleted}


def _salt(fields: Json) -> bodies.Generation:
    return _scope({"cache_salt": fields.get("cache_salt")})


def _spec(fields: Json) -> JobSpec:
    """Unlike a chat, a job refuses a field that it does not know: a misspelt option would change its answers."""
    if unknown := [key for key in fields if key not in (*KEYS, *Input.__struct_fields__, *_IGNORED)]:
        raise InvalidRequest(f"The body has an {unknown_key(unknown[0][:80])}", unknown[0][:80])
    return request_spec(fields)


def _scope(fields: Json) -> bodies.Generation:
    return bodies.parse({key: fields.get(key) for key in _SCOPE_FIELDS}, bodies.Warm)


def _read_file(given: Any, reader: UploadReader, param: str) -> tuple[Any, list[str]]:
    """Read an uploaded file into a row as a folder would, and list its omissions. Any other input is left as it is."""
    columns: Json = {}
    if isinstance(given, dict) and "file_data" in given:
        columns, given = given, upload_of(given.get("filename"), given["file_data"], param)
    if not isinstance(given, Upload):
        return given, []
    file = reader.read(given, param)
    return {**columns, "path": file.name, "text": file.text}, file.omissions


def _answers(job: FittedJob, body: Input, reader: UploadReader, caller: Caller, say: Say) -> list[Answer]:
    is_list, keeps_errors = isinstance(body.input, list), body.errors == "keep"
    given = body.input if is_list else [body.input]
    if len(given) > MAX_INPUTS:
        raise InvalidRequest(f"input has {len(given)} rows, and the limit is {MAX_INPUTS}.", "input")
    rows, omissions, answers = {}, {}, {}
    for index, each in enumerate(given):
        where = f"input[{index}]" if is_list else "input"
        try:
            rows[index], omissions[index] = _read_file(each, reader, where)
            if not is_list:  # One text at a time is a stream, which a shortcut can only monitor.
                answers[index] = job.one(job.row_of(rows[index], where, where), caller)
        except InvalidRequest as error:
            if not keeps_errors:
                raise
            answers[index] = Answer.failed(error)
    if is_list:
        # A file that failed keeps its place, so that errors name the other rows rightly.
        in_order = job.answer_all([rows.get(index) for index in range(len(given))], "input", caller, keeps_errors, say)
        answers = dict(enumerate(in_order)) | answers
    return [answer.with_omissions(omissions.get(index, [])) for index, answer in answers.items()]


def _answered(job: FittedJob, body: Input, fields: Json, caller: Caller) -> Json:
    spec, notes = job.spec, list(job.report["notes"])
    reader = UploadReader(job.service, fields | {"cache_prompt": spec.cache_prompt}, caller)
    answers = _answers(job, body, reader, caller, notes.append)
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
