"""One choice of a request: its tokens, and the text that they make."""

import numpy as np
from numpy.typing import NDArray

from reame.arrays import Logits
from reame.drafting.draft import Draft
from reame.engine.reasoning_budget import ReasoningBudget
from reame.engine.request import Choice, Delta, FinishReason, TokenProbability
from reame.engine.slot import Slot
from reame.engine.submission import Submission
from reame.sampling.acceptance import accept_or_resample
from reame.sampling.constraint import Steering
from reame.sampling.sampler import Logprob, Sampler, logprob_of, probabilities_of
from reame.text.stream import TextStream
from reame.text.vocab import Vocab


def _pushed(logits: Logits, token: int, push: float) -> Logits:
    pushed = logits.copy()
    pushed[token] -= push
    return pushed


class Sequence:
    """Prefill, decode, a cache hit and a forced token all just change the gap between `tokens` and `computed`."""

    def __init__(self, submission: Submission, index: int, vocab: Vocab, end_tokens: list[int]) -> None:
        request = submission.request
        self.submission = submission
        self.index = index
        self.tokens = list(request.prompt)
        self.sampler = (
            Sampler(submission.conclave.sampling(index)) if submission.conclave else Sampler(request.sampling, index)
        )
        self.matcher = request.grammar.matcher() if request.grammar else None
        self.draft: Draft | None = None
        self.finish_reason: FinishReason | None = None
        self.has_sampled = False
        self.slot: Slot | None = None
        self.known = submission.prompt  # The tokens that it had when it was last admitted.
        self.checkpoints: set[int] = set()
        self.overtaken = 0  # How many later sequences were admitted before it.
        self._vocab = vocab
        self._end_tokens = end_tokens
        bound = request.max_reasoning_tokens
        self._reasoning = None if bound is None else ReasoningBudget(vocab, request.form, bound)
        self._stream = TextStream(vocab, request.stop)
        self._texts: list[str] = []
        self._logprobs: list[Logprob] = []
        self._probabilities: list[TokenProbability] = []
        self._sent = self._sent_logprobs = self._byte_count = 0

    @property
    def computed(self) -> int:
        return self.slot.length if self.slot else 0

    @property
    def prefilling(self) -> bool:
        return self.computed < len(self.known)

    @property
    def tokens_left(self) -> int:
        return len(self.submission.prompt) + (self.submission.request.max_tokens or 0) - len(self.tokens)

    @property
    def reusable(self) -> int:
        """How much may come from a cache: the last token is computed for its logits, unless those are at hand."""
        if self.submission.scoring_prompt:
            return len(self.submission.prompt_logprobs)
        at_hand = self.submission.prompt_logits is not None and not self.has_sampled
        return len(self.known) - (self.tokens_left > 0 and not at_hand)

    def place(self, slot: Slot, tokens: NDArray[np.int32]) -> None:
        self.slot, self.known = slot, tokens

    def forced(self) -> int | None:
        """The next token, if it needs no logits."""
        if self.submission.request.logprobs is not None or self.submission.scoring_prompt:
            return None
        if (closing := self._closing_token()) is not None:
            return closing
        return self.matcher.forced() if self.matcher else None

    def _closing_token(self) -> int | None:
        token = self._reasoning.due() if self._reasoning else None
        # A grammar refuses the marker in the middle of a character.
        return token if token is None or not self.matcher or self.matcher.permits(token) else None

    @property
    def _long_enough(self) -> bool:
        return len(self.tokens) - len(self.submission.prompt) >= self.submission.request.min_tokens

    def _allowed(self, logits: Logits) -> Logits:
        allowed = self.matcher.constrain(logits) if self.matcher else logits
        if self._long_enough and not self.submission.request.ignore_eos:
            return allowed
        endless = allowed.copy()
        endless[self._end_tokens] = -np.inf
        return endless if endless.max() > -np.inf else allowed  # A grammar may leave nothing but the end.

    def sample(self, logits: Logits) -> int:
        self.has_sampled = True
        sampler, position = self.sampler, len(self.tokens)
        allowed = self._allowed(logits)
        avoided = self.matcher.avoided() if isinstance(self.matcher, Steering) else None
        scores = sampler.scores(_pushed(allowed, *avoided) if avoided else allowed, self.tokens)
        drafted = self.draft.proposed[0] if self.draft and self.draft.proposed else None
        if (closing := self._closing_token()) is not None:
            token = closing
        elif drafted and drafted.drawn_from is not None:
            token = accept_or_resample(sampler, scores, position, drafted.token, drafted.drawn_from)
        else:
            token = sampler.choose(scores, position)
        if avoided:
            self._weigh_push(allowed, token, avoided[0])
        elif self.submission.request.confidence:
            rivals = np.flatnonzero(allowed > -np.inf).tolist() if self.submission.request.rivals else []
            own, *others = probabilities_of(allowed, token, *rivals)
            self._probabilities.append(
                TokenProbability(self._generated_bytes(token), own, tuple(zip(rivals, others, strict=True)))
            )
        # Those who score a prompt count on one entry after it, even for an end token.
        reported = self.submission.request.prompt_logprobs is not None or not self._vocab.is_end(token)
        if self.submission.request.logprobs is not None and reported:
            self._logprobs.append(logprob_of(logits, token, self.submission.request.logprobs))
        return token

    def _weigh_push(self, allowed: Logits, token: int, avoided: int) -> None:
        assert isinstance(self.matcher, Steering)
        of_token, of_avoided = probabilities_of(allowed, token, avoided)
        self.matcher.note(of_token, of_avoided)
        if self.submission.request.confidence:
            self._probabilities.append(TokenProbability((self._byte_count,) * 2, of_avoided))
            self._probabilities.append(TokenProbability(self._generated_bytes(token), of_token))

    def _generated_bytes(self, token: int) -> tuple[int, int]:
        return self._byte_count, self._byte_count + len(self._vocab.piece(token))

    def append(self, token: int) -> None:
        self.tokens.append(token)
        self.sampler.note(token)
        self.submission.count_token()
        if self._vocab.is_end(token):
            self.finish("stop")
            return
        self._byte_count += len(self._vocab.piece(token))
        self._texts.append(self._stream.push(token, self._long_enough))
        if self._reasoning:
            self._reasoning.note(token)
        if self.matcher:
            self.matcher.consume(token)
        if self.matcher and self.matcher.finished:
            self._texts.append(self.matcher.remainder)
            self.finish("stop")
        elif self._stream.stopped:
            self.finish("stop")
        elif not self.tokens_left:
            self.finish("length")

    def finish(self, reason: FinishReason) -> None:
        self.finish_reason = reason
        self._texts.append(self._stream.finish())
        text, stop = "".join(self._texts), self._stream.stopped or None
        self.submission.choices[self.index] = Choice(text, reason, self._logprobs, self._probabilities, stop)

    def flush(self) -> None:
        """Send what this step added, as one delta."""
        text = "".join(self._texts[self._sent :])
        if text or (self.finish_reason and len(self._logprobs) > self._sent_logprobs):
            self.submission.emit(Delta(self.index, text, self._logprobs[self._sent_logprobs :]))
            self._sent, self._sent_logprobs = len(self._texts), len(self._logprobs)
