"""OpenAI's POST /v1/responses. A stored response is a session, which holds the chat up to its answer."""

import secrets
from typing import Any

from reame.protocols import translation
from reame.protocols.responses import ids
from reame.protocols.responses.output import ResponseEnvelope
from reame.protocols.responses.request import CHAT_NAMES, Body, chat_fields
from reame.protocols.wire import Envelope
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.service import Service
from reame.service.stored_turns import chat_and_keep

__all__ = ["Body", "create", "delete"]


def create(service: Service, fields: Any, caller: Caller) -> Envelope:
    body, others = translation.read(fields, Body)
    asked = chat_fields(body, others, ids.Stored(service, caller))
    with translation.renaming(CHAT_NAMES):
        chat = bodies.parse(asked, bodies.Chat)
        if body.store:
            # Instructions hold for one response only.
            reply, session_id = chat_and_keep(service, chat, caller, skip=bool(body.instructions))
            key = session_id.removeprefix(ids.SESSION)
        else:
            reply, key = service.chat(chat, caller), secrets.token_hex(16)
    return ResponseEnvelope(service.runtime.name, body, chat, reply, key)


def delete(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    ids.Stored(service, caller).delete(id)
    return {"id": id, "object": "response", "deleted": True}
