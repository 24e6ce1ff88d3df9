"""A response and its items have ids made from one key, so that each can be found again."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from reame.cache.saved_sessions import session_name
from reame.errors import NotFound
from reame.service.events import Caller, Json
from reame.service.service import Service
from reame.text.template import Message

RESPONSE = "resp_"
MESSAGE, REASONING, CALL = "msg", "rs", "fc"
_ITEM = re.compile(rf"({MESSAGE}|{REASONING}|{CALL})_([0-9a-f]+)_(\d{{1,6}})")


def item_id(kind: str, key: str, number: int) -> str:
    """`number` counts the response's items of this kind."""
    return f"{kind}_{key}_{number}"


class Stored:
    def __init__(self, service: Service, caller: Caller) -> None:
        self._responses = service.session_service.responses
        self._caller = caller
        self._answers: dict[str, Message] = {}

    def history(self, response_id: str) -> list[Message]:
        with _finding(response_id, "previous_response_id", "previous_response_not_found"):
            return self._messages(response_id)

    def delete(self, response_id: str) -> None:
        with _finding(response_id, "id", "response_not_found"):
            if not self._responses.delete(self._name_of(response_id)):
                raise LookupError

    def _name_of(self, response_id: str) -> str:
        if not response_id.startswith(RESPONSE) or "/" in response_id:  # A slash would name another scope.
            raise LookupError
        return session_name(self._caller.scope, response_id)

    def _messages(self, response_id: str) -> list[Message]:
        messages = self._responses.get(self._name_of(response_id))
        if messages is None:
            raise LookupError
        return messages

    def item(self, name: str) -> Json:
        """An earlier output item, as an input item."""
        with _finding(name, "input", "item_not_found"):
            if not (found := _ITEM.fullmatch(name)):
                raise LookupError
            kind, key, number = found[1], found[2], int(found[3])
            if key not in self._answers:
                self._answers[key] = self._messages(RESPONSE + key)[-1]
            answer = self._answers[key]
            if kind == CALL:
                call = answer["tool_calls"][number]
                return {"type": "function_call", "call_id": call["id"], **call["function"]}
            # A history holds an answer's text in one piece, which its first item stands for.
            text = "" if number else answer["content" if kind == MESSAGE else "reasoning_content"]
            return {"type": "message" if kind == MESSAGE else "reasoning", "role": "assistant", "content": text}


@contextmanager
def _finding(name: str, param: str, code: str) -> Iterator[None]:
    try:
        yield
    except LookupError:
        message = f"{name[:100]!r} was not found. A stored response expires, and one with `store` false is never kept."
        raise NotFound(message, param, code) from None
