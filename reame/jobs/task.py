"""What a job is fitted from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec.structs import asdict

from reame.cache import keys
from reame.jobs.host import JobHost
from reame.jobs.spec import OPTIONS, JobSpec, schema_of
from reame.schema.validate import Schema
from reame.service import bodies
from reame.service.events import Caller
from reame.text.template import Message

T = TypeVar("T")

# These fields of a request and options of a job are left out of the model's identity. They do not change its answers,
# or else the request and the job both have them.
_OTHER_FIELDS = {
    "messages",
    "attachments",
    "others",
    "stream",
    "stream_options",
    "session_id",
    "labels",
    "multi",
    "shortcut",
}
_OTHER_OPTIONS = {"examples", "prompt", "sources", "confidence", "shortcut", "answer_with"}
_OTHER_OPTIONS |= {name for name, option in OPTIONS.items() if option.in_chat or option.names_file}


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
    most_text_tokens: int | None = None  # For an answer in words, where the spec gives no limit.

    @cached_property
    def schema(self) -> Schema:
        return schema_of(self.spec)

    @property
    def body(self) -> bodies.Chat:
        return self.conversation.body

    @property
    def scope(self) -> str:
        return self.service.scope_of(self.body, self.caller)

    @cached_property
    def model_identity(self) -> str:
        """A digest of the model and of how it is asked, apart from the examples. It needs no model."""
        request = {name: value for name, value in asdict(self.body).items() if name not in _OTHER_FIELDS}
        if self.spec.kind == "labels":
            request |= {"temperature": self.body.temperature or 0.0, "confidence": False}
        options = {name: getattr(self.spec, name) for name in self.spec.given if name not in _OTHER_OPTIONS}
        asking = repr(request), repr(options), self.spec.date_order, repr(self.conversation.earlier)
        return keys.digest(self.service.runtime.identity, asking).hex()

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
