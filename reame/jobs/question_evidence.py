"""Weigh what the reader and the model say to a question, and find the sentence that an answer rests on."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from reame.documents import sentences, support
from reame.documents.index import Found
from reame.learning.odds import chance
from reame.service.reader import Span

# The log-odds that an answer is right are a sum of these, which were chosen on the questions in docs/questions.md.
BASE = -4.0
PER_MARGIN = 0.22  # For the reader's margin over "no answer".
PER_COVERAGE = 4.5  # For the share of the question's words that the passage has.
PER_SCORE_BEHIND = -3.0  # For how far the passage is ranked behind the best.
MODEL_AGREES = 1.5
# Lower margins tell no more. Words that the reader did not consider count as this too.
LEAST_MARGIN = -8.0
# From this confidence the reader answers alone. Below the second, the documents do not tell.
SURE, LEAST_CONFIDENCE = 0.85, 0.35
# The most confidence for what the reader cannot check: a longer answer, a yes or no, and that there is no answer.
MOST_UNCHECKED = 0.7
# One text states another if it has this share of its words.
STATED = 0.6

# Models add an abbreviation in brackets, which is no reason to doubt the rest.
_ABBREVIATION = re.compile(r" \([A-Z]+\)")


class Claim(NamedTuple):
    text: str
    confidence: float
    answered_by: Literal["reader", "model", "both"]
    passage: Found
    quote: str

    def as_whole_quote(self) -> "Claim":
        return self._replace(text=" ".join(self.quote.split()), confidence=min(self.confidence, MOST_UNCHECKED))


class _Candidate(NamedTuple):
    words: str
    log_odds: float
    passage: Found
    quote: str


class Evidence:
    """The passages for one question, the best first, and the reader's spans in each, if it has read them."""

    def __init__(self, question: str, passages: Sequence[Found], spans: Sequence[Sequence[Span]] = ()) -> None:
        self._question = question
        self._passages = passages
        candidates = [
            self._candidate(passage, span) for passage, own in zip(passages, spans, strict=False) for span in own
        ]
        self._candidates = sorted(candidates, key=lambda candidate: -candidate.log_odds)

    def _candidate(self, passage: Found, span: Span) -> _Candidate:
        start, end = sentences.whole_words(passage.text, span.start, span.end)
        words, quote = " ".join(passage.text[start:end].split()), sentences.around(passage.text, start, end)
        return _Candidate(words, self._log_odds(passage, span.margin), passage, quote)

    def _log_odds(self, passage: Found, margin: float) -> float:
        coverage = support.coverage(self._question, [passage.with_path])
        behind = self._passages[0].score - passage.score
        return BASE + PER_MARGIN * max(margin, LEAST_MARGIN) + PER_COVERAGE * coverage + PER_SCORE_BEHIND * behind

    def readers_claim(self) -> Claim:
        best = self._candidates[0]
        return Claim(best.words, chance(best.log_odds), "reader", best.passage, best.quote)

    @property
    def most_confidence(self) -> float:
        """What an answer to a question of fact would get at best, with the model's agreement."""
        overlooked = (self._log_odds(passage, LEAST_MARGIN) for passage in self._passages)
        return chance(max(self._candidates[0].log_odds, *overlooked) + MODEL_AGREES)

    def checked_claim(self, answer: str, read: Sequence[Found]) -> Claim | None:
        """The model's answer to a question of fact, as the reader rates it. None if no sentence bears it out."""
        added = support.added_stems(answer, self._question)
        for candidate in self._candidates:
            stated = support.share_in(support.added_stems(candidate.words, self._question), answer) >= STATED
            if stated and self._bears_out(answer, candidate.passage, candidate.quote):
                confidence = chance(candidate.log_odds + MODEL_AGREES)
                return Claim(answer, confidence, "both", candidate.passage, candidate.quote)
        passage, quote = self._nearest_sentence(answer, read)
        if support.share_in(added, quote) >= STATED and self._bears_out(answer, passage, quote):
            return Claim(answer, chance(self._log_odds(passage, LEAST_MARGIN) + MODEL_AGREES), "model", passage, quote)
        return None

    def _bears_out(self, answer: str, passage: Found, quote: str) -> bool:
        if support.invents(_ABBREVIATION.sub("", answer), self._question, f"{passage.path} {quote}"):
            return False
        return not support.contradicts(answer, self._question, quote, passage.with_path)

    def yes_or_no_claim(self, answer: str, read: Sequence[Found]) -> Claim | None:
        """The model's verdict. If that contradicts the sentence that settles the question, the sentence itself."""
        readers, models = self.readers_claim(), self.unchecked_claim(answer, read)
        if readers.confidence < LEAST_CONFIDENCE:
            if models and support.contradicts(answer, self._question, models.quote, models.passage.with_path):
                return None
            return models
        quoted = readers.as_whole_quote()
        if models and not support.contradicts(answer, self._question, quoted.quote, quoted.passage.with_path):
            return quoted._replace(text=answer, answered_by="both")
        return quoted

    def unchecked_claim(self, answer: str, read: Sequence[Found]) -> Claim | None:
        """The model's answer where no span can stand for it, so that only shared words tell how sure it is."""
        texts = [passage.with_path for passage in read]
        if not support.is_supported(answer, self._question, texts):
            return None
        passage, quote = self._nearest_sentence(answer, read)
        taken = support.share_taken(answer, self._question, " ".join(texts))
        confidence = MOST_UNCHECKED * taken * support.coverage(self._question, [passage.with_path])
        return Claim(answer, confidence, "model", passage, quote)

    def _nearest_sentence(self, answer: str, read: Sequence[Found]) -> tuple[Found, str]:
        quotes = [(passage, nearest_sentence(passage.text, self._question, answer)) for passage in read]
        return max(quotes, key=lambda pair: _overlap(pair[1], self._question, answer))


def nearest_sentence(text: str, question: str, answer: str) -> str:
    """The sentence that has the most of the question's words and of the answer's."""
    pieces = (text[start:end] for start, end in sentences.cut(text))
    return max(pieces, key=lambda sentence: _overlap(sentence, question, answer))


def _overlap(sentence: str, question: str, answer: str) -> float:
    asked, added = support.stems(question), support.added_stems(answer, question)
    return support.share_in(asked, sentence) + support.share_in(added, sentence)
