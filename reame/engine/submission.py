"""A request in progress: the scheduler writes its events, and the thread that asked reads them."""

import queue
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from reame.arrays import Logits
from reame.cache.archive_store import ArchiveStore
from reame.cache.blocks import StoredPrefix
from reame.engine.conclave import Conclave
from reame.engine.request import Choice, Delta, Generated, Outcome, Request
from reame.errors import Cancelled
from reame.sampling.sampler import Logprob, logprob_of


class Submission:
    def __init__(self, request: Request, boundaries: list[int]) -> None:
        self.request = request
        self.prompt = np.array(request.prompt, np.int32)
        self.boundaries = boundaries  # Where the prompt's messages end.
        self.last_message = max(boundaries[-2:-1], default=0)  # Where it begins.
        self.storable = len(request.prompt) if request.stores_last_message else self.last_message
        # Only requests of one scope share KV. A request that may not use the cache is a scope of its own.
        self.scope: object = request.scope if request.use_cache else request.private_scope or self
        self.owner = self if request.owner is None else request.owner
        self.stored: StoredPrefix | None = None
        self.archive: ArchiveStore | None = None  # Earlier answers of this scope, to draft from.
        self.answer_name: bytes | None = None
        self.conclave = Conclave(request) if request.vote else None
        self.choices: dict[int, Choice] = {}
        self.started = 0  # How many of the n sequences have been queued.
        # The logits after the prompt, so that the other choices need not compute even its last token.
        self.prompt_logits: Logits | None = None
        self.prompt_logprobs: list[Logprob] = []
        self.reused_tokens = len(request.prompt)
        self.completion_tokens = self.accepted_drafts = self.rejected_drafts = 0
        self.first_token_seconds = 0.0
        self._created = time.perf_counter()
        self._cancelled = self._done = False
        self._notify: Callable[[], object] = bool
        self._events: queue.SimpleQueue[Delta | Outcome | Exception] = queue.SimpleQueue()

    def cancel(self) -> None:
        self._cancelled = True

    def when_done(self, notify: Callable[[], object]) -> None:
        """`notify` must not block. It is called once the outcome or the error can be read, and perhaps twice."""
        self._notify = notify
        if self._done:
            notify()

    def wait(self, seconds: float) -> bool:
        """Whether it has ended, or nobody wants it any more."""
        ended: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.when_done(lambda: ended.put(None))
        with suppress(queue.Empty):
            ended.get(timeout=seconds)
        return self._done or self.unwanted

    @property
    def unwanted(self) -> bool:
        return self._cancelled or self.request.abandoned()

    @property
    def scoring_prompt(self) -> bool:
        """Whether some prompt tokens still need their logprobs, for which cached KV is no use."""
        return self.request.prompt_logprobs is not None and len(self.prompt_logprobs) < len(self.prompt) - 1

    def score_prompt(self, start: int, logits: Logits) -> None:
        """`logits` are those of consecutive positions from `start`."""
        prompt, alternatives = self.request.prompt, self.request.prompt_logprobs or 0
        for position in range(len(self.prompt_logprobs), min(start + len(logits), len(prompt) - 1)):
            self.prompt_logprobs.append(logprob_of(logits[position - start], prompt[position + 1], alternatives))

    def events(self, patience: float | None = None) -> Iterator[Delta | Outcome | None]:
        """Deltas if the request streams, then the outcome. None whenever `patience` seconds pass in silence."""
        while True:
            try:
                event = self._events.get(timeout=patience)
            except queue.Empty:
                if self.unwanted:  # The scheduler does not see a submission that is still in the ring.
                    raise Cancelled from None
                yield None
                continue
            if isinstance(event, Exception):
                raise event
            yield event
            if isinstance(event, Outcome):
                return

    def result(self) -> Outcome:
        return next(event for event in self.events(patience=1.0) if isinstance(event, Outcome))

    def emit(self, delta: Delta) -> None:
        # A candidate's text is not the answer until the vote is over.
        if self.request.stream and not self.conclave:
            self._events.put(delta)

    def count_token(self) -> None:
        if not self.completion_tokens:
            self.first_token_seconds = time.perf_counter() - self._created
        self.completion_tokens += 1

    def answer(self) -> Generated:
        if self.conclave:
            tally = self.conclave.tally(self.choices)
            return Generated([self.choices[tally.winner]], self.completion_tokens, tally, self.prompt_logprobs)
        choices = [self.choices[index] for index in range(self.request.n)]
        return Generated(choices, self.completion_tokens, None, self.prompt_logprobs)

    def succeed(self, answer: Generated, replayed: bool = False) -> None:
        if self.request.stream and (replayed or self.conclave):
            for index, choice in enumerate(answer.choices):
                self._events.put(Delta(index, choice.text, choice.logprobs))
        drafts = self.accepted_drafts, self.rejected_drafts
        reused = max(0, self.reused_tokens) if self.request.use_cache else 0
        self._end(Outcome(answer, len(self.prompt), reused, *drafts, self.first_token_seconds, replayed))

    def fail(self, error: Exception) -> None:
        self._end(error)

    def _end(self, event: Outcome | Exception) -> None:
        self._events.put(event)
        self._done = True
        notify, self._notify = self._notify, bool
        notify()
