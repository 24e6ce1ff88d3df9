"""Fill a schema from many texts, with examples, quotes, confidence, and long documents read in parts."""

import json
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from reame.errors import InvalidRequest
from reame.jobs import schema_fields as fields
from reame.jobs.answers import Answer, Tokens
from reame.jobs.fitted import Conversation, FittedJob
from reame.jobs.host import JobHost
from reame.jobs.labels.prompt import MOST_EXAMPLE_TOKENS, TURN_TOKENS
from reame.jobs.prompt import Segments
from reame.jobs.records import chat, parts
from reame.jobs.runner import Steps, result_of
from reame.jobs.spec import Example, JobSpec
from reame.learning.examples import choose
from reame.service.events import Caller
from reame.text.template import Message

USUAL_ANSWER_TOKENS = 512


class RecordJob(FittedJob):
    def __init__(self, service: JobHost, spec: JobSpec, caller: Caller, conversation: Conversation) -> None:
        super().__init__(service, spec)
        self._schema = spec.schema or {}
        body = msgspec.structs.replace(
            conversation.body, quote=list(spec.quote), confidence=spec.confidence or spec.split
        )
        self._body = chat.widened(body, spec.quote * spec.keeps_to_schema)
        self._budget = min(MOST_EXAMPLE_TOKENS, service.engine.context_limit // 3)
        self._preamble: list[Message] = spec.system_messages
        if spec.nearest:
            self._vectors = self._embed([example.text for example in spec.examples], caller)
        else:
            self._preamble += _turns(choose(spec.examples, self._group_of, self._cost_of, self._budget))

    def _begin(self, rows: Sequence[Segments], caller: Caller) -> Iterable[Steps[Answer]]:
        return (self._extract(row, caller) for row in rows)

    def _extract(self, segments: Segments, caller: Caller) -> Steps[Answer]:
        preamble = self._preamble + (_turns(self._nearest("".join(segments), caller)) if self.spec.nearest else [])
        if not self.spec.split:
            return (yield from self._ask(preamble, segments, caller))
        limit, vocab = self.service.engine.context_limit, self.service.engine.vocab

        def room_beside(others: Segments) -> int:
            used = self.service.prompter.chat_tokens(self._body, [*preamble, _question(others)])
            return limit - len(used) - (self._body.max_tokens or min(USUAL_ANSWER_TOKENS, limit // 4))

        found = []
        for part in parts.split(segments, vocab, room_beside):
            found.append((yield from self._ask(preamble, part, caller)))
        return parts.merge(found, self._schema)

    def _ask(self, preamble: list[Message], segments: Segments, caller: Caller) -> Steps[Answer]:
        messages = [*preamble, _question(segments)]
        reply = chat.answer(self.service, self._body, messages, caller, segments[1::2])
        [choice], usage, extras = yield from result_of(reply)
        if choice.finish_reason == "length":
            raise cut_off()
        written, confidence, consensus = choice.text.strip(), extras.get("confidence"), extras.get("consensus")
        return Answer(
            json.loads(written),
            field_confidence=confidence,
            consensus=consensus,
            written=written,
            tokens=Tokens.of(usage),
        )

    def _group_of(self, example: Example) -> Hashable:
        """Examples are balanced over the first field that is a label, or else over which fields they leave empty."""
        answer, schema = example.answer, self._schema
        if not isinstance(answer, dict):
            return json.dumps(answer) if fields.FieldType(schema, schema).is_label else None
        for name, field in fields.properties(schema).items():
            if fields.FieldType(field, schema).is_label:
                return json.dumps(answer.get(name))
        return tuple(name for name, value in answer.items() if parts.is_empty(value))

    def _cost_of(self, example: Example) -> int:
        return len(self.service.engine.vocab.tokenize(example.text + _written(example))) + TURN_TOKENS

    def _embed(self, texts: list[str], caller: Caller) -> Any:
        """A long text is known by its beginning."""
        embedder = self.service.embedder
        tokenized = [embedder.tokenize(text)[: embedder.max_tokens] for text in texts]
        return embedder.embed_tokens(tokenized, caller.abandoned)

    def _nearest(self, text: str, caller: Caller) -> list[Example]:
        """The most similar comes last, next to the text."""
        [vector], chosen, budget = self._embed([text], caller), [], self._budget
        for row in np.argsort(-(self._vectors @ vector), kind="stable")[: self.spec.nearest].tolist():
            if (cost := self._cost_of(self.spec.examples[row])) <= budget:
                chosen.append(self.spec.examples[row])
                budget -= cost
        return chosen[::-1]


def cut_off() -> InvalidRequest:
    return InvalidRequest(
        "The answer was cut off at the token limit, so it is not whole JSON. Raise the limit, or bound the "
        "schema's strings and lists with maxLength and maxItems.",
        "max_tokens",
        "answer_cut_off",
    )


def _question(segments: Segments) -> Message:
    return {"role": "user", "content": "".join(segments)}


def _written(example: Example) -> str:
    return json.dumps(example.answer, ensure_ascii=False)


def _turns(examples: list[Example]) -> list[Message]:
    pairs = ((_question([each.text]), {"role": "assistant", "content": _written(each)}) for each in examples)
    return [turn for pair in pairs for turn in pair]
