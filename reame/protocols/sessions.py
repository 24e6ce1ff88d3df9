"""Our own routes under /v1/sessions."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from reame.cache.sessions import Session
from reame.errors import InvalidRequest
from reame.protocols.uploads import with_files_read
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.messages import plain
from reame.service.service import Service


class Page(Struct):
    after: str = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class SaveOptions(Struct):
    force: bool = False


def create(service: Service, fields: Any, caller: Caller) -> Json:
    fields = with_files_read(service, fields, caller)
    messages = [plain(message) for message in bodies.parse(fields, bodies.NewSession).messages]
    caching = bodies.parse({name: fields.get(name) for name in ("cache_salt", "cache_prompt")}, bodies.Warm)
    cache_scope = service.cache_scope_of(caching, caller)
    return _described(service.session_service.create(messages, caller, cache_scope))


def listing(service: Service, fields: Any, caller: Caller) -> Json:
    try:
        page = msgspec.convert(fields, Page, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"Invalid query: {error}.") from None
    found = service.session_service.listing(page.after, page.limit + 1, caller)
    data = [{"object": "session", **listed._asdict()} for listed in found[: page.limit]]
    return {"object": "list", "data": data, "has_more": len(found) > page.limit}


def get(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    return _described(service.session_service.get(id, caller))


def save(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    return _described(service.session_service.save(id, caller, bodies.parse(fields, SaveOptions).force))


def load(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    return _described(service.session_service.load(id, caller))


def delete(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    shared = service.session_service.delete(id, caller)
    return {"id": id, "object": "session", "deleted": True, **({} if shared is None else {"shared": shared})}


def _described(session: Session) -> Json:
    messages = session.messages
    saved = session.saved_messages == len(messages)
    shared = {} if session.shared is None else {"shared": session.shared}
    return {"id": session.id, "object": "session", "saved": saved, **shared, "messages": messages}
