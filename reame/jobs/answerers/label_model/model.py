"""The two models that a label job asks: the language model for a label, and the embedder for a vector."""

import json
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np

from reame.cache import keys
from reame.engine.request import Outcome, Request
from reame.errors import InvalidRequest
from reame.jobs.answerer import OpenRow, Proposal
from reame.jobs.answerers.label_model import bias
from reame.jobs.answerers.label_model.prompt import ANSWER_START, LabelPrompt
from reame.jobs.answers import Tokens
from reame.jobs.label_checks import in_words
from reame.jobs.prompt import Segments
from reame.jobs.runner import Steps, result_of
from reame.jobs.spec import LABEL
from reame.jobs.task import Task
from reame.learning.classifier import Vectors
from reame.schema.field import Guess
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.reply import Reply

# Raise this when the same examples would teach something else, or the middle layer is read otherwise.
LEARNING_VERSION = 3

# Fields that shape the answer in another way, or that could leave it short of a label.
_NOT_WITH_LABELS = (
    *("guided_json", "guided_regex", "guided_choice", "tools", "quote", "vote_on"),
    *("stop", "ignore_eos", "min_tokens", "continue_final_message"),
)


class LabelModel:
    name = "model"

    def __init__(self, task: Task) -> None:
        _refuse_other_forms(task.body)
        self._task = task
        self.service = task.service
        self.body = task.body
        self.spec = task.spec
        self.scope = task.scope
        self.labels = list(task.spec.labels)
        self.thresholds = {LABEL: 0.0}
        self.report: dict[str, Any] = {}
        self._known_bias: bias.Bias | None = None
        self._measuring = threading.Lock()

    @cached_property
    def prompt(self) -> LabelPrompt:
        """It loads the language model."""
        engine = self.service.engine
        return LabelPrompt(self.service.prompter, engine.vocab, engine.context_limit, self.spec)

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterable[Steps[Proposal]]:
        return (self.ask(row.text, caller) for row in rows)

    def tokens_of(self, row: Segments, caller: Caller) -> list[int]:
        return self.request("".join(row)).prompt

    def request(self, text: str, private_scope: object = None) -> Request:
        turns = [*self._task.conversation.earlier, {"role": "user", "content": text}]
        request = self.prompt.request(self.body, turns, self.scope if self.body.cache_prompt else None)
        return replace(request, private_scope=private_scope)

    def start(self, text: str, caller: Caller) -> Reply:
        request = self.request(text, private_scope=object())
        if request.grammar is self.prompt.labels and not self.spec.multi:
            offsets = (self._known_bias or self._bias(request, caller)).offsets
            request = replace(request, grammar=bias.Adjusted(self.prompt.labels, lambda logits: logits + offsets))
        return self.service.start([request], self.body, caller, partial(_bare, request))

    def _bias(self, row: Request, caller: Caller) -> bias.Bias:
        """Without the cache, the probes share their prefix with each other and with this one row."""
        with self.service.advising(self.body):
            self.service.engine.check(row)
        with self._measuring:
            if not self._known_bias:
                asking = self.service.runtime.identity, self.request("").prompt, self.labels
                measure = partial(self._measure_bias, row.private_scope, caller)
                self._known_bias = self._task.remembered(bias.Bias, ("bias", asking), measure)
            return self._known_bias

    def _measure_bias(self, private_scope: object, caller: Caller) -> bias.Bias:
        return bias.measure(
            self.prompt.labels,
            sorted(map(in_words, self.labels), key=str.casefold),
            partial(self.request, private_scope=private_scope),
            lambda request: self.service.start([request], self.body, caller),
        )

    def ask(self, text: str, caller: Caller) -> Steps[Proposal]:
        [choice], usage, extras = yield from result_of(self.start(text, caller))
        label = json.loads(choice.text) if self.spec.multi else choice.text
        guess = Guess(label, extras["confidence"])
        return Proposal({LABEL: guess}, tokens=Tokens.of(usage), consensus=extras.get("consensus"))

    def embed(self, texts: Sequence[str], caller: Caller, with_layer: bool = False) -> Vectors:
        vectors = self.service.embedder.embed(texts, caller.abandoned)
        return np.hstack([vectors, self.service.middle_layer.embed(texts, caller.abandoned)]) if with_layer else vectors

    def embed_names(self, caller: Caller) -> Vectors:
        names = [f"{in_words(label)} {meaning}".strip() for label, meaning in self.spec.labels.items()]
        return self.embed(names, caller)

    @property
    def layer_width(self) -> int:
        """0 if a classifier cannot read the model's middle layer."""
        return self.service.middle_layer.dimensions

    @cached_property
    def identity(self) -> str:
        """A digest of all that could change what is learnt beside this model."""
        models = self._task.model_identity, self.service.embedder.identity.hex()
        examples = [(example.text, example.answer) for example in self.spec.examples]
        return keys.digest(LEARNING_VERSION, self.scope, models, examples).hex()


def _refuse_other_forms(body: bodies.Chat) -> None:
    others = [name for name in _NOT_WITH_LABELS if getattr(body, name)]
    if body.response_format and body.response_format.type != "text":
        others.append("response_format")
    if others:
        raise InvalidRequest(f"Labels do not go with `{others[0]}`: the answer is the label alone.", others[0])


def _bare(request: Request, outcome: Outcome, extras: Json) -> Outcome:
    """Take our own wording out of each answer, and add its confidence."""
    choices, confidence = [], []
    for choice in outcome.answer.choices:
        if choice.finish_reason != "stop":
            raise InvalidRequest("The token limit cut the label off. Raise it, or leave it out.", "max_tokens")
        thought, answer = "", choice.text
        if request.form.thinking == "open":
            start = answer.index(ANSWER_START, answer.index(request.form.reasoning.close))
            thought, answer = answer[:start], answer[start + len(ANSWER_START) :]
        first_byte = len(thought.encode())
        confidence.append(math.prod(each.probability for each in choice.probabilities if each.span[0] >= first_byte))
        choices.append(msgspec.structs.replace(choice, text=thought + answer.lstrip()))
    extras.update(answered_by="model", confidence=confidence if len(choices) > 1 else confidence[0])
    return replace(outcome, answer=msgspec.structs.replace(outcome.answer, choices=choices))
