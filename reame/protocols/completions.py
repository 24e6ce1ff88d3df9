"""OpenAI's POST /v1/completions."""

from collections.abc import Sequence
from typing import Any

from reame.protocols.choices import LOWEST_LOGPROB, ChoicesEnvelope
from reame.protocols.wire import Envelope
from reame.service import bodies
from reame.service.events import Caller, ChoiceEvent, Finish, Json, Text, TokenLogprob, WholeChoice
from reame.service.reply import Reply
from reame.service.service import Service


def create(service: Service, fields: Any, caller: Caller) -> Envelope:
    body = bodies.parse(fields, bodies.Completion)
    return TextEnvelope(service, body, service.complete(body, caller))


class TextEnvelope(ChoicesEnvelope):
    id_prefix, whole_object, chunk_object = "cmpl-", "text_completion", "text_completion"

    def __init__(self, service: Service, body: bodies.Completion, reply: Reply) -> None:
        super().__init__(service, body, reply)
        self._wants_logprobs = body.logprobs is not None
        self._offsets = [0] * len(reply.choices)

    def _choice(self, index: int, choice: WholeChoice) -> Json:
        return self._entry(index, choice.text, choice.logprobs, choice.finish_reason)

    def _opening(self, index: int) -> Json:
        return self._entry(index, "", [])

    def _piece(self, event: ChoiceEvent) -> Json:
        if isinstance(event, Finish):
            return self._entry(event.choice, "", [], event.reason)
        assert isinstance(event, Text), "a raw prompt's answer is not searched for reasoning or calls"
        return self._entry(event.choice, event.text, event.logprobs)

    def _entry(self, index: int, text: str, logprobs: Sequence[TokenLogprob], reason: str | None = None) -> Json:
        listed = self._logprobs(index, logprobs) if self._wants_logprobs else None
        return {"index": index, "text": text, "logprobs": listed, "finish_reason": reason}

    def _logprobs(self, index: int, logprobs: Sequence[TokenLogprob]) -> Json:
        offsets = []
        for one in logprobs:
            offsets.append(self._offsets[index])
            # A character is counted at its first byte.
            self._offsets[index] += sum(byte & 0xC0 != 0x80 for byte in one.piece)
        return {
            "tokens": [_text(one.piece) for one in logprobs],
            "token_logprobs": [one.logprob and max(one.logprob, LOWEST_LOGPROB) for one in logprobs],
            "top_logprobs": [_alternatives(one) for one in logprobs],
            "text_offset": offsets,
        }


def _alternatives(one: TokenLogprob) -> dict[str, float] | None:
    return None if one.logprob is None else {_text(piece): max(value, LOWEST_LOGPROB) for piece, value in one.top}


def _text(piece: bytes) -> str:
    return piece.decode(errors="backslashreplace")
