"""What a job is fitted from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from reame.jobs.host import JobHost
from reame.jobs.spec import JobSpec, schema_of
from reame.schema.validate import Schema
from reame.service import bodies
from reame.service.events import Caller
from reame.text.template import Message

T = TypeVar("T")


class Conversation(NamedTuple):
    """What a chat request adds to a spec."""

    body: bodies.Chat  # With all of its settings.
    earlier: Sequence[Message] = ()  # The turns that come before each text.

    @classmethod
    def of(cls, spec: JobSpec) -> "Conversation":
        return cls(bodies.parse(spec.chat_fields(), bodies.Warm))


@dataclass(frozen=True)
class Task:
    service: JobHost
    spec: JobSpec  # It has been checked.
    conversation: Conversation
    caller: Caller  # Who waits for the fitting. Rows may come from any caller of the same scope.

    @cached_property
    def schema(self) -> Schema:
        return schema_of(self.spec)

    @property
    def body(self) -> bodies.Chat:
        return self.conversation.body

    @property
    def scope(self) -> str:
        return self.service.scope_of(self.body, self.caller)

    def remembered(
        self,
        kind: type[T],
        facts: object,
        make: Callable[[], T],
        still_holds: Callable[[T], bool] = lambda found: True,
        is_worth_keeping: Callable[[T], bool] = lambda made: True,
    ) -> T:
        """Something learnt: made once in this scope for these `facts`, which name all that could change it."""
        if not self.body.cache_prompt:
            return make()
        return self.service.learnt_jobs.kept(kind, self.scope, facts, make, still_holds, is_worth_keeping)
