"""A job whose answer is free text."""

from collections.abc import Iterable, Sequence

from reame.jobs.answers import Answer, Tokens
from reame.jobs.fitted import FittedJob
from reame.jobs.prompt import Segments
from reame.jobs.runner import Steps, result_of
from reame.service import bodies
from reame.service.events import Caller
from reame.service.messages import plain


class TextJob(FittedJob):
    def _begin(self, rows: Sequence[Segments], caller: Caller) -> Iterable[Steps[Answer]]:
        return (self._ask("".join(row), caller) for row in rows)

    def _body(self, question: str) -> bodies.Chat:
        messages = [*self.spec.system_messages, {"role": "user", "content": question}]
        return bodies.parse({**self.spec.chat_fields(), "messages": messages}, bodies.Chat)

    def tokens_of(self, row: Segments, caller: Caller) -> list[int]:
        body = self._body("".join(row))
        return self.service.prompt_of(body, [*map(plain, body.messages)], caller)

    def _ask(self, question: str, caller: Caller) -> Steps[Answer]:
        body = self._body(question)
        [choice], usage, extras = yield from result_of(self.service.chat(body, caller))
        cut_off = choice.finish_reason == "length"
        return Answer(choice.text.strip(), consensus=extras.get("consensus"), cut_off=cut_off, tokens=Tokens.of(usage))
