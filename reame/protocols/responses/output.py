"""Write a reply as a response's items, and as the events that build them."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator

import msgspec

from reame.protocols import failures
from reame.protocols.chat_completions import logprob_entries
from reame.protocols.responses import ids
from reame.protocols.responses.request import Body
from reame.protocols.responses.tools import Toolbox
from reame.protocols.wire import Envelope, frame
from reame.service import bodies
from reame.service.events import Finish, Json, Reasoning, Text, TokenLogprob, ToolCall, Usage
from reame.service.reply import PATIENCE_SECONDS, Reply

_ECHOED = (
    "instructions",
    "previous_response_id",
    "store",
    "max_output_tokens",
    "tool_choice",
    "metadata",
    "truncation",
)
_FUNCTION: Json = {"type": "function", "parameters": None, "strict": None}
Events = Iterator[tuple[str, Json]]  # Each one's type, after "response.", and its fields.


class ResponseEnvelope(Envelope):
    def __init__(self, model: str, body: Body, chat: bodies.Chat, reply: Reply, key: str, tools: Toolbox) -> None:
        super().__init__(reply, chat.stream)
        self._items = _Items(key, tools)
        self._numbers = itertools.count()
        text_format = body.text.format if body.text and body.text.format else None
        described = {name: value for name, value in msgspec.to_builtins(text_format or {}).items() if value is not None}
        self._response: Json = {
            "id": ids.RESPONSE + key,
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": self._items.done,
            "usage": None,
            **{name: getattr(body, name) for name in _ECHOED},
            "tools": [tool if tool.get("type") == "namespace" else _FUNCTION | tool for tool in body.tools],
            "text": {"format": {"type": "text", **({"name": "answer"} if "schema" in described else {}), **described}},
            "reasoning": {"effort": body.reasoning and body.reasoning.effort, "summary": None},
            "parallel_tool_calls": chat.parallel_tool_calls,
            "temperature": 1.0 if chat.temperature is None else chat.temperature,
            "top_p": chat.top_p,
        }

    def whole(self) -> Json:
        for _ in self._events(PATIENCE_SECONDS):
            pass
        return self._response

    def frames(self, patience: float) -> Iterator[bytes | None]:
        for event in self._events(patience):
            yield self._frame(f"response.{event[0]}", event[1]) if event else None

    def failure(self, error: Exception) -> tuple[int, bytes]:
        status, body = failures.describe(error)
        details = body["error"]
        code = "server_error" if status >= 500 else {429: "rate_limit_exceeded"}.get(status, "invalid_prompt")
        self._response |= {"status": "failed", "error": {"code": code, "message": details["message"]}}
        # The SDK's type has the details at the top, and its stream raises only for an `error` field.
        flat = {name: details[name] for name in ("code", "message", "param")}
        return status, self._frame("error", flat | body) + self._frame("response.failed", {"response": self._response})

    def _frame(self, kind: str, fields: Json) -> bytes:
        return frame({"type": kind, "sequence_number": next(self._numbers), **fields}, kind)

    def _events(self, patience: float) -> Iterator[tuple[str, Json] | None]:
        response, items, status = self._response, self._items, "completed"
        yield "created", {"response": response}
        yield "in_progress", {"response": response}
        for event in self.reply.events(patience):
            if event is None:
                yield None
            elif isinstance(event, Reasoning):
                yield from items.write(ids.REASONING, event.text)
            elif isinstance(event, Text):
                yield from items.write(ids.MESSAGE, event.text, event.logprobs)
            elif isinstance(event, ToolCall):
                yield from items.call(event)
            elif isinstance(event, Finish):
                status = "incomplete" if event.reason == "length" else "completed"
                yield from items.finish(status)
        response |= {"status": status, "usage": _usage(self.reply.usage), "reame": self.reply.extras}
        if status == "incomplete":
            response["incomplete_details"] = {"reason": "max_output_tokens"}
        yield status, {"response": response}


class _Items:
    def __init__(self, key: str, tools: Toolbox) -> None:
        self.done: list[Json] = []
        self._key = key
        self._tools = tools
        self._counts: Counter[str] = Counter()
        self._kind = self._id = self._text = ""  # Of the item that is being written.
        self._logprobs: list[Json] = []

    def write(self, kind: str, text: str, logprobs: tuple[TokenLogprob, ...] = ()) -> Events:
        if not text and self._kind != kind:
            return
        if self._kind != kind:
            yield from self._open(kind)
        entries = logprob_entries(logprobs)
        self._text += text
        self._logprobs += entries
        scores = {"logprobs": entries} if kind == ids.MESSAGE else {}
        yield f"{self._part()['type']}.delta", {**self._place(), "delta": text, **scores}

    def call(self, call: ToolCall) -> Events:
        yield from self._close("completed")
        item = {"type": "function_call", "id": self._next_id(ids.CALL), "call_id": call.id}
        item |= self._tools.naming(call.name)
        place = {"item_id": item["id"], "output_index": len(self.done)}
        yield self._item_event("added", {**item, "arguments": "", "status": "in_progress"})
        yield "function_call_arguments.delta", {**place, "delta": call.arguments}
        yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": call.arguments}
        yield from self._keep({**item, "arguments": call.arguments, "status": "completed"})

    def finish(self, status: str) -> Events:
        if status == "completed" and not (self._counts[ids.MESSAGE] or self._counts[ids.CALL]):
            yield from self._open(ids.MESSAGE)  # Agents ask again and again until they get a message.
        yield from self._close(status)

    def _open(self, kind: str) -> Events:
        yield from self._close("completed")
        self._kind, self._id, self._text, self._logprobs = kind, self._next_id(kind), "", []
        yield self._item_event("added", self._item("in_progress", []))
        yield "content_part.added", {**self._place(), "part": self._part()}

    def _close(self, status: str) -> Events:
        if self._kind:
            part = self._part()
            scores = {"logprobs": self._logprobs} if self._kind == ids.MESSAGE else {}
            yield f"{part['type']}.done", {**self._place(), "text": self._text, **scores}
            yield "content_part.done", {**self._place(), "part": part}
            yield from self._keep(self._item(status, [part]))
            self._kind = ""

    def _keep(self, item: Json) -> Events:
        yield self._item_event("done", item)
        self.done.append(item)

    def _next_id(self, kind: str) -> str:
        self._counts[kind] += 1
        return ids.item_id(kind, self._key, self._counts[kind] - 1)

    def _item_event(self, stage: str, item: Json) -> tuple[str, Json]:
        return f"output_item.{stage}", {"output_index": len(self.done), "item": item}

    def _place(self) -> Json:
        return {"item_id": self._id, "output_index": len(self.done), "content_index": 0}

    def _item(self, status: str, content: list[Json]) -> Json:
        own = (
            {"type": "message", "role": "assistant"}
            if self._kind == ids.MESSAGE
            else {"type": "reasoning", "summary": []}
        )
        return {"id": self._id, **own, "status": status, "content": content}

    def _part(self) -> Json:
        if self._kind == ids.REASONING:
            return {"type": "reasoning_text", "text": self._text}
        return {"type": "output_text", "text": self._text, "annotations": [], "logprobs": self._logprobs}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
        "output_tokens": usage.completion,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.prompt + usage.completion,
    }
