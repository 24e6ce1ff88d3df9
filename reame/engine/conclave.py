"""The Conclave: several candidates for one answer, and a vote on their results."""

import dataclasses

from reame.engine.ballot import result_of, words_of
from reame.engine.request import Choice, Request, Tally, Vote
from reame.sampling.sampler import Sampling

MIN_TEMPERATURE = 0.7


class Conclave:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._quorum = max(request.n // 2 + 1, request.min_consensus)
        self._results: dict[int, str | None] = {}

    def sampling(self, index: int) -> Sampling:
        """Candidate 0 keeps the request's settings. The others are sampled, so that they can differ."""
        given = self._request.sampling
        if not index:
            return given
        seed = None if given.seed is None else given.seed + index
        return dataclasses.replace(given, seed=seed, temperature=max(given.temperature, MIN_TEMPERATURE))

    def _votes(self, choices: dict[int, Choice]) -> list[Vote]:
        """The largest first; among equals, the one with the lowest index."""
        groups: dict[str, list[int]] = {}
        for index, choice in sorted(choices.items()):
            if index not in self._results:
                whole = choice.finish_reason == "stop"
                parts = self._request.form.parse(choice.text)
                self._results[index] = result_of(parts, self._request.vote_on) if whole else None
            if (result := self._results[index]) is not None:
                groups.setdefault(result, []).append(index)
        return sorted((Vote(*group) for group in groups.items()), key=lambda vote: -len(vote.candidates))

    def _leading(self, choices: dict[int, Choice]) -> int:
        return max((len(vote.candidates) for vote in self._votes(choices)), default=0)

    def wanted(self, choices: dict[int, Choice]) -> int:
        """How many candidates should have been started by now: rows are not free, so only what a majority needs."""
        return min(self._request.n, len(choices) + self._quorum - self._leading(choices))

    def decided(self, choices: dict[int, Choice]) -> bool:
        return len(choices) == self._request.n or self._leading(choices) >= self._quorum

    def tally(self, choices: dict[int, Choice]) -> Tally:
        votes = self._votes(choices)
        if votes and len(votes[0].candidates) >= 2:
            return Tally(len(votes[0].candidates), self._request.n, votes[0].candidates[0], votes)
        voters = sorted(vote.candidates[0] for vote in votes)
        winner = _medoid(
            {index: self._request.form.parse(choices[index].text).content for index in voters or sorted(choices)}
        )
        return Tally(len(voters[:1]), self._request.n, winner, votes)


def _medoid(texts: dict[int, str]) -> int:
    """The text whose words overlap most with the others', by Jaccard similarity."""
    words = {index: set(words_of(text)) for index, text in texts.items()}

    def closeness(index: int) -> float:
        others = (theirs for other, theirs in words.items() if other != index)
        return round(sum(len(words[index] & theirs) / (len(words[index] | theirs) or 1) for theirs in others), 9)

    return max(words, key=closeness)
