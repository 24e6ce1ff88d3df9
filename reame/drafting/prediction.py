"""OpenAI's `prediction` field: propose the text that the client expects."""

from collections.abc import Sequence

from reame.drafting.guess import Guess, History, Normalizer
from reame.drafting.lookup import LENGTHS, longest_match


class Prediction:
    def __init__(self, normalizer: Normalizer, prompt: Sequence[int], expected: Sequence[int]) -> None:
        # The prompt's end goes in front, so that an answer's first token matches the prediction's.
        self._tokens = [*prompt[-LENGTHS[-1] :], *expected]
        self._normalized = normalizer.of(self._tokens)

    def guesses(self, history: History) -> list[Guess]:
        end, level = longest_match(self._normalized, history.normalized, 0, len(self._normalized) - 1)
        return [Guess("prediction", self._tokens[end], 0.6 * level - 1, (f"prediction {level}",))] if level >= 0 else []
