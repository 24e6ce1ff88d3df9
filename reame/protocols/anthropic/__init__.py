"""Anthropic's POST /v1/messages, and its count_tokens."""

from typing import Any

from reame.errors import InvalidRequest
from reame.jobs.chat import RowReply
from reame.protocols import translation
from reame.protocols.anthropic.output import MessageEnvelope, describe_error
from reame.protocols.anthropic.request import CHAT_NAMES, chat_of
from reame.protocols.uploads import with_files_read
from reame.protocols.wire import Envelope
from reame.service.events import Caller, Json
from reame.service.messages import plain
from reame.service.service import Service

__all__ = ["chat_of", "count_tokens", "create", "describe_error"]


def create(service: Service, fields: Any, caller: Caller) -> Envelope:
    with translation.renaming(CHAT_NAMES):
        chat = chat_of(with_files_read(service, fields, caller))
        reply = service.chat(chat, caller)
        if chat.max_tokens == 0 and isinstance(reply, RowReply):
            reply.close()
            raise InvalidRequest("With max_tokens 0 there is no answer, so it does not go with a job.", "max_tokens")
        return MessageEnvelope(service.runtime.name, reply, chat)


def count_tokens(service: Service, fields: Any, caller: Caller) -> Json:
    with translation.renaming(CHAT_NAMES):
        chat = chat_of(with_files_read(service, fields, caller))
        return {"input_tokens": len(service.prompt_of(chat, [*map(plain, chat.messages)], caller))}
