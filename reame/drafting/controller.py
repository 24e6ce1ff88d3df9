"""The controller: grow each sequence's draft, and send the rows that save more time than they cost."""

import json
import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from reame.drafting.calibration import Calibration
from reame.drafting.costs import StepCosts
from reame.drafting.draft import Draft, Link
from reame.drafting.guess import Folding, History, Source
from reame.drafting.lookup import PromptLookup
from reame.drafting.model import DraftModel
from reame.drafting.prediction import Prediction
from reame.drafting.structure import Structure
from reame.sampling.grammar import Matcher
from reame.sampling.sampler import Sampler
from reame.text.vocab import Vocab

# Raise this when buckets or costs change meaning. What was learnt is then learnt again.
LESSONS_VERSION = 1
MAX_DRAFT = 31
# A row count that looks dear is never tried, and so never corrected. One step in this many sends a row more.
PROBE_EVERY = 64


class Load(NamedTuple):
    """A step as `StepCosts` sees it."""

    rows: int
    outputs: int
    cells: int
    pairs: int


class Controller:
    def __init__(self, vocab: Vocab, costs: StepCosts, archive: Source | None, model: DraftModel | None) -> None:
        self._vocab = vocab
        self._costs = costs
        self._archive = archive
        self._model = model
        self._folding = Folding(vocab)
        self._sources: list[Source] = [PromptLookup(), Structure(vocab)]
        self._calibration = Calibration()
        self._steps = 0
        # Running means over one sequence's share of a step.
        self._rows = self._tokens = 1.0

    def begin(
        self,
        prompt: Sequence[int],
        last_message: int,
        prediction: Sequence[int],
        use_archive: bool,
        sampler: Sampler,
        matcher: Matcher | None,
    ) -> Draft:
        sources = list(self._sources)
        if self._archive and use_archive:
            sources.append(self._archive)
        if prediction:
            sources.append(Prediction(self._folding, prompt, prediction))
        return Draft(History(self._vocab, self._folding, prompt, last_message), sources, sampler, matcher)

    def end(self, draft: Draft) -> None:
        if self._model:
            self._model.release(draft.history)

    def plan(self, drafts: Sequence[tuple[Draft, int]], load: Load, spare_rows: int) -> list[int]:
        """How many links of each draft to verify, each within its own limit, in a step that already has `load`."""
        costs, count = self._costs, len(drafts)
        context = sum(len(draft.history.tokens) for draft, _ in drafts) / count
        # A token is worth what a token costs on average. Spending less than that on one raises tokens per second.
        usual = count * self._rows
        worth = costs.seconds(usual, usual, count * context, usual * context) / (count * self._tokens)

        def seconds_with(extra: int) -> float:
            return costs.seconds(load.rows + extra, load.outputs + extra, load.cells, load.pairs + extra * context)

        cheapest_row = min((seconds_with(extra) - seconds_with(0)) / extra for extra in (1, 3, 8))
        offers = []
        for index, (draft, limit) in enumerate(drafts):
            self._extend(draft, min(limit, MAX_DRAFT), worth, cheapest_row)
            chance = 1.0
            for link in list(draft.links)[:limit]:
                chance *= link.probability
                if not link.last:
                    offers.append((chance, index))
        offers.sort(key=lambda offer: -offer[0])
        del offers[spare_rows:]

        best, best_profit, saved = 0, -seconds_with(0), 0.0
        for extra, (chance, _) in enumerate(offers, 1):
            saved += chance * worth
            if (profit := saved - seconds_with(extra)) > best_profit:
                best, best_profit = extra, profit
        self._steps += 1
        lengths = [0] * count
        for _, index in offers[: best + (self._steps % PROBE_EVERY == 0)]:
            lengths[index] += 1
        return lengths

    def _extend(self, draft: Draft, limit: int, worth: float, cheapest_row: float) -> None:
        """Add links until one more could not pay. The first is always made, since scoring it is free."""
        links = draft.links
        chance = math.prod(link.probability for link in links)

        def may_pay() -> bool:
            return not links or (len(links) < limit and not links[-1].last and chance * worth > cheapest_row)

        if not may_pay():
            return
        with draft.matcher.trying([link.token for link in links]) if draft.matcher else nullcontext() as scout:
            while may_pay() and (link := self._next_link(draft, chance * worth, cheapest_row)):
                if scout and not link.last:
                    scout.consume(link.token)
                    link.last = scout.matcher.finished
                draft.append(link)
                chance *= link.probability

    def _next_link(self, draft: Draft, worth: float, row_seconds: float) -> Link | None:
        """`worth` is what a right guess here would save, given the chance of getting this far."""
        matcher = draft.matcher
        if matcher and (forced := matcher.forced()) is not None:
            return Link(forced, "schema", 1.0, [], forced=True)
        guesses = [guess for source in draft.sources for guess in source.guesses(draft.history)]
        if matcher:
            refused = {token for token in {guess.token for guess in guesses} if not matcher.permits(token)}
            guesses = [guess for guess in guesses if guess.token not in refused]
        streak = min((draft.streak + len(draft.links)).bit_length(), 5)
        situation = (f"streak {streak}", "greedy" if draft.sampler.settings.greedy else "sampled")
        candidates = self._calibration.rank(guesses, situation)

        proposal = None
        if self._model:
            without = max(0.0, candidates[0].probability * worth - row_seconds) if candidates else 0.0
            gain = self._model.hit_rate * worth - row_seconds - without
            proposal = self._model.propose(draft.history, draft.sampler, gain, may_probe=not draft.links)
        if proposal:
            candidates = self._calibration.rank([*guesses, proposal.guess], situation)
        if not candidates:
            return None
        chosen = candidates[0]
        if proposal and proposal.distribution is not None:
            # Setting a drawn token aside because of what it is would bias the output.
            chosen = next(candidate for candidate in candidates if candidate.token == proposal.guess.token)
        link = Link(chosen.token, chosen.source, chosen.probability, candidates, last=self._vocab.is_end(chosen.token))
        if proposal:
            link.model_token, link.drawn_from = proposal.guess.token, proposal.distribution
            link.last |= bool(matcher and not matcher.permits(link.token))
        return link

    def observe(self, draft: Draft, token: int) -> None:
        """Score the proposals for a position, sent or not, against the token that came."""
        if link := draft.advance(token):
            self._calibration.learn(link.candidates, token)
            if self._model and link.model_token is not None:
                self._model.note_result(link.model_token == token)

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
