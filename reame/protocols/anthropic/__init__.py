"""Anthropic's POST /v1/messages, and its count_tokens."""

from typing import Any

from reame.protocols import translation
from reame.protocols.anthropic.output import MessageEnvelope, describe_error
from reame.protocols.anthropic.request import CHAT_NAMES, chat_of
from reame.protocols.wire import Envelope
from reame.service.events import Caller, Json
from reame.service.messages import plain
from reame.service.service import Service

__all__ = ["chat_of", "count_tokens", "create", "describe_error"]


def create(service: Service, fields: Any, caller: Caller) -> Envelope:
    with translation.renaming(CHAT_NAMES):
        chat = chat_of(fields)
        return MessageEnvelope(service.runtime.name, service.chat(chat, caller), chat)


def count_tokens(service: Service, fields: Any, caller: Caller) -> Json:
    with translation.renaming(CHAT_NAMES):
        chat = chat_of(fields)
        return {"input_tokens": len(service.prompt_of(chat, [*map(plain, chat.messages)], caller))}
