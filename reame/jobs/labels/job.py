"""Label texts: with the model, with a classifier learnt from examples, or with the shortcut."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from reame.arrays import Logits
from reame.errors import ContextOverflow, InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.fitted import Conversation, FittedJob, Groups, Say
from reame.jobs.host import JobHost
from reame.jobs.labels import findings
from reame.jobs.labels.checks import disputes, folded
from reame.jobs.labels.examples import Learnt, learn
from reame.jobs.labels.model import LabelModel
from reame.jobs.labels.shortcut import RowSet, StreamRow
from reame.jobs.prompt import Segments
from reame.jobs.runner import Steps
from reame.jobs.spec import JobSpec
from reame.learning.classifier import Vectors, most_likely
from reame.learning.routing import Comparison
from reame.service.events import Caller, Usage
from reame.service.reply import ReadyReply, Reply

LAYERS_AT_ONCE = 32  # The middle layer is slow, and no row is answered until its group has been read.


class LabelJob(FittedJob):
    def __init__(self, service: JobHost, spec: JobSpec, caller: Caller, conversation: Conversation) -> None:
        super().__init__(service, spec)
        self.model = LabelModel(service, spec, conversation, caller.scope)
        disputed = disputes(spec.examples)
        # The most confidence that such a text may get.
        self._disputed = {text: 1 / len(examples) for text, examples in disputed.items() if spec.edition > 1}
        self._learnt = learn(self.model, caller) if spec.examples and spec.shortcut is None else None
        if self._learnt:
            self.report |= findings.measured(spec, self._learnt)
        self.report["notes"] += findings.of_disputes(list(disputed.values()))

    def _answer_set(self, rows: Sequence[Segments], wanted: Iterable[int], caller: Caller, say: Say) -> Groups:
        """A shortcut's promise holds for the `wanted` rows, however they are sorted."""
        if self.spec.shortcut is None:
            return super()._answer_set(rows, wanted, caller, say)
        return RowSet(self.model, rows, caller, say).with_shortcut(np.fromiter(wanted, np.int32), self.spec.shortcut)

    def _begin(self, rows: Sequence[Segments], caller: Caller) -> Iterable[Steps[Answer]]:
        texts = ["".join(row) for row in rows]
        if learnt := self._learnt:
            size = LAYERS_AT_ONCE if learnt.reads_layer else max(1, len(texts))
            parts = (texts[start : start + size] for start in range(0, len(texts), size))
            return (steps for part in parts for steps in self._from_examples(part, learnt, caller))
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

    def _from_examples(self, texts: list[str], learnt: Learnt, caller: Caller) -> Iterator[Steps[Answer]]:
        routing = learnt.routing if learnt.routing and learnt.routing.comparison.uses_classifier else None
        ceilings = np.array([self._disputed.get(folded(text), 1.0) for text in texts])
        logits: Iterable[Logits | None] = [None] * len(texts)
        if routing or learnt.familiarity:
            vectors = self.model.embed(texts, caller, bool(routing and learnt.reads_layer))
            if routing:
                logits = routing.classifier.logits(vectors)
            if learnt.familiarity:
                ceilings = np.minimum(ceilings, learnt.familiarity.ceilings(vectors))
        for text, own, ceiling in zip(texts, logits, ceilings.tolist(), strict=True):
            if routing and own is not None:
                yield _at_most(ceiling, self._routed(text, own, routing.comparison, caller))
            else:
                yield _at_most(ceiling, self.model.ask(text, caller))

    def _routed(self, text: str, logits: Logits, comparison: Comparison, caller: Caller) -> Steps[Answer]:
        labels = self.model.labels
        [own_label], [own_confidence] = most_likely(logits[None])
        own = Answer(labels[own_label], float(own_confidence), "classifier")
        if own_confidence >= comparison.threshold:
            return own
        try:
            answer = yield from self.model.ask(text, caller)
        except ContextOverflow:
            return own  # The classifier reads a text of any length.
        label, confidence = self.model.place_of(answer), answer.confidence or 0.0
        if not comparison.votes:
            # The model gets the hard rows and is too sure of them, so they would outrank the classifier's easy ones.
            second = float(np.exp(logits[label] - np.logaddexp.reduce(logits)))
            return replace(answer, confidence=(confidence + second) / 2)
        chosen, confidence = comparison.vote(logits, label, confidence)
        return replace(answer if chosen == label else own, confidence=confidence, tokens=answer.tokens)


def _at_most(ceiling: float, steps: Steps[Answer]) -> Steps[Answer]:
    answer = yield from steps
    return replace(answer, confidence=ceiling) if (answer.confidence or 0.0) > ceiling else answer
