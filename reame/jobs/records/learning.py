"""Learn a record job from its examples, and measure for each field when to trust what was learnt."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import msgspec

from reame.engine.request import BEHAVIOUR_VERSION
from reame.errors import Overloaded, ReameError
from reame.jobs.fitted import Conversation
from reame.jobs.host import JobHost
from reame.jobs.records import confidence
from reame.jobs.records.fields import Field, is_empty
from reame.jobs.records.forms import Reading
from reame.jobs.records.model import RecordModel
from reame.jobs.spec import JobSpec
from reame.learning import extraction, field_routing
from reame.learning.field_routing import ALL_CELLS, NO_CELLS, HeldOut
from reame.service.events import Caller

VERSION = 1
FEWEST_EXAMPLES = 10
MOST_SHOWN = 12  # The first so many, so that the model's prompt and its stored answers hold as examples are added.
# Shares of a field's values that stand in their texts.
ALWAYS_FOUND, OFTEN_FOUND, SELDOM_FOUND = 0.95, 0.8, 0.5


class Verdict(msgspec.Struct):
    """On one field."""

    threshold: float = ALL_CELLS  # The extractor answers at or above this confidence.
    tried: int = 0  # The examples that the model was asked, which are the extractor's hardest.
    model_right: int = 0
    extractor_right: int = 0  # Of the same ones.
    shift: float = 0.0  # Of the model's confidence.


class _Verdicts(msgspec.Struct):
    fields: dict[str, Verdict]
    failure: str = ""
    version: int = VERSION


class Learner:
    def __init__(
        self, service: JobHost, spec: JobSpec, fields: Sequence[Field], conversation: Conversation, caller: Caller
    ) -> None:
        self._service = service
        self._spec = spec
        self._body = conversation.body
        self._all_fields = fields
        self._truths = [{each.name: each.value_in(example.answer) for each in fields} for example in spec.examples]
        # Where a schema has no null, examples say "no value" with an empty text.
        self.blankable = {
            each.name
            for each in fields
            if not each.may_be_empty and any(truth[each.name] == "" for truth in self._truths)
        }
        self.fields = {
            each.name: extraction.Field(
                each.name, each.kind, each.choices, each.may_be_absent or each.name in self.blankable
            )
            for each in fields
            if each.kind != "other"
        }
        scope = service.scope_of(self._body, caller)
        self._facts = scope, list(self.fields.values()), spec.locale, [example[:2] for example in spec.examples]
        self.trained = self._train(caller)
        self._held_out = {
            name: [HeldOut(cell.confidence, self._is_right(row, name, cell.value)) for row, cell in enumerate(cells)]
            for name, cells in self.trained.held_out.items()
        }

    def _train(self, caller: Caller) -> extraction.Trained:
        embedder, texts = self._service.embedder, [example.text for example in self._spec.examples]

        def identity(trained: extraction.Trained) -> bytes:
            """The embedder is loaded only for a job that needs it."""
            return embedder.identity if trained.extractor.meanings.used else b""

        def load(data: bytes) -> extraction.Trained:
            kept_identity, dumped = msgspec.msgpack.decode(data, type=tuple[bytes, bytes])
            if identity(trained := extraction.load(dumped)) != kept_identity:
                raise ValueError("It was learnt with another embedder.")
            return trained

        return self._service.learnt_jobs.kept(
            self._body.cache_prompt,
            ("extractor", extraction.VERSION, self._facts),
            lambda: extraction.train(
                list(self.fields.values()), texts, self._truths, embedder, self._spec.locale, caller.abandoned
            ),
            lambda trained: msgspec.msgpack.encode([identity(trained), extraction.dump(trained)]),
            load,
        )

    def _is_right(self, row: int, name: str, value: Any) -> bool:
        return extraction.same(self.fields[name], value, self._truths[row][name])

    @property
    def copied(self) -> list[str]:
        """The fields that the model may as well take from the text."""
        absent = (each for each in self._all_fields if each.name in self.fields and each.kind != "label")
        return [each.name for each in absent if each.may_be_absent and self.trained.found[each.name] >= ALWAYS_FOUND]

    def _is_composed(self, name: str) -> bool:
        """Such as a summary, which no two writers would word alike, so that comparing them tells nothing."""
        cells = [
            cell for cell, truth in zip(self._held_out[name], self._truths, strict=True) if not is_empty(truth[name])
        ]
        return self.trained.found[name] < SELDOM_FOUND and 2 * sum(cell.right for cell in cells) < len(cells)

    def verdicts(
        self, model: RecordModel, sureness: Callable[[Reading, str, Field], float], caller: Caller
    ) -> tuple[dict[str, Verdict], str]:
        """For each field that the extractor has learnt, and why the model failed on any example."""
        if self._spec.answer_with == "extractor":
            return {name: Verdict() for name in self.fields}, ""
        service, spec = self._service, self._spec
        settings = msgspec.structs.replace(
            self._body, messages=[], others={}, stream=False, stream_options=None, session_id=None
        )
        asking = (
            repr(settings),
            repr(spec.but(examples=(), sources=False, confidence=False)),
            model.tokens_of(["", "", ""]),
        )
        models = service.engine.stores.model_digest.hex(), service.config.embeddings.model, service.engine.context_limit
        found = service.learnt_jobs.kept(
            self._body.cache_prompt,
            ("verdicts", VERSION, extraction.VERSION, BEHAVIOUR_VERSION, self._facts, asking, models),
            lambda: self._compare(model, sureness, caller),
            lambda made: None if made.failure else msgspec.msgpack.encode(made),  # An error is no measurement.
            lambda data: msgspec.msgpack.decode(data, type=_Verdicts),
        )
        return found.fields, found.failure

    def _compare(
        self, model: RecordModel, sureness: Callable[[Reading, str, Field], float], caller: Caller
    ) -> _Verdicts:
        examples, found = self._spec.examples, _Verdicts({})
        fields = {
            each.name: each
            for each in self._all_fields
            if each.name in self.fields and not self._is_composed(each.name)
        }
        results: dict[int, dict[str, tuple[float, bool]]] = {}

        def ask(rows: list[int]) -> dict[int, dict[str, bool]]:
            asked = ((row, model.read(["", examples[row].text, ""], {}, caller)) for row in rows)
            for row, reading in chain.from_iterable(self._service.runner.run(asked)):
                if isinstance(reading, Overloaded):
                    raise reading
                if isinstance(reading, ReameError):
                    found.failure = str(reading)
                    continue
                results[row] = {
                    name: (
                        sureness(reading, examples[row].text, field),
                        self._is_right(row, name, reading.values[name]),
                    )
                    for name, field in fields.items()
                }
            return {row: {name: right for name, (_, right) in results[row].items()} for row in rows if row in results}

        shown = {example.text for example in model.shown}
        candidates = [row for row, example in enumerate(examples) if example.text not in shown]
        thresholds = field_routing.thresholds({name: self._held_out[name] for name in fields}, candidates, ask)
        for name in self.fields:
            own = [each[name] for each in results.values()] if name in fields else []
            extractor_right = sum(self._held_out[name][row].right for row in results) if own else 0
            model_right, shift = sum(right for _, right in own), confidence.measured_shift(own)
            found.fields[name] = Verdict(thresholds.get(name, NO_CELLS), len(own), model_right, extractor_right, shift)
        return found

    def report(self, verdicts: dict[str, Verdict]) -> list[dict[str, Any]]:
        rows = []
        for field in self._all_fields:
            verdict, cells = verdicts.get(field.name, Verdict(NO_CELLS)), self._held_out.get(field.name, [])
            who = {ALL_CELLS: "extractor", NO_CELLS: "model"}.get(verdict.threshold, "both")
            rows.append(
                {
                    "field": field.name,
                    "examples": sum(not is_empty(truth[field.name]) for truth in self._truths),
                    "found": self.trained.found.get(field.name),
                    "extractor": {"right": sum(cell.right for cell in cells), "tried": len(cells)},
                    "model": {
                        "right": verdict.model_right,
                        "tried": verdict.tried,
                        "extractor_right": verdict.extractor_right,
                    },
                    "answered_by": who,
                    "threshold": verdict.threshold if who == "both" else None,
                }
            )
        return rows

    def warnings(self) -> list[str]:
        return [
            f"Only {share:.0%} of the examples' values for {name!r} were found in their texts. If they should stand "
            "there, check how the examples spell them."
            for name, share in self.trained.found.items()
            if share < OFTEN_FOUND
        ]
