"""OpenAI's POST /v1/responses. A stored response holds the chat up to its answer."""

import secrets
from typing import Any

from reame.errors import ContextOverflow
from reame.protocols import translation
from reame.protocols.responses import ids, truncation
from reame.protocols.responses.output import ResponseEnvelope
from reame.protocols.responses.request import CHAT_NAMES, Body, chat_fields
from reame.protocols.responses.tools import Toolbox
from reame.protocols.uploads import with_files_read
from reame.protocols.wire import Envelope
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.reply import Reply
from reame.service.service import Service
from reame.service.stored_turns import chat_and_keep

__all__ = ["Body", "create", "delete"]


def create(service: Service, fields: Any, caller: Caller) -> Envelope:
    body, others = translation.read(with_files_read(service, fields, caller, "input"), Body)
    if body.store is None:
        body.store = others.get("cache_prompt") is not False
    tools, key = Toolbox(body.tools), secrets.token_hex(16)
    asked = chat_fields(body, others, ids.Stored(service, caller), tools)

    def answer(chat: bodies.Chat) -> Reply:
        if not body.store:
            return service.chat(chat, caller)
        # Instructions hold for one response only.
        return chat_and_keep(service, chat, caller, ids.RESPONSE + key, skip=1 if body.instructions else 0)

    with translation.renaming(CHAT_NAMES):
        chat = bodies.parse(asked, bodies.Chat)
        try:
            reply = answer(chat)
        except ContextOverflow:
            if body.truncation != "auto":
                raise
            reply = answer(truncation.shortened(service, chat, caller))
    return ResponseEnvelope(service.runtime.name, body, chat, reply, key, tools)


def delete(service: Service, fields: Any, caller: Caller, id: str) -> Json:
    ids.Stored(service, caller).delete(id)
    return {"id": id, "object": "response", "deleted": True}
