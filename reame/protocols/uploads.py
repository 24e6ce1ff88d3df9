"""Documents that come in a request. A request holds a file's bytes: it can name neither a path nor a URL."""

import base64
import mimetypes
import re
from dataclasses import dataclass
from typing import Any

from reame.documents.read import read_bytes
from reame.errors import Cancelled, InvalidRequest
from reame.protocols.failures import TooLarge
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.service import Service

MAX_BODY_BYTES = 32 << 20  # With its files. Without them, a body has bodies.MAX_BODY_BYTES.
MAX_FILES = 100
MAX_CHARACTERS = bodies.MAX_BODY_BYTES  # Of all its files' texts: a small file can unpack to a very long one.
# Decoding holds the GIL, so it goes a slice at a time, and other callers' streams run in between.
BASE64_SLICE = 1 << 20
FILE_PARTS = ("file", "input_file", "document")  # In OpenAI's chat and responses, and in Anthropic's messages.

_FILE_FIELD = re.compile(rb'"(?:file_data|data)"\s*:\s*"')


@dataclass(frozen=True)
class Upload:
    name: str  # Only its suffix matters, and only for a file whose content does not show its kind.
    data: bytes


def bytes_beside_files(body: bytes) -> int:
    """The size of a JSON body, less its files' base64. Known before decoding, which could take far more memory."""
    size, position = len(body), 0
    while found := _FILE_FIELD.search(body, position):
        position = body.find(b'"', found.end())
        if position < 0:
            break
        size -= position - found.end()
    return size


def upload_of(name: object, encoded: object, param: str, media_type: object = "") -> Upload:
    """`encoded` is base64, alone or as a `data:` URL."""
    if not isinstance(encoded, str):
        raise InvalidRequest(
            f"{param} holds no file. Send the file's bytes in base64: Reame keeps no files by id, and fetches no URL.",
            param,
        )
    if encoded.startswith("data:"):
        header, _, encoded = encoded.removeprefix("data:").partition(",")
        media_type = header.partition(";")[0]
    try:
        data = _from_base64(encoded)
    except ValueError:
        message = f"The file in {param} is not base64. Send its bytes: a request cannot name a path or a URL."
        raise InvalidRequest(message, param) from None
    return named_upload(name, data, str(media_type))


def _from_base64(encoded: str) -> bytes:
    parts, rest = [], ""
    for start in range(0, len(encoded), BASE64_SLICE):
        text = rest + "".join(encoded[start : start + BASE64_SLICE].split())  # The base64 command wraps its lines.
        whole = len(text) - len(text) % 4
        parts.append(base64.b64decode(text[:whole], validate=True))
        rest = text[whole:]
    return b"".join([*parts, base64.b64decode(rest, validate=True)])


def named_upload(name: object, data: bytes, media_type: str) -> Upload:
    """A file with no name gets one from its media type."""
    if not (isinstance(name, str) and name):
        return Upload(f"upload{mimetypes.guess_extension(media_type) or ''}", data)
    return Upload(re.split(r"[/\\]", name)[-1][-200:], data)


class UploadReader:
    """Reads one request's files. Their texts are cached in its scope, unless it opts out of the cache."""

    def __init__(self, service: Service, fields: Json, caller: Caller) -> None:
        caching = bodies.parse({name: fields.get(name) for name in ("cache_salt", "cache_prompt")}, bodies.Warm)
        self._cache = service.runtime.folder if caching.cache_prompt else None
        self._scope = service.scope_of(caching, caller)
        self._caller = caller
        self._count = self._characters = 0
        self.notes: list[str] = []  # One for each part of a file that could not be read.

    def read(self, upload: Upload, param: str) -> bodies.ReadFile:
        self._count += 1
        if self._count > MAX_FILES:
            raise InvalidRequest(f"A request may hold {MAX_FILES} files at most.", param)
        if self._caller.abandoned():
            raise Cancelled
        try:
            document = read_bytes(upload.data, upload.name, cache=self._cache, scope=self._scope)
        except InvalidRequest as error:
            raise InvalidRequest(str(error), param, "unreadable_file") from None
        if not document.text.strip():
            raise InvalidRequest(f"No text was found in {upload.name}.", param, "unreadable_file")
        self._characters += len(document.text)
        if self._characters > MAX_CHARACTERS:
            raise TooLarge(
                f"A request's files may hold {MAX_CHARACTERS} characters, and {upload.name} passes that.", param
            )
        self.notes += [f"A part of {upload.name} is left out: {omission}" for omission in document.omissions]
        return bodies.ReadFile(upload.name, document.text, list(document.omissions))


def with_files_read(service: Service, fields: Any, caller: Caller, key: str = "messages") -> Any:
    """A chat request of any protocol, with a text part in the place of each file part.

    It also gains the field that `bodies.Attachments` describes.
    """
    messages = fields.get(key) if isinstance(fields, dict) else None
    if not isinstance(messages, list) or not any(map(_has_file, messages)):
        return fields
    reader, rewritten, unanswered = UploadReader(service, fields, caller), [], list[bodies.ReadFile]()
    for index, message in enumerate(messages):
        if isinstance(message, dict) and message.get("role") == "assistant":
            unanswered = []
        if _has_file(message):
            parts, files = _read_parts(reader, message["content"], f"{key}[{index}].content")
            message = {**message, "content": parts}
            if message.get("role") == "user":
                unanswered += files
        rewritten.append(message)
    return {**fields, key: rewritten, bodies.ATTACHMENTS: bodies.Attachments(unanswered, reader.notes)}


def without_files(fields: Json) -> Json:
    """A chat request with its files left out, so that the rest of it can be checked before they are read."""
    if not isinstance(fields.get("messages"), list):
        return fields
    return {**fields, "messages": [_without_files(message) for message in fields["messages"]]}


def _without_files(message: Any) -> Any:
    if not _has_file(message):
        return message
    return {**message, "content": [part for part in message["content"] if not _is_file(part)]}


def _has_file(message: Any) -> bool:
    content = message.get("content") if isinstance(message, dict) else None
    return isinstance(content, list) and any(map(_is_file, content))


def _is_file(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in FILE_PARTS


def _read_parts(reader: UploadReader, content: list[Any], param: str) -> tuple[list[Any], list[bodies.ReadFile]]:
    """A message's parts with its files as text, and those files."""
    parts, files = [], []
    has_several = sum(map(_is_file, content)) > 1
    for index, part in enumerate(content):
        if not _is_file(part):
            parts.append(part)
            continue
        upload = _upload_in(part, f"{param}[{index}]")
        file = reader.read(upload, f"{param}[{index}]")
        files.append(file)
        # Among several files, the question may refer to each by its name.
        heading = part.get("title") or (upload.name if has_several else "")
        parts.append({"type": "text", "text": f"{heading}\n{file.text}" if heading else file.text})
    return parts, files


def _upload_in(part: Json, param: str) -> Upload:
    if part["type"] == "document":
        source = _object(part.get("source"))
        if source.get("type") == "text" and isinstance(source.get("data"), str):
            return Upload("upload.txt", source["data"].encode())
        return upload_of(None, source.get("data"), param, source.get("media_type"))
    file = _object(part.get("file")) if part["type"] == "file" else part
    return upload_of(file.get("filename"), file.get("file_data"), param)


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
