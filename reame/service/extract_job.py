"""Fill a schema from many texts, with examples, quotes, confidence, and long documents read in parts."""

import json
from collections.abc import Hashable
from contextlib import closing
from typing import Any

import numpy as np

from reame.errors import InvalidRequest
from reame.learning.examples import choose
from reame.service import extract_chat, extract_parts
from reame.service import schema_fields as fields
from reame.service.events import Caller
from reame.service.extract_checks import body_of, checked
from reame.service.label_prompt import MOST_EXAMPLE_TOKENS, TURN_TOKENS
from reame.service.service import Service
from reame.service.tasks import Example, Extracted, ExtractTask, Segments, Tokens
from reame.text.template import Message

USUAL_ANSWER_TOKENS = 512


class ExtractJob:
    def __init__(self, service: Service, task: ExtractTask, caller: Caller) -> None:
        self._task = task = checked(task)
        self._service = service
        self._caller = caller
        self._body = extract_chat.widened(body_of(task), task.never_null)
        self._budget = min(MOST_EXAMPLE_TOKENS, service.engine.context_limit // 3)
        self._preamble: list[Message] = [{"role": "system", "content": task.instructions}] if task.instructions else []
        if task.nearest:
            self._vectors = self._embed([example.text for example in task.examples])
        else:
            self._preamble += _turns(choose(task.examples, self._group_of, self._cost_of, self._budget))

    def extract(self, segments: Segments) -> Extracted:
        """Safe to call from several threads."""
        preamble = self._preamble + (_turns(self._nearest("".join(segments))) if self._task.nearest else [])
        if not self._task.split:
            return self._ask(preamble, segments)
        limit, vocab = self._service.engine.context_limit, self._service.engine.vocab

        def room_beside(others: Segments) -> int:
            used = self._service.prompter.chat_tokens(self._body, [*preamble, _question(others)])
            return limit - len(used) - (self._body.max_tokens or min(USUAL_ANSWER_TOKENS, limit // 4))

        found = [self._ask(preamble, part) for part in extract_parts.split(segments, vocab, room_beside)]
        return extract_parts.merge(found, self._task.schema)

    def _ask(self, preamble: list[Message], segments: Segments) -> Extracted:
        messages = [*preamble, _question(segments)]
        with closing(extract_chat.answer(self._service, self._body, messages, self._caller, segments[1::2])) as reply:
            [choice], usage, extras = reply.result()
        if choice.finish_reason == "length":
            raise cut_off()
        return Extracted(choice.text.strip(), extras.get("confidence"), extras.get("consensus"), Tokens.of(usage))

    def _group_of(self, example: Example) -> Hashable:
        """Examples are balanced over the first field that is a label, or else over which fields they leave empty."""
        answer, schema = example.answer, self._task.schema
        if not isinstance(answer, dict):
            return json.dumps(answer) if fields.FieldType(schema, schema).is_label else None
        for name, field in fields.properties(schema).items():
            if fields.FieldType(field, schema).is_label:
                return json.dumps(answer.get(name))
        return tuple(name for name, value in answer.items() if extract_parts.is_empty(value))

    def _cost_of(self, example: Example) -> int:
        return len(self._service.engine.vocab.tokenize(example.text + _written(example))) + TURN_TOKENS

    def _embed(self, texts: list[str]) -> Any:
        """A long text is known by its beginning."""
        embedder = self._service.embedder
        tokenized = [embedder.tokenize(text)[: embedder.max_tokens] for text in texts]
        return embedder.embed_tokens(tokenized, self._caller.abandoned)

    def _nearest(self, text: str) -> list[Example]:
        """The most similar comes last, next to the text."""
        [vector], chosen, budget = self._embed([text]), [], self._budget
        for row in np.argsort(-(self._vectors @ vector), kind="stable")[: self._task.nearest].tolist():
            if (cost := self._cost_of(self._task.examples[row])) <= budget:
                chosen.append(self._task.examples[row])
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
