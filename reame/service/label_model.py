"""The two models that a label job asks: the language model for a label, and the embedder for a vector."""

import json
import math
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from reame.cache import keys
from reame.cache.learnt import LearntStore
from reame.engine.request import BEHAVIOUR_VERSION, Outcome, Request
from reame.errors import InvalidRequest, ReameError
from reame.learning import stored
from reame.learning.classifier import Vectors
from reame.learning.training_set import NO_ANSWER
from reame.service import bodies, label_bias
from reame.service.events import Caller, Json
from reame.service.label_prompt import ANSWER_START, LabelPrompt
from reame.service.labels import in_words
from reame.service.reply import Reply
from reame.service.tasks import Labelled, LabelTask, Tokens
from reame.text.template import Message

if TYPE_CHECKING:
    from reame.service.service import Service

# Fields that shape the answer in another way, or that could leave it short of a label.
_NOT_WITH_LABELS = (
    *("guided_json", "guided_regex", "guided_choice", "tools", "quote", "vote_on"),
    *("stop", "ignore_eos", "min_tokens", "continue_final_message"),
)


class LabelModel:
    def __init__(
        self, service: "Service", task: LabelTask, body: bodies.Chat, caller: Caller, earlier: Sequence[Message] = ()
    ) -> None:
        """`body` gives the settings, and `earlier` the turns that come before each text."""
        _refuse_other_forms(body)
        self.service = service
        self.task = task
        self.labels = list(task.labels)
        self.prompt = LabelPrompt(service.prompter, service.engine.vocab, service.engine.context_limit, task)
        self.store: LearntStore | None = service.learnt_jobs.store if body.cache_prompt else None
        self.shares = body.cache_prompt
        self._body = body
        self._caller = caller
        self._earlier = earlier
        self._known_bias: label_bias.Bias | None = None
        self._measuring = threading.Lock()

    def request(self, text: str) -> Request:
        turns = [*self._earlier, {"role": "user", "content": text}]
        return self.prompt.request(self._body, turns, self.service.cache_scope_of(self._body, self._caller))

    def start(self, text: str) -> Reply:
        request = self.request(text)
        if request.grammar is self.prompt.labels and not self.task.multi:
            offsets = self._bias().offsets
            request = replace(request, grammar=label_bias.Adjusted(self.prompt.labels, lambda logits: logits + offsets))
        return self.service.start([request], self._body, self._caller, partial(_bare, request))

    def _bias(self) -> label_bias.Bias:
        with self._measuring:
            if not self._known_bias:
                scope = self.service.scope_of(self._body, self._caller)
                asking = self.service.engine.stores.model_digest.hex(), self.request("").prompt, self.labels
                name = keys.digest("bias", stored.VERSION, BEHAVIOUR_VERSION, scope, asking)
                find = partial(self._find_bias, name)
                self._known_bias = self.service.learnt_jobs.shared(name, find) if self.shares else find()
            return self._known_bias

    def _find_bias(self, name: bytes) -> label_bias.Bias:
        if self.store and (data := self.store.get(name)):
            return label_bias.Bias(stored.load_bias(data))
        bias = label_bias.measure(
            self.prompt.labels,
            sorted(map(in_words, self.labels), key=str.casefold),
            self.request,
            lambda request: self.service.start([request], self._body, self._caller),
        )
        if self.store:
            self.store.put(name, stored.dump_bias(bias.offsets))
        return bias

    def ask(self, text: str) -> Labelled:
        with closing(self.start(text)) as reply:
            [choice], usage, extras = reply.result()
        label = json.loads(choice.text) if self.task.multi else choice.text
        return Labelled(label, extras["confidence"], "model", extras.get("consensus"), Tokens.of(usage))

    def place_of(self, result: Labelled | ReameError) -> int:
        return self.labels.index(str(result.label)) if isinstance(result, Labelled) else NO_ANSWER

    def embed(self, texts: Iterable[str]) -> Vectors:
        """Zeros for a text that is too long."""
        embedder = self.service.embedder
        tokenized = [embedder.tokenize(text) for text in texts]
        fitting = [row for row, tokens in enumerate(tokenized) if 0 < len(tokens) <= embedder.max_tokens]
        vectors = np.zeros((len(tokenized), embedder.dimensions), np.float32)
        if fitting:
            vectors[fitting] = embedder.embed_tokens([tokenized[row] for row in fitting], self._caller.abandoned)
        return vectors

    def embed_names(self) -> Vectors:
        return self.embed(f"{in_words(label)} {meaning}".strip() for label, meaning in self.task.labels.items())

    def name_of(self, record: str) -> bytes:
        """The name of something learnt. Whatever would change it is part of the name."""
        return keys.digest(record, self._identity)

    @cached_property
    def _identity(self) -> str:
        service = self.service
        request = self.request("")
        models = service.engine.stores.model_digest.hex(), service.embedder.identity.hex()
        asking = request.prompt, repr(request.sampling), request.n, request.max_reasoning_tokens, self.labels
        examples = [(example.text, example.answer) for example in self.task.examples]
        scope = service.scope_of(self._body, self._caller)
        return keys.digest(stored.VERSION, BEHAVIOUR_VERSION, scope, models, asking, examples).hex()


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
