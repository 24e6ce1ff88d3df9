"""With no examples, the reader looks for each text field by its description, and votes with a small model."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reame.documents import sentences
from reame.jobs.answerer import Answerer, Guesses, OpenRow, Proposal
from reame.jobs.checks import suits_reader
from reame.jobs.prompt import Segments, cells_before_question, longest_cell
from reame.jobs.runner import Steps
from reame.jobs.sources import places_of
from reame.jobs.task import Task
from reame.learning.odds import chance, log_odds
from reame.schema.field import Field, Guess, Span
from reame.service.events import Caller

# In longer texts, such as receipts, the reader finds no more than the model does. In characters.
LONGEST_TEXT = 400
# The vote was fitted beside a model of 360M parameters, and would overrule a much better one.
LARGEST_MODEL_BYTES = 700 * 10**6

# A span's score is a sum of these, which were fitted on the jobs in docs/extraction.md.
PER_MARGIN = 0.11  # For its margin over "no answer", within the range below.
MARGIN_RANGE = -20, 5
PER_LOG_SHARE = 0.8  # For its share of the probability of the field's spans.
MODEL_AGREES = 3.3  # The log-odds of the model's own confidence are added to this.
# A field takes a span from this score. It needs the second if the model has found nothing at all in the text.
LEAST_SCORE, LEAST_SCORE_ALONE = -2.4, -1.6
# A slope and a shift from a score to the log-odds of being right: for a value, and for none in place of the best span.
FILLED, EMPTY = (0.45, 0.5), (-1.0, -0.5)
# The most confidence for a text that does not look English. It is not refused, since it may only be full of names.
NOT_ENGLISH = 0.3

_Margins = dict[Span, float]


class _Candidate(NamedTuple):
    score: float
    field: str
    span: Span
    is_models: bool


def fit(task: Task, model: Answerer) -> Answerer | None:
    spec = task.spec
    if spec.kind != "records" or spec.examples or spec.answer_with not in (None, "reader"):
        return None
    fields = list(filter(suits_reader, task.schema.fields))
    if spec.answer_with is None:
        if spec.passages or spec.split or spec.best_of or task.conversation.earlier:
            return None
        # A text that must have a value may be one to compose, such as a summary.
        fields = [field for field in fields if field.may_be_empty]
    return FieldReader(task, fields) if fields else None


class FieldReader:
    name = "reader"

    def __init__(self, task: Task, fields: Sequence[Field]) -> None:
        self._service = task.service
        self._locale = task.spec.locale
        self._fields = fields
        self._is_alone = task.spec.answer_with == "reader"
        self.thresholds = {field.name: 0.0 for field in fields if self._is_alone}
        self.report: dict[str, Any] = {}

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterable[Steps[Proposal]]:
        return (self._propose(row.segments, caller) for row in rows)

    def _propose(self, row: Segments, caller: Caller) -> Steps[Proposal]:
        yield from ()
        text = row[longest_cell(row)]
        if self._is_alone:
            guesses = self._vote(row, self._read(text, caller), {})
            most = 1.0 if self._service.reader.suits([text]) else NOT_ENGLISH
            return Proposal(
                {name: each._replace(confidence=min(each.confidence, most)) for name, each in guesses.items()}
            )
        if not self._helps(row):
            return Proposal({})
        return Proposal({}, revise=partial(self._revise, row, self._read(text, caller)))

    def _helps(self, row: Segments) -> bool:
        cells, reader = row[1::2], self._service.reader
        if len(cells) > 1 or not 0 < len(cells[0].strip()) <= LONGEST_TEXT or cells_before_question(row) is not None:
            return False
        if self._service.runtime.model_bytes > LARGEST_MODEL_BYTES or reader.problem:
            return False
        return reader.suits(cells) and reader.suits([field.description for field in self._fields])

    def _read(self, text: str, caller: Caller) -> dict[str, _Margins]:
        """Each field's likeliest spans. Those that widen to the same words are one."""
        pairs = [(f"{field.description.rstrip('.? ')}?", text) for field in self._fields]
        found: dict[str, _Margins] = {field.name: {} for field in self._fields}
        for margins, spans in zip(found.values(), self._service.reader.read(pairs, caller.abandoned), strict=True):
            for span in spans:
                words = sentences.whole_words(text, span.start, span.end)
                margins[words] = float(np.logaddexp(margins.get(words, -np.inf), span.margin))
        return found

    def _revise(self, row: Segments, found: dict[str, _Margins], guesses: Guesses) -> Guesses:
        return guesses | self._vote(row, found, guesses)

    def _vote(self, row: Segments, found: dict[str, _Margins], models: Guesses) -> Guesses:
        """The best candidates go first, and each word goes to one field at most."""
        text = row[longest_cell(row)]
        candidates = [each for name in found for each in self._candidates(name, text, found[name], models.get(name))]
        candidates.sort(reverse=True)
        is_doubted = models and not any(each.is_models for each in candidates)
        least = LEAST_SCORE_ALONE if is_doubted else LEAST_SCORE
        chosen: dict[str, _Candidate] = {}
        for candidate in candidates:
            is_free = not any(_overlap(candidate.span, taken.span) for taken in chosen.values())
            if is_free and candidate.score >= least:
                chosen.setdefault(candidate.field, candidate)

        guesses = {}
        for field in self._fields:
            best = next((each for each in candidates if each.field == field.name), None)
            if winner := chosen.get(field.name) or (None if field.may_be_empty else best):
                guesses[field.name] = _filled(row, winner, models)
            else:
                guesses[field.name] = _empty(field, best, models)
        return guesses

    def _candidates(self, field: str, text: str, margins: _Margins, models: Guess | None) -> Iterator[_Candidate]:
        if not margins:
            return
        mentions = places_of(models.value, text, self._locale) if models else []
        total, overlooked = float(np.logaddexp.reduce(list(margins.values()))), min(margins.values()) - 1
        for span in dict.fromkeys([*margins, *mentions]):
            margin = margins.get(span, overlooked)
            score = PER_MARGIN * float(np.clip(margin, *MARGIN_RANGE)) + PER_LOG_SHARE * (margin - total)
            if models and span in mentions:
                score += MODEL_AGREES + log_odds(models.confidence)
            yield _Candidate(score, field, span, span in mentions)


def _overlap(a: Span, b: Span) -> bool:
    return a[0] < b[1] and b[0] < a[1]


def _filled(row: Segments, winner: _Candidate, models: Guesses) -> Guess:
    cell, (start, end), (slope, shift) = longest_cell(row), winner.span, FILLED
    offset, confidence = sum(map(len, row[:cell])), chance(slope * winner.score + shift)
    spans = ((offset + start, offset + end),)
    if winner.is_models:
        return models[winner.field]._replace(confidence=confidence, spans=spans, answered_by="both")
    return Guess(row[cell][start:end], confidence, spans, answered_by="reader")


def _empty(field: Field, best: _Candidate | None, models: Guesses) -> Guess:
    """A span that lost only because another field took its words counts as one that nearly won."""
    slope, shift = EMPTY
    score = min(best.score, LEAST_SCORE_ALONE) if best else LEAST_SCORE
    agrees = field.name in models and not models[field.name].value
    value = None if field.may_be_empty else ""
    return Guess(value, chance(slope * score + shift), answered_by="both" if agrees else "reader")
