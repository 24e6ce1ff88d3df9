"""The two models that a label job asks: the language model for a label, and the embedder for a vector."""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reame.cache import keys
from reame.cache.learnt import LearntStore
from reame.engine.request import BEHAVIOUR_VERSION, Outcome
from reame.errors import InvalidRequest
from reame.learning import stored
from reame.learning.classifier import Vectors
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.label_prompt import LabelPrompt
from reame.service.labels import in_words
from reame.service.reply import Reply
from reame.service.tasks import Labelled, LabelTask, Tokens
from reame.text.template import Message

if TYPE_CHECKING:
    from reame.service.service import Service

# Fields that shape the answer in another way, or that could leave it short of a label.
_NOT_WITH_LABELS = ("guided_json", "guided_regex", "guided_choice", "tools", "quote", "stop", "vote_on")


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

    def start(self, text: str) -> Reply:
        request = self.prompt.request(self._body, [*self._earlier, {"role": "user", "content": text}])
        return self.service.start([request], self._body, self._caller, _with_confidence)

    def ask(self, text: str) -> Labelled:
        with closing(self.start(text)) as reply:
            [choice], usage, extras = reply.result()
        label = json.loads(choice.text) if self.task.multi else choice.text
        tokens = Tokens(usage.prompt, usage.cached, usage.completion)
        return Labelled(label, extras["confidence"], "model", extras.get("consensus"), tokens)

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
        request = self.prompt.request(self._body, [*self._earlier, {"role": "user", "content": ""}])
        models = service.engine.stores.model_digest.hex(), service.embedder.identity.hex()
        asking = request.prompt, repr(request.sampling), request.n, self.labels
        examples = [(example.text, example.answer) for example in self.task.examples]
        scope = service.scope_of(self._body, self._caller)
        return keys.digest(stored.VERSION, BEHAVIOUR_VERSION, scope, models, asking, examples).hex()


def _refuse_other_forms(body: bodies.Chat) -> None:
    others = [name for name in _NOT_WITH_LABELS if getattr(body, name)]
    if body.response_format and body.response_format.type != "text":
        others.append("response_format")
    if others:
        raise InvalidRequest(f"Labels do not go with `{others[0]}`: the answer is the label alone.", others[0])


def _with_confidence(outcome: Outcome, extras: Json) -> Outcome:
    choices = outcome.answer.choices
    if any(choice.finish_reason != "stop" for choice in choices):
        raise InvalidRequest("The token limit cut the label off. Raise it, or leave it out.", "max_tokens")
    confidence = [math.prod(token.probability for token in choice.probabilities) for choice in choices]
    extras.update(answered_by="model", confidence=confidence if len(choices) > 1 else confidence[0])
    return outcome
