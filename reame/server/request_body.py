"""Read a request's body, as JSON or as a form with files, within the limits on its size."""

import codecs
from typing import Any

import falcon
from falcon.media.multipart import MultipartFormHandler

from reame.errors import InvalidRequest
from reame.protocols import uploads
from reame.protocols.failures import TooLarge
from reame.service import bodies
from reame.service.events import Json

# The fields of a form that are text. Each of the others is JSON, such as `schema`, unless it does not parse as that.
_TEXT_FIELDS = ("input", "cache_salt", "instructions", "system", "prompt", "locale", "reasoning", "vote_on")


def form_handler() -> MultipartFormHandler:
    handler = MultipartFormHandler()
    handler.parse_options.max_body_part_count = 2 * uploads.MAX_FILES  # Room for the other fields too.
    return handler


def checked_size(req: falcon.Request) -> int:
    size = req.content_length or 0
    _check(size, uploads.MAX_BODY_BYTES, "The body has")
    return size


def _check(size: int, limit: int, subject: str) -> None:
    if size > limit:
        raise TooLarge(f"{subject} {size} bytes, and the limit is {limit}.", code="body_too_large")


def read_fields(req: falcon.Request, takes_form: bool) -> Any:
    if (req.content_type or "").startswith(falcon.MEDIA_MULTIPART):
        if not takes_form:
            raise InvalidRequest("This route takes JSON. Send a form to /v1/jobs/NAME, /v1/extract or /v1/classify.")
        try:
            return _form_fields(req)
        except falcon.MultipartParseError as error:
            raise InvalidRequest(f"The form cannot be read: {error.description}.") from None
    body = req.bounded_stream.read()
    if len(body) > bodies.MAX_BODY_BYTES:
        _check(uploads.bytes_beside_files(body), bodies.MAX_BODY_BYTES, "Without any files, the body has")
    return bodies.decode(body or b"{}")


def _form_fields(req: falcon.Request) -> Json:
    """Read a multipart form as the JSON body of the same request. Its files become `input`."""
    fields: Json = {}
    files, size = [], 0
    for part in req.get_media():
        data = part.stream.read()
        if part.name in ("file", "input") and part.filename is not None:
            files.append(uploads.named_upload(part.filename, data, part.content_type))
        elif part.name == "file":
            raise InvalidRequest(
                "`file` must be a file's content, not its name. With curl, write -F file=@NAME.", "file"
            )
        else:
            size += len(data)
            _check(size, bodies.MAX_BODY_BYTES, "Without its files, the form has")
            fields[part.name] = _value_of(part.name, data)
    if bool(files) == ("input" in fields):
        raise InvalidRequest("A form needs either `file`, which may be repeated, or `input`.", "file")
    if files:
        fields["input"] = files[0] if len(files) == 1 else files
    return fields


def _value_of(name: str, data: bytes) -> Any:
    if name not in _TEXT_FIELDS:
        try:
            return bodies.decode(data.removeprefix(codecs.BOM_UTF8))
        except InvalidRequest as error:
            if data.lstrip().startswith((b"{", b"[")):
                raise InvalidRequest(f"The form's `{name}` is not valid JSON: {error.__cause__}", name) from None
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidRequest(f"The form's `{name}` is not UTF-8 text. Send a document as `file`.", name) from None
