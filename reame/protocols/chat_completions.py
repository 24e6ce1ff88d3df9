"""OpenAI's POST /v1/chat/completions."""

from collections.abc import Sequence
from typing import Any

from reame.protocols.choices import LOWEST_LOGPROB, ChoicesEnvelope
from reame.protocols.uploads import with_files_read
from reame.protocols.wire import Envelope
from reame.service import bodies
from reame.service.events import Caller, ChoiceEvent, Json, Reasoning, Text, TokenLogprob, ToolCall, WholeChoice
from reame.service.messages import spoken
from reame.service.reply import Reply
from reame.service.service import Service


def create(service: Service, fields: Any, caller: Caller) -> Envelope:
    body = bodies.parse(with_files_read(service, fields, caller), bodies.Chat)
    return ChatEnvelope(service, body, service.chat(body, caller))


class ChatEnvelope(ChoicesEnvelope):
    id_prefix, whole_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def __init__(self, service: Service, body: bodies.Chat, reply: Reply) -> None:
        super().__init__(service, body, reply)
        self._wants_logprobs = body.logprobs

    def _choice(self, index: int, choice: WholeChoice) -> Json:
        message = {**spoken(choice), "content": choice.text or (None if choice.calls else "")}
        logprobs = self._logprobs(choice.logprobs)
        return {"index": index, "message": message, "logprobs": logprobs, "finish_reason": choice.finish_reason}

    def _opening(self, index: int) -> Json:
        return _chunk(index, {"role": "assistant", "content": ""})

    def _piece(self, event: ChoiceEvent) -> Json:
        if isinstance(event, Text):
            return _chunk(event.choice, {"content": event.text} if event.text else {}, self._logprobs(event.logprobs))
        if isinstance(event, Reasoning):
            return _chunk(event.choice, {"reasoning_content": event.text})
        if isinstance(event, ToolCall):
            number = len(self.reply.choices[event.choice].calls) - 1
            function = {"name": event.name, "arguments": event.arguments}
            call = {"index": number, "id": event.id, "type": "function", "function": function}
            return _chunk(event.choice, {"tool_calls": [call]})
        return _chunk(event.choice, {}, finish_reason=event.reason)

    def _logprobs(self, logprobs: Sequence[TokenLogprob]) -> Json | None:
        return {"content": logprob_entries(logprobs)} if self._wants_logprobs else None


def logprob_entries(logprobs: Sequence[TokenLogprob]) -> list[Json]:
    def entry(piece: bytes, logprob: float) -> Json:
        return {"token": piece.decode(errors="replace"), "logprob": max(logprob, LOWEST_LOGPROB), "bytes": [*piece]}

    return [
        {**entry(one.piece, one.logprob or 0.0), "top_logprobs": [entry(*top) for top in one.top]} for one in logprobs
    ]


def _chunk(index: int, delta: Json, logprobs: Json | None = None, finish_reason: str | None = None) -> Json:
    return {"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": finish_reason}
