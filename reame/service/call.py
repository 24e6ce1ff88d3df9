"""One chat or completion from submission to its last byte, whole or streamed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

from reame.engine.job import Job
from reame.engine.request import Delta, Outcome
from reame.service import bodies, replies
from reame.service.replies import Json, Shape

PATIENCE_SECONDS = 1.0


class Call:
    """Close it when done: that cancels what still runs, and frees its session."""

    def __init__(self, body: bodies.Generation, model: str, shape: Shape, jobs: list[Job], cleanup: ExitStack) -> None:
        self.streaming = body.stream
        self.outcomes: list[Outcome] = []
        self.on_success: Callable[[Outcome], None] = lambda _: None
        self._include_usage = bool(body.stream_options and body.stream_options.include_usage)
        self._n = body.n
        self._envelope = replies.envelope(shape, model, body.stream)
        self._shape = shape
        self._jobs = jobs
        self._cleanup = cleanup

    def reply(self) -> Json:
        for job in self._jobs:
            self._record(job.result())
        choices = [choice for outcome in self.outcomes for choice in outcome.answer.choices]
        shaped = [self._shape.whole(index, choice) for index, choice in enumerate(choices)]
        return {**self._envelope, "choices": shaped, **self._totals()}

    def chunks(self, patience: float = PATIENCE_SECONDS) -> Iterator[Json | None]:
        """None whenever `patience` seconds pass with nothing to send."""
        shape = self._shape

        def chunk(choice: Json) -> Json:
            return {**self._envelope, "choices": [choice]}

        for first, job in zip(range(0, len(self._jobs) * self._n, self._n), self._jobs, strict=True):
            yield from (chunk(shape.opening(first + index)) for index in range(self._n))
            for event in job.events(patience):
                if isinstance(event, Delta):
                    piece = shape.piece(first + event.choice, event.text, event.logprobs)
                    yield piece and chunk(piece)
                elif event is None:
                    yield None
                else:
                    # A client may hang up at the finish reason, so a session's turn is kept before it.
                    self._record(event)
                    choices = enumerate(event.answer.choices, first)
                    *before, last = (
                        chunk(piece) for index, choice in choices for piece in shape.closing(index, choice)
                    )
                    yield from before
                    yield {**last, "reame": replies.own_fields([event])}
        if self._include_usage:
            yield {**self._envelope, "choices": [], **self._totals()}

    def _record(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.on_success(outcome)

    def _totals(self) -> Json:
        return {"usage": replies.usage(self.outcomes), "reame": replies.own_fields(self.outcomes)}

    def close(self) -> None:
        self._cleanup.close()
