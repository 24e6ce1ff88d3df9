"""The language model, asked for free text."""

from collections.abc import Iterable, Sequence
from typing import Any

from reame.jobs.answerer import OpenRow, Proposal
from reame.jobs.answers import Tokens
from reame.jobs.prompt import Segments
from reame.jobs.runner import Steps, result_of
from reame.jobs.task import Task
from reame.schema.field import WHOLE, Guess
from reame.service import bodies
from reame.service.events import Caller
from reame.service.messages import plain


class TextModel:
    name = "model"

    def __init__(self, task: Task) -> None:
        self._service = task.service
        self._spec = task.spec
        self._most_tokens = task.most_text_tokens
        self.thresholds = {WHOLE: 0.0}
        self.report: dict[str, Any] = {}

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterable[Steps[Proposal]]:
        return (self._ask(row.text, caller) for row in rows)

    def tokens_of(self, row: Segments, caller: Caller) -> list[int]:
        body = self._body("".join(row))
        return self._service.prompt_of(body, [*map(plain, body.messages)], caller)

    def _body(self, question: str) -> bodies.Chat:
        messages = [*self._spec.system_messages, {"role": "user", "content": question}]
        fields = {**self._spec.chat_fields(), "messages": messages}
        # A limit would count a thinking model's thoughts too.
        if self._spec.max_tokens is None and not self._service.prompter.reasoning:
            fields["max_tokens"] = self._most_tokens
        return bodies.parse(fields, bodies.Chat)

    def _ask(self, question: str, caller: Caller) -> Steps[Proposal]:
        [choice], usage, extras = yield from result_of(self._service.chat(self._body(question), caller))
        return Proposal(
            {WHOLE: Guess(choice.text.strip(), 0.0)},  # Nothing tells how likely a free text is to be right.
            tokens=Tokens.of(usage),
            consensus=extras.get("consensus"),
            cut_off=choice.finish_reason == "length",
        )
