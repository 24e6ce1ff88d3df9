"""Turn a request body into what the engine runs: tokens, sampling settings and a grammar."""

from collections.abc import Callable
from dataclasses import replace

import msgspec
import numpy as np

from reame.arrays import shared_length
from reame.engine.request import Request
from reame.errors import InvalidRequest
from reame.sampling.sampler import Sampling
from reame.service import bodies, structured
from reame.service.chat_prompt import ChatPrompt
from reame.service.messages import text_of
from reame.text import formats
from reame.text.calls import Tools
from reame.text.encoder import Encoder
from reame.text.reply import ReplyFormat
from reame.text.template import ChatTemplate, Message
from reame.text.vocab import Vocab

LONGEST_PREDICTION = 16  # In characters for each token of the context. No answer could reach the rest.


class Prompter:
    def __init__(
        self,
        vocab: Vocab,
        template: ChatTemplate | None,
        schema_in_prompt: bool,
        continue_assistant: bool = False,
        context_limit: int | None = None,
    ) -> None:
        self._vocab = vocab
        self._limit = context_limit
        self._encoder = Encoder(vocab, _markers_of(template.source) if template else ())
        self._prompt = template and ChatPrompt(template, self._encoder, schema_in_prompt, continue_assistant)
        self.grammars = structured.Grammars(vocab)

    @property
    def _chats(self) -> ChatPrompt:
        if not self._prompt:
            raise InvalidRequest("This model has no chat template. Set model.chat_template, or use /v1/completions.")
        return self._prompt

    @property
    def reasoning(self) -> formats.ReasoningFormat | None:
        return self._chats.reasoning

    def chat(self, body: bodies.Chat, messages: list[Message], cache_scope: str | None = None) -> Request:
        if body.top_logprobs and not body.logprobs:
            raise InvalidRequest("top_logprobs needs logprobs to be true.", "top_logprobs")
        constrained, (tools, must_call) = structured.constrains(body), _callable_tools(body)
        text, thinking, begun = self._chats.render(body, messages)
        prompt = self._encoder.encode(text, self._limit, cache_scope)
        single_call = not body.parallel_tool_calls or _named_function(body) is not None
        reasoning, calls = self._chats.reasoning or formats.THINK, self._chats.calls or formats.HERMES
        form = ReplyFormat(thinking, tools, single_call, constrained, reasoning, calls, begun)
        strict = any(tool.function.strict for tool in body.tools)
        needs_grammar = constrained or must_call or (tools and (calls.writes_json or strict))
        return replace(
            self._request(body, prompt, body.max_completion_tokens or body.max_tokens),
            logprobs=body.top_logprobs if body.logprobs else None,
            form=form,
            confidence=body.confidence,
            grammar=self.grammars.of(body, form, must_call) if needs_grammar else None,
            max_reasoning_tokens=None if thinking == "never" else body.thinking_token_budget,
        )

    def continues(self, body: bodies.Chat, messages: list[Message]) -> bool:
        return self._chats.continued(body, messages) is not None

    def completions(self, body: bodies.Completion) -> list[Request]:
        if body.session_id is not None:
            raise InvalidRequest("Sessions hold chats: use /v1/chat/completions.", "session_id")
        prompts = prompts_of(body)
        if len(prompts) * max(body.n, body.best_of) > bodies.MAX_SEQUENCES:
            raise InvalidRequest(f"Prompts times choices may be {bodies.MAX_SEQUENCES} at most.", "prompt")
        scores_prompt = body.echo and body.logprobs is not None
        common = replace(
            self._request(body, [], body.max_completion_tokens or body.max_tokens),
            logprobs=body.logprobs,
            prompt_logprobs=body.logprobs if scores_prompt else None,
            stream=body.stream and not scores_prompt,  # The prompt's logprobs come with the outcome.
            grammar=self.grammars.of(body, ReplyFormat()) if structured.constrains(body) else None,
        )
        return [replace(common, prompt=self.raw(prompt, self._limit)) for prompt in prompts]

    def raw(self, prompt: str | list[int], limit: int | None = None) -> list[int]:
        """Tokenize a raw prompt. It is the client's own template, so control tokens in it are parsed."""
        return self._encoder.encode(prompt, limit) if isinstance(prompt, str) else prompt

    def chat_tokens(self, body: bodies.Chat, messages: list[Message], limit: int | None = None) -> list[int]:
        return self._encoder.encode(self._chats.render(body, messages).text, limit)

    def chat_prefix(self, body: bodies.Chat, messages: list[Message]) -> list[int]:
        return prefix_of(messages, lambda chat: self.chat_tokens(body, chat, self._limit))

    def _request(self, body: bodies.Generation, prompt: list[int], max_tokens: int | None) -> Request:
        if max_tokens is not None and body.min_tokens > max_tokens:
            raise InvalidRequest("min_tokens cannot be more than max_tokens.", "min_tokens")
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
        if self._limit:
            expected = expected[: self._limit * LONGEST_PREDICTION]
        return Request(
            prompt,
            max_tokens,
            sampling=sampling,
            n=max(body.n, body.best_of),
            vote=vote,
            vote_on=body.vote_on,
            min_consensus=body.min_consensus,
            stop=tuple(filter(None, [body.stop] if isinstance(body.stop, str) else body.stop)),
            prediction=tuple(self._vocab.tokenize(expected)) if expected else (),
            stream=body.stream,
            use_cache=body.cache_prompt,
            ignore_eos=body.ignore_eos,
            min_tokens=body.min_tokens,
        )


