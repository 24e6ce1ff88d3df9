"""The two models that a label job asks: the language model for a label, and the embedder for a vector."""

import json
import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import msgspec
import numpy as np

from reame.cache import keys
from reame.cache.learnt import LearntStore
from reame.engine.request import BEHAVIOUR_VERSION, Outcome, Request
from reame.errors import InvalidRequest, ReameError
from reame.jobs.answers import Answer, Tokens
from reame.jobs.fitted import Conversation
from reame.jobs.host import JobHost
from reame.jobs.labels import bias
from reame.jobs.labels.checks import in_words
from reame.jobs.labels.prompt import ANSWER_START, LabelPrompt
from reame.jobs.runner import Steps, result_of
from reame.jobs.spec import JobSpec
from reame.learning import stored
from reame.learning.classifier import Vectors
from reame.learning.training_set import NO_ANSWER
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.reply import Reply

# Raise this when the same examples would teach something else, or the middle layer is read otherwise.
LEARNING_VERSION = 2

# Fields that shape the answer in another way, or that could leave it short of a label.
_NOT_WITH_LABELS = (
    *("guided_json", "guided_regex", "guided_choice", "tools", "quote", "vote_on"),
    *("stop", "ignore_eos", "min_tokens", "continue_final_message"),
)


class LabelModel:
    def __init__(self, service: JobHost, spec: JobSpec, conversation: Conversation, account: str) -> None:
        self.body, self._earlier = body, _ = conversation
        _refuse_other_forms(body)
        self.service = service
        self.spec = spec
        self.labels = list(spec.labels)
        self.prompt = self._prompt_for(spec)
        self.store: LearntStore | None = service.learnt_jobs.store if body.cache_prompt else None
        self.shares = body.cache_prompt
        self._scope = service.scope_of(body, Caller(account))
        self._known_bias: bias.Bias | None = None
        self._measuring = threading.Lock()

    def _prompt_for(self, spec: JobSpec) -> LabelPrompt:
        return LabelPrompt(self.service.prompter, self.service.engine.vocab, self.service.engine.context_limit, spec)

    def request(self, text: str, private_scope: object = None) -> Request:
        return replace(self._request(self.prompt, text), private_scope=private_scope)

    def _request(self, prompt: LabelPrompt, text: str) -> Request:
        turns = [*self._earlier, {"role": "user", "content": text}]
        return prompt.request(self.body, turns, self._scope if self.shares else None)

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
                asking = self.service.engine.stores.model_digest.hex(), self.request("").prompt, self.labels
                name = keys.digest("bias", stored.VERSION, BEHAVIOUR_VERSION, self._scope, asking)
                find = partial(self._find_bias, name, row.private_scope, caller)
                self._known_bias = self.service.learnt_jobs.shared(name, find) if self.shares else find()
            return self._known_bias

    def _find_bias(self, name: bytes, private_scope: object, caller: Caller) -> bias.Bias:
        if self.store and (data := self.store.get(name)):
            return bias.Bias(stored.load_bias(data))
        measured = bias.measure(
            self.prompt.labels,
            sorted(map(in_words, self.labels), key=str.casefold),
            partial(self.request, private_scope=private_scope),
            lambda request: self.service.start([request], self.body, caller),
        )
        if self.store:
            self.store.put(name, stored.dump_bias(measured.offsets))
        return measured

    def ask(self, text: str, caller: Caller) -> Steps[Answer]:
        [choice], usage, extras = yield from result_of(self.start(text, caller))
        label = json.loads(choice.text) if self.spec.multi else choice.text
        return Answer(label, extras["confidence"], consensus=extras.get("consensus"), tokens=Tokens.of(usage))

    def place_of(self, result: Answer | ReameError) -> int:
        return self.labels.index(str(result.label)) if isinstance(result, Answer) else NO_ANSWER

    def embed(self, texts: Sequence[str], caller: Caller, with_layer: bool = False) -> Vectors:
        vectors = self.service.embedder.embed(texts, caller.abandoned)
        return np.hstack([vectors, self.service.middle_layer.embed(texts, caller.abandoned)]) if with_layer else vectors

    def embed_names(self, caller: Caller) -> Vectors:
        names = [f"{in_words(label)} {meaning}".strip() for label, meaning in self.spec.labels.items()]
        return self.embed(names, caller)

    @property
    def layer_width(self) -> int:
        """0 if a classifier cannot read the model's middle layer."""
        return self.service.middle_layer.dimensions if self.spec.edition > 1 else 0

    def layer(self, texts: Sequence[str], caller: Caller) -> Vectors | None:
        return self.service.middle_layer.embed(texts, caller.abandoned) if self.layer_width else None

    def name_of(self, record: str) -> bytes:
        """The name of something learnt. Whatever would change it is part of the name."""
        return keys.digest(record, self._identity)

    def from_first_edition(self, record: str) -> bytes | None:
        """What this job stored in its first edition, whose names held less, and another prompt."""
        if not self.store:
            return None
        request = self._request(self._prompt_for(self.spec.but(edition=1)), "")
        asking = request.prompt, repr(request.sampling), request.n, request.max_reasoning_tokens, self.labels
        return self.store.get(keys.digest(record, self._digest(asking)))

    @cached_property
    def _identity(self) -> str:
        asking = self.request("").answer_facts(), self.service.engine.context_limit, self.labels
        return self._digest((self.spec.edition, LEARNING_VERSION, asking))

    def _digest(self, asking: object) -> str:
        models = self.service.engine.stores.model_digest.hex(), self.service.embedder.identity.hex()
        examples = [(example.text, example.answer) for example in self.spec.examples]
        return keys.digest(stored.VERSION, BEHAVIOUR_VERSION, self._scope, models, asking, examples).hex()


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
