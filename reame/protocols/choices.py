"""What OpenAI's chat and text completions share: an envelope around a list of choices."""

import time
from abc import abstractmethod
from collections.abc import Iterator

from reame.protocols import failures
from reame.protocols.wire import Envelope, frame, new_id
from reame.service import bodies
from reame.service.events import ChoiceEvent, Finish, Json, Usage, WholeChoice
from reame.service.reply import Reply
from reame.service.service import Service

LOWEST_LOGPROB = -9999.0  # JSON has no infinity.


class ChoicesEnvelope(Envelope):
    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(self, service: Service, body: bodies.Generation, reply: Reply) -> None:
        super().__init__(reply, body.stream)
        self._include_usage = bool(body.stream_options and body.stream_options.include_usage)
        self._head = {
            "id": new_id(self.id_prefix),
            "object": self.chunk_object if body.stream else self.whole_object,
            "created": int(time.time()),
            "model": service.runtime.name,
            "system_fingerprint": service.fingerprint,
        }

    @abstractmethod
    def _choice(self, index: int, choice: WholeChoice) -> Json: ...

    @abstractmethod
    def _opening(self, index: int) -> Json: ...

    @abstractmethod
    def _piece(self, event: ChoiceEvent) -> Json: ...

    def whole(self) -> Json:
        choices = [self._choice(index, choice) for index, choice in enumerate(self.reply.result().choices)]
        return {**self._head, "choices": choices, **self._totals()}

    def frames(self, patience: float) -> Iterator[bytes | None]:
        for index in range(len(self.reply.choices)):
            yield frame({**self._head, "choices": [self._opening(index)]})
        for event in self.reply.events(patience):
            if event is None:
                yield None
            elif not isinstance(event, Usage):
                extras = {"reame": event.extras} if isinstance(event, Finish) and event.extras else {}
                yield frame({**self._head, "choices": [self._piece(event)], **extras})
            elif self._include_usage:
                yield frame({**self._head, "choices": [], **self._totals()})
        yield b"data: [DONE]\n\n"

    def failure(self, error: Exception) -> tuple[int, bytes]:
        status, body = failures.describe(error)
        return status, frame(body)

    def _totals(self) -> Json:
        return {"usage": usage_fields(self.reply.usage), "reame": self.reply.extras}


def usage_fields(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "total_tokens": usage.prompt + usage.completion,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
        "completion_tokens_details": {
            "accepted_prediction_tokens": usage.accepted_drafts,
            "rejected_prediction_tokens": usage.rejected_drafts,
            "reasoning_tokens": usage.reasoning,
        },
    }
