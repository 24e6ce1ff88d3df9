"""The two models that a label job asks: the language model for a label, and the embedder for a vector."""

import json
import logging
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np

from reame.arrays import Logits
from reame.cache import keys
from reame.engine.request import Outcome, Request
from reame.errors import InvalidRequest
from reame.jobs.answerer import OpenRow, Proposal
from reame.jobs.answerers.label_model import bias
from reame.jobs.answerers.label_model.embedders import load_error
from reame.jobs.answerers.label_model.prompt import ANSWER_START, LabelPrompt
from reame.jobs.answers import Tokens
from reame.jobs.label_checks import in_words
from reame.jobs.prompt import Segments
from reame.jobs.runner import Steps, result_of
from reame.jobs.spec import LABEL
from reame.jobs.task import Task
from reame.learning import calibration
from reame.learning.classifier import Vectors
from reame.learning.names import Names, embed_names
from reame.schema.field import Guess
from reame.service import bodies
from reame.service.embeddings import Embedder
from reame.service.events import Caller, Json, Result
from reame.service.reply import Reply
from reame.text.english import is_english
from reame.text.foreign import doubtful_words

log = logging.getLogger(__name__)

# Raise this when the same examples would teach something else, or the middle layer is read otherwise.
LEARNING_VERSION = 5
# A model with fewer tokens than this was made for English, and may not know other languages.
MULTILINGUAL_VOCABULARY = 100_000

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
        """The job's prompt. Asking for it loads the language model."""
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

    def start(self, text: str, caller: Caller, rivals: bool = False) -> Reply:
        request = replace(self.request(text, private_scope=object()), rivals=rivals)
        if request.grammar is self.prompt.labels and not self.spec.multi:
            offsets = (self._known_bias or self._bias(request, caller)).offsets
            request = replace(request, grammar=bias.Adjusted(self.prompt.labels, lambda logits: logits + offsets))
        calibrated: Callable[[float], float] = calibration.of_label_set
        if not self.spec.multi:
            calibrated = partial(calibration.of_model, label_count=len(self.labels), foreign=self.is_foreign(text))
        return self.service.start([request], self.body, caller, partial(_bare, request, calibrated))

    def is_foreign(self, text: str) -> bool:
        """Whether the text is in a language that the model may not know."""
        vocab = self.service.engine.vocab
        if vocab.size >= MULTILINGUAL_VOCABULARY:
            return False
        return not is_english([doubtful_words(text).lower()], lambda word: len(vocab.tokenize(f" {word}")) == 1)

    def _bias(self, row: Request, caller: Caller) -> bias.Bias:
        """The model's bias among the labels, measured once.

        Without the cache, the probes share their prefix with each other and with this one row.
        """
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
        return self._proposal((yield from result_of(self.start(text, caller))))

    def ask_all(self, text: str, caller: Caller) -> Steps[tuple[Proposal, Logits]]:
        """The model's answer, and its probability for every label."""
        reply = self.start(text, caller, rivals=True)
        proposal = self._proposal((yield from result_of(reply)))
        [choice] = reply.outcomes[0].answer.choices
        steps = (dict(token.rivals) for token in choice.probabilities)
        return proposal, self.prompt.labels.probabilities(proposal.guesses[LABEL].value, steps)

    def _proposal(self, result: Result) -> Proposal:
        [choice], usage, extras = result
        guess = Guess(json.loads(choice.text) if self.spec.multi else choice.text, extras["confidence"])
        return Proposal(
            {LABEL: guess},
            tokens=Tokens.of(usage),
            consensus=extras.get("consensus"),
            stored_answer=extras["stored_answer"],
        )

    @cached_property
    def embedder(self) -> Embedder:
        """The embedder for a classifier: the one that suits the language of the examples."""
        suited = self.service.embedder.suited_to([example.text for example in self.spec.examples])
        if suited is not self.service.embedder and (error := load_error(suited)):
            log.warning("the examples are not in English, and the embedder for them could not be loaded: %s", error)
            return self.service.embedder
        return suited

    def embed(self, texts: Sequence[str], caller: Caller, with_layer: bool = False) -> Vectors:
        vectors = self.embedder.embed(texts, caller.abandoned)
        return np.hstack([vectors, self.service.middle_layer.embed(texts, caller.abandoned)]) if with_layer else vectors

    def embed_names(self, caller: Caller) -> Names:
        return embed_names(self.spec.labels, partial(self.embed, caller=caller))

    @property
    def layer_width(self) -> int:
        """0 if a classifier cannot read the model's middle layer."""
        return self.service.middle_layer.dimensions

    @cached_property
    def identity(self) -> str:
        """A digest of all that could change what is learnt beside this model."""
        models = self._task.model_identity, self.embedder.identity.hex()
        examples = [(example.text, example.answer) for example in self.spec.examples]
        return keys.digest(LEARNING_VERSION, self.scope, models, examples).hex()


def _refuse_other_forms(body: bodies.Chat) -> None:
    others = [name for name in _NOT_WITH_LABELS if getattr(body, name)]
    if body.response_format and body.response_format.type != "text":
        others.append("response_format")
    if others:
        raise InvalidRequest(f"Labels do not go with `{others[0]}`: the answer is the label alone.", others[0])


def _bare(request: Request, calibrated: Callable[[float], float], outcome: Outcome, extras: Json) -> Outcome:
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
        probability = math.prod(each.probability for each in choice.probabilities if each.span[0] >= first_byte)
        confidence.append(calibrated(probability))
        choices.append(msgspec.structs.replace(choice, text=thought + answer.lstrip()))
    extras.update(answered_by="model", confidence=confidence if len(choices) > 1 else confidence[0])
    return replace(outcome, answer=msgspec.structs.replace(outcome.answer, choices=choices))
