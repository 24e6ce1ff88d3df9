"""Outcomes and deltas in OpenAI's shapes, for chats and for text completions."""

import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import msgspec

from reame.engine.request import Choice, Outcome
from reame.sampling.sampler import Logprob
from reame.text.reply import Parser, Parts, ReplyFormat
from reame.text.vocab import Vocab

Json = dict[str, Any]
LOWEST_LOGPROB = -9999.0  # JSON has no infinity.


class Shape(Protocol):
    """One API's way to write a choice, whole or in pieces."""

    id_prefix: str
    whole_object: str
    chunk_object: str

    def whole(self, index: int, choice: Choice) -> Json: ...

    def opening(self, index: int) -> Json: ...

    def piece(self, index: int, text: str, logprobs: list[Logprob]) -> Json | None: ...

    def closing(self, index: int, choice: Choice) -> Iterator[Json]: ...


class ChatShape:
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, vocab: Vocab, form: ReplyFormat, logprobs: bool) -> None:
        self._vocab = vocab
        self._form = form
        self._wants_logprobs = logprobs
        self._parsers: dict[int, Parser] = {}
        self._call_ids = f"call_{secrets.token_hex(10)}"

    def message(self, index: int, choice: Choice) -> Json:
        parts = self._form.parse(choice.text)
        return {"role": "assistant", "content": None if parts.calls else "", **self._fields(index, parts)}

    def whole(self, index: int, choice: Choice) -> Json:
        message = self.message(index, choice)
        reason = _finish_reason(choice, "tool_calls" in message)
        return {
            "index": index,
            "message": message,
            "logprobs": self._logprobs(choice.logprobs),
            "finish_reason": reason,
        }

    def opening(self, index: int) -> Json:
        self._parsers[index] = self._form.parser()
        return _chunk(index, {"role": "assistant", "content": ""})

    def piece(self, index: int, text: str, logprobs: list[Logprob]) -> Json | None:
        fields = self._fields(index, self._parsers[index].feed(text))
        return _chunk(index, fields, logprobs=self._logprobs(logprobs)) if fields or logprobs else None

    def closing(self, index: int, choice: Choice) -> Iterator[Json]:
        fields = self._fields(index, self._parsers[index].feed("", last=True))
        for number, call in enumerate(fields.get("tool_calls", [])):
            call["index"] = number
        if fields:
            yield _chunk(index, fields)
        yield _chunk(index, {}, finish_reason=_finish_reason(choice, "tool_calls" in fields))

    def _fields(self, index: int, parts: Parts) -> Json:
        calls = [
            {"id": f"{self._call_ids}_{index}_{number}", "type": "function", "function": call._asdict()}
            for number, call in enumerate(parts.calls)
        ]
        fields = {"content": parts.content, "reasoning_content": parts.reasoning, "tool_calls": calls}
        return {name: value for name, value in fields.items() if value}

    def _logprobs(self, logprobs: list[Logprob]) -> Json | None:
        def entry(token: int, logprob: float) -> Json:
            piece = self._vocab.piece(token)
            return {"token": piece.decode(errors="replace"), "logprob": max(logprob, LOWEST_LOGPROB), "bytes": [*piece]}

        content = [
            {**entry(one.token, one.logprob), "top_logprobs": [entry(*top) for top in one.top]} for one in logprobs
        ]
        return {"content": content} if self._wants_logprobs else None


def _chunk(index: int, delta: Json, logprobs: Json | None = None, finish_reason: str | None = None) -> Json:
    return {"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": finish_reason}


def _finish_reason(choice: Choice, called: bool) -> str:
    return "tool_calls" if called and choice.finish_reason == "stop" else choice.finish_reason


class TextShape:
    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, vocab: Vocab, echoes: list[str], logprobs: bool) -> None:
        """`echoes` holds the text that goes before each choice."""
        self._vocab = vocab
        self._echoes = echoes
        self._wants_logprobs = logprobs
        self._offsets = [0] * len(echoes)

    def whole(self, index: int, choice: Choice) -> Json:
        text = self._echoes[index] + choice.text
        return {**self.piece(index, text, choice.logprobs), "finish_reason": choice.finish_reason}

    def opening(self, index: int) -> Json:
        return self.piece(index, self._echoes[index], [])

    def piece(self, index: int, text: str, logprobs: list[Logprob]) -> Json:
        return {"index": index, "text": text, "logprobs": self._logprobs(index, logprobs), "finish_reason": None}

    def closing(self, index: int, choice: Choice) -> Iterator[Json]:
        yield {**self.piece(index, "", []), "finish_reason": choice.finish_reason}

    def _logprobs(self, index: int, logprobs: list[Logprob]) -> Json | None:
        def text(token: int) -> str:
            return self._vocab.piece(token).decode(errors="backslashreplace")

        if not self._wants_logprobs:
            return None
        offsets = []
        for one in logprobs:
            offsets.append(self._offsets[index])
            # A character is counted at its first byte.
            self._offsets[index] += sum(byte & 0xC0 != 0x80 for byte in self._vocab.piece(one.token))
        return {
            "tokens": [text(one.token) for one in logprobs],
            "token_logprobs": [max(one.logprob, LOWEST_LOGPROB) for one in logprobs],
            "top_logprobs": [{text(token): max(value, LOWEST_LOGPROB) for token, value in one.top} for one in logprobs],
            "text_offset": offsets,
        }


def envelope(shape: Shape, model: str, streaming: bool) -> Json:
    kind = shape.chunk_object if streaming else shape.whole_object
    return {
        "id": f"{shape.id_prefix}-{secrets.token_hex(12)}",
        "object": kind,
        "created": int(time.time()),
        "model": model,
    }


def usage(outcomes: Sequence[Outcome]) -> Json:
    prompt = sum(outcome.prompt_tokens for outcome in outcomes)
    completion = sum(outcome.answer.completion_tokens for outcome in outcomes)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": sum(outcome.cached_tokens for outcome in outcomes)},
        "completion_tokens_details": {
            "accepted_prediction_tokens": sum(outcome.accepted_drafts for outcome in outcomes),
            "rejected_prediction_tokens": sum(outcome.rejected_drafts for outcome in outcomes),
        },
    }


def own_fields(outcomes: Sequence[Outcome]) -> Json:
    """What goes under the `reame` key. With several prompts, each has its own tally."""
    tallies = [msgspec.to_builtins(outcome.answer.tally) for outcome in outcomes if outcome.answer.tally]
    fields: Json = {"stored_answer": all(outcome.replayed for outcome in outcomes)}
    return fields | (tallies[0] if len(tallies) == 1 else {"tallies": tallies} if tallies else {})
