"""Label texts: with the model, with a classifier learnt from examples, or with the shortcut."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.fitted import Conversation, FittedJob, Groups, Say
from reame.jobs.host import JobHost
from reame.jobs.labels.checks import learns
from reame.jobs.labels.examples import Routing, routing_of
from reame.jobs.labels.model import LabelModel
from reame.jobs.labels.shortcut import RowSet, StreamRow
from reame.jobs.prompt import Segments
from reame.jobs.runner import Steps, ready
from reame.jobs.spec import JobSpec
from reame.learning.classifier import Vectors
from reame.service.events import Caller, Usage
from reame.service.reply import ReadyReply, Reply


class LabelJob(FittedJob):
    def __init__(self, service: JobHost, spec: JobSpec, caller: Caller, conversation: Conversation) -> None:
        super().__init__(service, spec)
        self.model = LabelModel(service, spec, conversation, caller.scope)
        self._routing: Routing | None = None
        if learns(spec) and spec.shortcut is None and spec.answer_with != "model":
            self._routing, finding = routing_of(self.model, caller)
            self.report["notes"].append(finding)

    def _answer_set(self, rows: Sequence[Segments], wanted: Iterable[int], caller: Caller, say: Say) -> Groups:
        """A shortcut's promise holds for the `wanted` rows, however they are sorted."""
        if self.spec.shortcut is None:
            return super()._answer_set(rows, wanted, caller, say)
        return RowSet(self.model, rows, caller, say).with_shortcut(np.fromiter(wanted, np.int32), self.spec.shortcut)

    def _begin(self, rows: Sequence[Segments], caller: Caller) -> Iterable[Steps[Answer]]:
        texts = ["".join(row) for row in rows]
        if self._routing:
            return self._routed(texts, self._routing, caller)
        if self.spec.shortcut is None:
            return (self.model.ask(text, caller) for text in texts)
        pairs = zip(texts, self.model.embed(texts, caller), strict=True)
        return (self._streamed(text, vector, self.spec.shortcut, caller) for text, vector in pairs)

    def tokens_of(self, row: Segments, caller: Caller) -> list[int]:
        return self.model.request("".join(row)).prompt

    def reply(self, text: str, caller: Caller) -> Reply:
        """For a chat request with no examples, which may ask for several choices or their logprobs."""
        model, row = self.model, None
        if self.spec.shortcut is not None:
            body = model.body
            for name, is_set in (("n", body.n > 1), ("logprobs", body.logprobs), ("session_id", body.session_id)):
                if is_set:
                    raise InvalidRequest(f"The shortcut does not go with `{name}`.", "shortcut")
            row = StreamRow(model, self.spec.shortcut, text, model.embed([text], caller), caller)
            if found := row.answer:
                self._count([found])
                return ReadyReply([found.text], Usage(), {"answered_by": "classifier", "confidence": found.confidence})
        reply = model.start(text, caller)
        reply.on_finish.append(lambda _: self.service.rows_answered.update(["model"]))
        if row:
            reply.on_finish.append(lambda choice: row.learn(choice.text))
        return reply

    def _streamed(self, text: str, vector: Vectors, target: float, caller: Caller) -> Steps[Answer]:
        row = StreamRow(self.model, target, text, vector[None], caller)
        if row.answer:
            return row.answer
        answer = yield from self.model.ask(text, caller)
        row.learn(answer.label)
        return answer

    def _routed(self, texts: list[str], routing: Routing, caller: Caller) -> Iterator[Steps[Answer]]:
        vectors = self.model.embed(texts, caller)
        labels, confidence = routing.classifier.predict(vectors)
        for text, vector, label, sure in zip(texts, vectors, labels.tolist(), confidence.tolist(), strict=True):
            if sure >= routing.comparison.threshold:
                yield ready(Answer(self.model.labels[label], sure, "classifier"))
            else:
                yield self._with_second_opinion(text, vector, routing, caller)

    def _with_second_opinion(self, text: str, vector: Vectors, routing: Routing, caller: Caller) -> Steps[Answer]:
        """The model gets the hard rows and is too sure of them, so they would outrank the classifier's easy ones."""
        answer = yield from self.model.ask(text, caller)
        if not vector.any():
            return answer
        second = routing.classifier.probability(vector, self.model.place_of(answer))
        return replace(answer, confidence=((answer.confidence or 0.0) + second) / 2)
