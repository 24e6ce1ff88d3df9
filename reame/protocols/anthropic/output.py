"""Write a reply as a message's blocks, as the events that build them, or as Anthropic's error body."""

import json
from collections.abc import Iterator

from reame.protocols import failures
from reame.protocols.wire import Envelope, frame, new_id
from reame.service import bodies
from reame.service.events import Json, Reasoning, Text, ToolCall, Usage, WholeChoice
from reame.service.reply import Reply

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}


def describe_error(error: Exception) -> tuple[int, Json]:
    status, body = failures.describe(error)
    details = {"type": _ERROR_TYPES.get(status, "invalid_request_error"), "message": body["error"]["message"]}
    return status, {"type": "error", "error": details}


class MessageEnvelope(Envelope):
    def __init__(self, model: str, reply: Reply, chat: bodies.Chat) -> None:
        super().__init__(reply, chat.stream)
        self._only_warms = chat.max_tokens == 0
        self._head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model}
        self._index = -1
        self._open = ""  # The type of the block that is being streamed.

    def whole(self) -> Json:
        [choice], usage, extras = self.reply.result()
        blocks = [_block("thinking", choice.reasoning)] if choice.reasoning else []
        blocks += [_block("text", choice.text)] if choice.text or self._is_blank(choice) else []
        blocks += [_tool_use(call, json.loads(call.arguments)) for call in choice.calls]
        return {**self._head, "content": blocks, **_ending(choice), "usage": _usage(usage), "reame": extras}

    def frames(self, patience: float) -> Iterator[bytes | None]:
        usage = _usage(Usage(self.reply.prompt_tokens))
        start: Json = {**self._head, "content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
        yield _frame("message_start", message=start)
        for event in self.reply.events(patience):
            if event is None:
                yield None
            elif isinstance(event, Text | Reasoning) and event.text:
                kind = "text" if isinstance(event, Text) else "thinking"
                if self._open != kind:
                    yield from self._start(_block(kind, ""))
                yield self._delta({"type": f"{kind}_delta", kind: event.text})
            elif isinstance(event, ToolCall):
                yield from self._start(_tool_use(event, {}))
                yield self._delta({"type": "input_json_delta", "partial_json": event.arguments})
        [choice] = self.reply.choices
        if self._is_blank(choice):
            yield from self._start(_block("text", ""))
        yield from self._stop()
        yield _frame("message_delta", delta=_ending(choice), usage=_usage(self.reply.usage), reame=self.reply.extras)
        yield _frame("message_stop")

    def failure(self, error: Exception) -> tuple[int, bytes]:
        status, body = describe_error(error)
        return status, frame(body, "error")

    def _is_blank(self, choice: WholeChoice) -> bool:
        """Whether the answer has nothing in it. It still gets a text block, since clients read the first one."""
        return not (choice.text or choice.calls or self._only_warms)

    def _stop(self) -> Iterator[bytes]:
        if self._open:
            yield _frame("content_block_stop", index=self._index)

    def _start(self, block: Json) -> Iterator[bytes]:
        yield from self._stop()
        self._index, self._open = self._index + 1, block["type"]
        yield _frame("content_block_start", index=self._index, content_block=block)

    def _delta(self, delta: Json) -> bytes:
        return _frame("content_block_delta", index=self._index, delta=delta)


def _frame(kind: str, **fields: object) -> bytes:
    return frame({"type": kind, **fields}, kind)


def _block(kind: str, text: str) -> Json:
    return {"type": kind, kind: text, **({"signature": ""} if kind == "thinking" else {})}


def _tool_use(call: ToolCall, arguments: Json) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _ending(choice: WholeChoice) -> Json:
    stop = choice.stop if choice.finish_reason == "stop" else None
    return {"stop_reason": "stop_sequence" if stop else _STOP_REASONS[choice.finish_reason], "stop_sequence": stop}


def _usage(usage: Usage) -> Json:
    """Unlike OpenAI's, Anthropic's count of input tokens leaves out the cached ones."""
    return {
        "input_tokens": usage.prompt - usage.cached,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion,
    }
