"""Our own routes under /v1/sessions."""

from typing import Any

from reame.cache.sessions import Session
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.messages import plain
from reame.service.service import Service


def create(service: Service, fields: Any, caller: Caller) -> Json:
    messages = [plain(message) for message in bodies.parse(fields, bodies.NewSession).messages]
    return _described(service.session_service.create(messages, caller))


def get(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    return _described(service.session_service.get(id, caller))


def save(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    return _described(service.session_service.save(id, caller))


def load(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    return _described(service.session_service.load(id, caller))


def delete(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    return {"id": id, "object": "session", "deleted": True, **service.session_service.delete(id, caller)}


def _described(session: Session) -> Json:
    messages = session.messages
    saved = session.saved_messages == len(messages)
    shared = {} if session.shared is None else {"shared": session.shared}
    return {"id": session.id, "object": "session", "saved": saved, **shared, "messages": messages}
