"""Turn a request body into what the engine runs: tokens, sampling settings and a grammar."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from reame.arrays import shared_length
from reame.engine.request import Request
from reame.errors import InvalidRequest
from reame.sampling.sampler import Sampling
from reame.service import bodies, structured
from reame.service.messages import for_template, text_of
from reame.text import tools as tool_text
from reame.text.encoder import Encoder
from reame.text.reply import ReplyFormat, thinking_of
from reame.text.template import ChatTemplate, Message
from reame.text.vocab import Vocab

schema_of = structured.schema_of


class Prompter:
    def __init__(self, vocab: Vocab, template: ChatTemplate | None, schema_in_prompt: bool) -> None:
        self._vocab = vocab
        self._template = template
        self._schema_in_prompt = schema_in_prompt
        self._tool_format = tool_text.tool_format(template.source if template else "")
        self._encoder = Encoder(vocab)
        self._grammars = structured.Grammars(vocab)

    def chat(self, body: bodies.Chat, messages: list[Message]) -> Request:
        constrained, tools = structured.constrains(body), _callable_tools(body)
        text = self._render(body, messages)
        assert self._template
        single_call = not body.parallel_tool_calls or isinstance(body.tool_choice, bodies.Tool)
        form = ReplyFormat(thinking_of(self._template.source, text), tools, single_call, json_answer=constrained)
        must_call = bool(tools) and body.tool_choice != "auto"
        # A model that writes calls as XML is left to itself unless it must call. Under a grammar, it writes JSON.
        grammar = None
        if constrained or must_call or (tools and self._tool_format != "xml"):
            grammar = self._grammars.of(body, messages, form, must_call)
        if body.top_logprobs and not body.logprobs:
            raise InvalidRequest("top_logprobs needs logprobs to be true.", "top_logprobs")
        return replace(
            self._request(body, self._encoder.encode(text)),
            max_tokens=body.max_completion_tokens or body.max_tokens,
            logprobs=body.top_logprobs if body.logprobs else None,
            form=form,
            confidence=body.confidence,
            grammar=grammar,
        )

    def completions(self, body: bodies.Completion) -> list[Request]:
        if body.echo and body.logprobs is not None:
            raise InvalidRequest("Reame gives no logprobs for the prompt: use echo or logprobs, not both.", "echo")
        if body.session_id is not None:
            raise InvalidRequest("Sessions hold chats: use /v1/chat/completions.", "session_id")
        prompts = prompts_of(body)
        if len(prompts) * max(body.n, body.best_of) > bodies.MAX_SEQUENCES:
            raise InvalidRequest(f"Prompts times choices may be {bodies.MAX_SEQUENCES} at most.", "prompt")
        grammar = self._grammars.of(body, [], ReplyFormat(), must_call=False) if structured.constrains(body) else None
        max_tokens = body.max_completion_tokens or body.max_tokens
        common = replace(self._request(body, []), max_tokens=max_tokens, logprobs=body.logprobs, grammar=grammar)
        return [replace(common, prompt=self.raw(prompt)) for prompt in prompts]

    def raw(self, prompt: str | list[int]) -> list[int]:
        """A raw prompt is the client's own template, so its control spellings count."""
        return self._encoder.encode(prompt) if isinstance(prompt, str) else prompt

    def chat_tokens(self, body: bodies.Chat, messages: list[Message]) -> list[int]:
        return self._encoder.encode(self._render(body, messages))

    def chat_prefix(self, body: bodies.Chat, messages: list[Message]) -> list[int]:
        """The tokens that every chat beginning with these messages starts with, whatever its template does later."""
        if messages[-1]["role"] in ("user", "tool"):
            return self.chat_tokens(body, messages)
        chats = [self.chat_tokens(body, [*messages, {"role": "user", "content": word}]) for word in ("a", "1")]
        return chats[0][: shared_length(*(np.array(chat, np.int32) for chat in chats))]

    def _render(self, body: bodies.Chat, messages: list[Message]) -> str:
        if not self._template:
            raise InvalidRequest("This model has no chat template. Set model.chat_template, or use /v1/completions.")
        tools = [_listed(tool.function) for tool in body.tools] if body.tool_choice != "none" else []
        taught = self._tool_format == "taught"
        instructions = [tool_text.teaching(tools)] if tools and taught else []
        if self._schema_in_prompt:
            instructions += structured.schema_instructions(body)
        turns = for_template(messages, instructions)
        variables = {name: value for name, value in body.chat_template_kwargs.items() if name != "tools"}
        if tools and not taught:
            variables["tools"] = tools
        if body.reasoning_effort:
            effort = {"reasoning_effort": body.reasoning_effort, "enable_thinking": body.reasoning_effort != "none"}
            variables = effort | variables
        hide = self._encoder.hide
        return self._template.render(hide(tool_text.as_plain_turns(turns) if taught else turns), hide(variables))

    def _request(self, body: bodies.Generation, prompt: list[int]) -> Request:
        vote = body.best_of > body.n
        if vote and body.n > 1:
            raise InvalidRequest("best_of elects one answer, so n must be 1.", "best_of")
        if body.vote_on is not None and not vote:
            raise InvalidRequest("vote_on needs best_of to be 2 or more.", "vote_on")
        if body.min_consensus > body.best_of:
            raise InvalidRequest("min_consensus cannot be more than best_of.", "min_consensus")
        sampling = Sampling(
            1.0 if body.temperature is None else body.temperature,
            max(0, body.top_k),
            body.top_p,
            body.min_p,
            body.repeat_penalty or body.repetition_penalty,
            body.presence_penalty,
            body.frequency_penalty,
            tuple(sorted(body.logit_bias.items())),
            body.seed,
        )
        expected = text_of(body.prediction.content, "prediction") if body.prediction else ""
        return Request(
            prompt,
            sampling=sampling,
            n=max(body.n, body.best_of),
            vote=vote,
            vote_on=body.vote_on,
            min_consensus=body.min_consensus,
            stop=tuple(filter(None, [body.stop] if isinstance(body.stop, str) else body.stop)),
            prediction=tuple(self._vocab.tokenize(expected)) if expected else (),
            stream=body.stream,
            use_cache=body.cache_prompt,
        )


def prompts_of(body: bodies.Completion) -> list[str | list[int]]:
    prompt = body.prompt
    prompts = [prompt] if isinstance(prompt, str) or all(type(item) is int for item in prompt) else prompt
    try:
        return msgspec.convert(prompts, list[str | list[int]])
    except msgspec.ValidationError as error:
        raise InvalidRequest("prompt must be a string, token ids, or a list of either.", "prompt") from error


def _listed(function: bodies.Function) -> dict[str, Any]:
    fields = {"description": function.description or "", "parameters": function.parameters or {"type": "object"}}
    return {"type": "function", "function": {"name": function.name, **fields}}


def _callable_tools(body: bodies.Chat) -> dict[str, dict[str, Any]]:
    tools = {tool.function.name: tool.function.parameters or {} for tool in body.tools}
    if len(tools) < len(body.tools):
        raise InvalidRequest("Two tools have the same name.", "tools")
    structured.within_limits(tools, "tools")
    if isinstance(body.tool_choice, bodies.Tool):
        name = body.tool_choice.function.name
        if name not in tools:
            raise InvalidRequest(f"tool_choice names {name!r}, which is not among the tools.", "tool_choice")
        return {name: tools[name]}
    if body.tool_choice == "required" and not tools:
        raise InvalidRequest("tool_choice is required, but there are no tools.", "tool_choice")
    return {} if body.tool_choice == "none" else tools
