"""Check a finished answer against the parts of its schemas that no grammar can enforce."""

from reame.engine.request import Request
from reame.errors import InvalidRequest
from reame.sampling.schema import SchemaError
from reame.service import bodies
from reame.service.structured import Limit, answer_limit, tool_limit
from reame.text.tools import ToolCall


class AnswerCheck:
    def __init__(self, body: bodies.Generation, request: Request) -> None:
        self._form = request.form
        self._held_to_grammar = request.grammar is not None
        self._answer = answer_limit(body)

    @property
    def may_change_text(self) -> bool:
        return bool(self._answer and self._answer.schema and self._answer.schema.has_sets)

    def content(self, text: str) -> str:
        """Check the text, and remove repeated items from its lists that must be unique."""
        begun = self._form.begun
        whole = _checked(self._answer, begun + text) if self._answer else begun + text
        if not whole.startswith(begun):
            raise InvalidRequest("The message to continue repeats an item of a set.", "messages", "answer_invalid")
        return whole.removeprefix(begun)

    def call(self, call: ToolCall) -> ToolCall:
        if not self._held_to_grammar:
            return call
        return call._replace(arguments=_checked(tool_limit(call.name, self._form.tools[call.name]), call.arguments))


def _checked(limit: Limit, text: str) -> str:
    if not (limit.schema and limit.schema.needs_check):
        return text
    from reame.sampling import validation  # jsonschema is slow to import.

    try:
        return validation.checked(limit.schema.schema, text)
    except SchemaError as error:
        where = error.field and f" at `{error.field}`"
        message = f"{limit.subject} is not met by the model's answer{where}: {error}."
        raise InvalidRequest(message, limit.param, "answer_invalid") from error
