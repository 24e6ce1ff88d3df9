"""The controller: grow each sequence's draft, and send the rows that save more time than they cost."""

import json
import operator
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from itertools import accumulate
from typing import NamedTuple

from reame.cache.archive_store import ArchiveStore
from reame.drafting.archive import Archive
from reame.drafting.calibration import Calibration
from reame.drafting.costs import StepCosts
from reame.drafting.draft import Draft, DraftToken
from reame.drafting.guess import History, Normalizer, Source
from reame.drafting.lookup import PromptLookup
from reame.drafting.model import DraftModel
from reame.drafting.prediction import Prediction
from reame.drafting.similar import AnswerMemory
from reame.drafting.structure import Structure
from reame.errors import InvalidRequest
from reame.sampling.constraint import Matcher
from reame.sampling.sampler import Sampler
from reame.text.vocab import Vocab

# Raise this when buckets or costs change meaning. What was learnt is then learnt again.
CALIBRATION_VERSION = 1
MAX_DRAFT = 31
TYPICAL_DRAFT = 12  # A row's cost is averaged over this many, which smooths the stairs.
# A row count that looks dear is never tried, and so never corrected. One step in this many sends a row more.
PROBE_EVERY = 64


class Load(NamedTuple):
    """A step as `StepCosts` sees it."""

    rows: int
    outputs: int
    cells: int
    pairs: int


class Prices(NamedTuple):
    """In seconds. An accepted token is worth what a token costs on average, or what it costs in this step if
    that is less: inside an easy stretch, the next step would get it cheaply anyway."""

    token: float
    step: float
    row: float