def prefix_of(messages: list[Message], tokens_of: Callable[[list[Message]], list[int]]) -> list[int]:
    """The tokens that every chat beginning with these messages starts with, whatever its template does later."""
    if messages and messages[-1]["role"] in ("user", "tool"):
        return tokens_of(messages)
    chats = [tokens_of([*messages, {"role": "user", "content": word}]) for word in "a1"]
    return chats[0][: shared_length(*(np.array(chat, np.int32) for chat in chats))]


def prompts_of(body: bodies.Completion) -> list[str | list[int]]:
    prompt = body.prompt
    prompts = [prompt] if isinstance(prompt, str) or all(type(item) is int for item in prompt) else prompt
    try:
        return msgspec.convert(prompts, list[str | list[int]])
    except msgspec.ValidationError as error:
        raise InvalidRequest("prompt must be a string, token ids, or a list of either.", "prompt") from error


def _markers_of(template: str) -> list[str]:
    return sorted({*formats.MARKER.findall(template), *formats.MARKERS})


def _named_function(body: bodies.Chat) -> bodies.Function | None:
    choice = body.tool_choice
    return choice.function if isinstance(choice, bodies.ToolChoice) and choice.type == "function" else None


def _callable_tools(body: bodies.Chat) -> tuple[Tools, bool]:
    """The tools that the model may call, and whether it must call one. The prompt lists all tools, so it caches."""
    tools, choice = structured.tools_of(body), body.tool_choice
    if isinstance(choice, str):
        names, must_call = [] if choice == "none" else list(tools), choice == "required"
    elif named := _named_function(body):
        names, must_call = [named.name], True
    elif choice.type == "allowed_tools" and (allowed := choice.allowed_tools):
        names, must_call = [tool.function.name for tool in allowed.tools], allowed.mode == "required"
    else:
        raise InvalidRequest(f"tool_choice of type {choice.type} needs the field `{choice.type}`.", "tool_choice")
    if unknown := [name for name in names if name not in tools]:
        raise InvalidRequest(f"tool_choice names {unknown[0]!r}, which is not among the tools.", "tool_choice")
    if must_call and not names:
        raise InvalidRequest("tool_choice is required, but there are no tools.", "tool_choice")
    return {name: tools[name] for name in names}, must_call
