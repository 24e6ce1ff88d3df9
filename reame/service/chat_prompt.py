"""Write a chat as the text of a prompt, through the model's template."""

import logging
import re
from typing import Any, NamedTuple

from reame.errors import InvalidRequest
from reame.service import bodies, structured
from reame.service.messages import for_template
from reame.text import formats
from reame.text import tools as tool_text
from reame.text.encoder import Encoder
from reame.text.reply import Thinking, thinking_of
from reame.text.template import ChatTemplate, Message

log = logging.getLogger(__name__)


class Rendered(NamedTuple):
    text: str
    thinking: Thinking
    begun: str = ""  # The start of the answer, in a message that is continued.


class ChatPrompt:
    def __init__(self, template: ChatTemplate, encoder: Encoder, schema_in_prompt: bool, continues: bool) -> None:
        self._template = template
        self._encoder = encoder
        self._schema_in_prompt = schema_in_prompt
        self._continues = continues
        self.reasoning = formats.reasoning_format(template.source)
        self.calls = formats.tool_format(template.source)  # Without one, the model is taught Hermes's.
        if not self.calls and template.lists_tools:
            log.warning("this model's tool-call format is unknown, so it is taught a plain one in the system prompt")
        if not self.reasoning and re.search("reasoning_content|think", template.source, re.IGNORECASE):
            log.warning("this model's reasoning format is unknown, so any reasoning will be part of the answer")

    def continued(self, body: bodies.Chat, messages: list[Message]) -> Message | None:
        """The last message, if the answer goes on from it."""
        last = messages[-1] if messages else {}
        can = last.get("role") == "assistant" and not last.get("tool_calls")
        asked = body.continue_final_message
        if body.messages and body.messages[-1].prefix:
            asked = True
        if asked and not can:
            message = "Only a final assistant message without tool calls can be continued."
            raise InvalidRequest(message, "continue_final_message")
        if asked and body.add_generation_prompt:
            message = "A message that is continued gets no new turn, so add_generation_prompt must be false."
            raise InvalidRequest(message, "add_generation_prompt")
        by_default = asked is None and self._continues and not body.add_generation_prompt
        return last if can and (asked or by_default) else None

    def render(self, body: bodies.Chat, messages: list[Message]) -> Rendered:
        last = self.continued(body, messages)
        if last is None:
            return self._new_turn(body, messages, {}, body.add_generation_prompt is not False)
        begun, marks = last["content"], self.reasoning
        if not begun:
            return self._new_turn(body, messages[:-1], {})
        if not (marks and begun.lstrip().startswith(marks.open)):
            text = self._new_turn(body, messages[:-1], {"enable_thinking": False}, answers_at_once=True).text
            return Rendered(text + self._encoder.hide(begun), "never", begun)
        text, thinking, _ = self._new_turn(body, messages[:-1], {"enable_thinking": True})
        if thinking != "optional" and marks.open in text[-200:]:
            text = text.rpartition(marks.open)[0]
        thought, closed, answer = begun.lstrip().removeprefix(marks.open).partition(marks.close)
        text += marks.open + self._encoder.hide(thought) + closed + self._encoder.hide(answer)
        return Rendered(text, "never" if closed else "open", answer.lstrip())

    def _new_turn(
        self,
        body: bodies.Chat,
        messages: list[Message],
        overrides: dict[str, Any],
        opens_turn: bool = True,
        answers_at_once: bool = False,
    ) -> Rendered:
        tools = [_listed(tool.function) for tool in body.tools] if body.tool_choice != "none" else []
        variables = _variables(body) | overrides
        if tools and self.calls:
            variables["tools"] = tools
        instructions = [tool_text.teaching(tools)] if tools and not self.calls else []
        if self._schema_in_prompt:
            instructions += structured.schema_instructions(body)
        hide = self._encoder.hide
        text = self._template.render(hide(self._turns(messages, instructions)), hide(variables), opens_turn)
        thinking, marks = thinking_of(self.reasoning, text), self.reasoning
        if marks and variables.get("enable_thinking") is False:
            # Some templates have no switch. gpt-oss's answer channel would rule out a call.
            if thinking == "open":
                return Rendered(f"{text}{marks.close}\n\n", "never")
            if thinking == "optional" and marks.answer_open and (answers_at_once or not tools):
                return Rendered(text + marks.answer_open, "never")
        return Rendered(text, thinking)

    def _turns(self, messages: list[Message], instructions: list[str]) -> list[Message]:
        turns = for_template(messages, instructions)
        if not self.calls:
            return tool_text.as_plain_turns(turns)
        if self.reasoning == formats.HARMONY:
            turns = [_with_thinking(turn) for turn in turns]
        return tool_text.one_call_a_turn(turns) if self.calls.separator is None else turns


def _variables(body: bodies.Chat) -> dict[str, Any]:
    variables = {name: value for name, value in body.chat_template_kwargs.items() if name != "tools"}
    if not body.reasoning_effort:
        return variables
    return {"reasoning_effort": body.reasoning_effort, "enable_thinking": body.reasoning_effort != "none"} | variables


def _with_thinking(turn: Message) -> Message:
    """gpt-oss reads the reasoning behind an earlier call from this field, and refuses it beside content."""
    wanted = turn.get("tool_calls") and turn.get("reasoning_content") and not turn["content"]
    return {**turn, "thinking": turn["reasoning_content"]} if wanted else turn


def _listed(function: bodies.Function) -> dict[str, Any]:
    fields = {"description": function.description or "", "parameters": function.parameters or {"type": "object"}}
    return {"type": "function", "function": {"name": function.name, **fields}}