class Controller:
    def __init__(self, vocab: Vocab, costs: StepCosts, model: DraftModel | None) -> None:
        self._vocab = vocab
        self._costs = costs
        self._memory = AnswerMemory(vocab)
        self._model = model
        self._normalizer = Normalizer(vocab)
        self._sources: list[Source] = [PromptLookup(), Structure(vocab)]
        self._calibration = Calibration()
        self._steps = 0
        # Running means over one sequence's share of a step.
        self._rows = self._tokens = 1.0

    def history(self, prompt: Sequence[int], last_message: int, scope: object) -> History:
        return History(self._vocab, self._normalizer, prompt, last_message, scope)

    def begin(
        self,
        history: History,
        prediction: Sequence[int],
        archive: ArchiveStore | None,
        sampler: Sampler,
        matcher: Matcher | None,
    ) -> Draft:
        sources = list(self._sources)
        if archive:
            sources.append(Archive(archive, self._vocab.size))
            if similar := self._memory.nearest(history):
                sources.append(similar)
        if prediction:
            sources.append(Prediction(self._normalizer, history.tokens[: history.prompt_length], prediction))
        return Draft(history, sources, sampler, matcher)

    def remember(self, draft: Draft) -> None:
        """Keep a finished answer, to draft from for similar inputs."""
        self._memory.add(draft.history, len(draft.history.tokens) - len(draft.proposed))

    def end(self, draft: Draft) -> None:
        if self._model:
            history = draft.history
            self._model.release(history, len(history.tokens) - len(draft.proposed) - history.prompt_length)

    def forget(self, scope: object) -> None:
        if self._model:
            self._model.forget(scope)

    def plan(self, drafts: Sequence[tuple[Draft, int]], load: Load, spare_rows: int) -> list[int]:
        """How many tokens of each draft to verify, each within its own limit, in a step that already has `load`."""
        costs, count = self._costs, len(drafts)
        context = sum(len(draft.history.tokens) for draft, _ in drafts) / count

        def seconds_with(extra: int) -> float:
            return costs.seconds(load.rows + extra, load.outputs + extra, load.cells, load.pairs + extra * context)

        def seconds_each(rows: float) -> float:
            """One sequence's share of a step with no prefill, in which each has so many rows."""
            return costs.seconds(count * rows, count * rows, count * context, count * rows * context) / count

        row = (seconds_with(TYPICAL_DRAFT) - seconds_with(0)) / TYPICAL_DRAFT
        prices = Prices(seconds_each(self._rows) / self._tokens, seconds_each(1), row)
        offers = [
            (chance, index)
            for index, (draft, limit) in enumerate(drafts)
            for chance in self._extend(draft, min(limit, MAX_DRAFT), prices)
        ]
        offers.sort(key=lambda offer: -offer[0])
        del offers[spare_rows:]
        expected = [0.0, *accumulate(chance for chance, _ in offers)]
        seconds = [seconds_with(extra) for extra in range(len(expected))]

        def most_profitable(worth: float) -> int:
            return max(range(len(expected)), key=lambda extra: expected[extra] * worth - seconds[extra])

        best = most_profitable(prices.token)
        best = most_profitable(min(prices.token, seconds_each(1 + best / count) / (1 + expected[best] / count)))
        self._steps += 1
        lengths = [0] * count
        for _, index in offers[: best + (self._steps % PROBE_EVERY == 0)]:
            lengths[index] += 1
        return lengths

    def _extend(self, draft: Draft, limit: int, prices: Prices) -> list[float]:
        """Add tokens until one more could not pay. Returns the chance that each row on offer is accepted."""
        proposed = draft.proposed
        chances = [1.0, *accumulate((drafted.probability for drafted in proposed), operator.mul)]

        def worth() -> float:
            return chances[-1] * min(prices.token, (prices.step + len(proposed) * prices.row) / sum(chances))

        def may_pay() -> bool:
            # The first token is always proposed, since scoring it is free.
            return not proposed or (len(proposed) < limit and not proposed[-1].last and worth() >= prices.row)

        if may_pay():
            ahead = draft.matcher.trying([drafted.token for drafted in proposed]) if draft.matcher else nullcontext()
            # A grammar's error is permanent, so the request meets it again, and alone, when it is next sampled.
            with suppress(InvalidRequest), ahead as lookahead:
                while may_pay() and (drafted := self._next_token(draft, worth(), prices.row)):
                    if lookahead and not drafted.last:
                        lookahead.consume(drafted.token)
                        drafted.last = lookahead.matcher.finished
                    draft.append(drafted)
                    chances.append(chances[-1] * drafted.probability)
        return [chance for drafted, chance in zip(proposed, chances[1 : limit + 1], strict=False) if not drafted.last]

    def _next_token(self, draft: Draft, worth: float, row_seconds: float) -> DraftToken | None:
        """`worth` is what a right guess here would save, given the chance of getting this far."""
        matcher = draft.matcher
        if matcher and (forced := matcher.forced()) is not None:
            return DraftToken(forced, "schema", 1.0, [], forced=True)
        guesses = [guess for source in draft.sources for guess in source.guesses(draft.history)]
        if matcher:
            refused = {token for token in {guess.token for guess in guesses} if not matcher.permits(token)}
            guesses = [guess for guess in guesses if guess.token not in refused]
        streak = min((draft.streak + len(draft.proposed)).bit_length(), 5)
        situation = (f"streak {streak}", "greedy" if draft.sampler.settings.greedy else "sampled")
        candidates = self._calibration.rank(guesses, situation)

        proposal = None
        if self._model:
            without = max(0.0, candidates[0].probability * worth - row_seconds) if candidates else 0.0
            gain = self._model.hit_rate * worth - row_seconds - without
            proposal = self._model.propose(draft.history, draft.sampler, gain, may_probe=not draft.proposed)
        if proposal:
            candidates = self._calibration.rank([*guesses, proposal.guess], situation)
        if not candidates:
            return None
        chosen = candidates[0]
        if proposal and proposal.distribution is not None:
            # Setting a drawn token aside because of what it is would bias the output.
            chosen = next(candidate for candidate in candidates if candidate.token == proposal.guess.token)
        drafted = DraftToken(
            chosen.token, chosen.source, chosen.probability, candidates, last=self._vocab.is_end(chosen.token)
        )
        if proposal:
            drafted.model_token, drafted.drawn_from = proposal.guess.token, proposal.distribution
            drafted.last |= bool(matcher and not matcher.permits(drafted.token))
        return drafted

    def observe(self, draft: Draft, token: int) -> None:
        """Score the proposals for a position, sent or not, against the token that came."""
        if drafted := draft.advance(token):
            self._calibration.learn(drafted.candidates, token)
            if self._model and drafted.model_token is not None:
                self._model.note_result(drafted.model_token == token)

    def note_yield(self, rows: int, tokens: int) -> None:
        """One running sequence got `tokens` out of its `rows` in a step."""
        self._rows += 0.02 * (rows - self._rows)
        self._tokens += 0.02 * (tokens - self._tokens)

    def note_step(self, load: Load) -> None:
        if self._model:
            self._model.note_step(self._costs.seconds(*load))

    def dump(self) -> bytes:
        """What has been learnt. It holds no user text."""
        model = self._model and [self._model.call_seconds, self._model.row_seconds, self._model.hit_rate]
        learnt = {"weights": self._calibration.weights, "evidence": self._calibration.evidence, "model": model}
        return json.dumps(
            {**learnt, "costs": self._costs.weights.tolist(), "yield": [self._rows, self._tokens]}
        ).encode()

    def restore(self, dumped: bytes) -> None:
        learnt = json.loads(dumped)
        self._calibration.weights, self._calibration.evidence = learnt["weights"], learnt["evidence"]
        self._costs.adopt(learnt["costs"])
        self._rows, self._tokens = learnt["yield"]
        if self._model and learnt["model"]:
            self._model.call_seconds, self._model.row_seconds, self._model.hit_rate = learnt["model"]
