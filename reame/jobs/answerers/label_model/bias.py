"""Correct a model's liking for some labels, such as the one that it saw last.

It is measured on sentences that name each label in turn. So no row's answer depends on another row, and nothing
assumes that the labels are equally common in the data.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reame.arrays import Logits
from reame.engine.request import Request
from reame.sampling.labels import LabelMatcher, LabelSet
from reame.sampling.sampler import Sampling
from reame.service.reply import Reply

# As long as real texts: a model treats a short or empty one like the labels' names, with another liking.
PROBES = ("from start to finish, the whole of it is mostly {}", "I would say that this one has to do with {} things.")
MOST_PROBES = 16
STRENGTH = 0.75  # The whole correction overshoots on topics, and half of it falls short on reviews.


class Bias(NamedTuple):
    offsets: Logits  # One for each token that can begin a label.


class Adjusted(NamedTuple):
    """A set of labels whose first choice passes through `adjust`."""

    labels: LabelSet
    adjust: Callable[[Logits], Logits]

    @property
    def source(self) -> str:
        # The offsets follow from the prompt, which is in a stored answer's key already.
        return f"adjusted {self.labels.source}"

    def matcher(self) -> LabelMatcher:
        return LabelMatcher(self.labels, self.labels.start, self.adjust)


def measure(
    labels: LabelSet, names: list[str], request_for: Callable[[str], Request], start: Callable[[Request], Reply]
) -> Bias:
    """`names` are the labels in words. A row's request must follow, to drop what is kept in a private scope."""
    spread = names[:: math.ceil(len(names) / MOST_PROBES)]
    texts = [probe.format(name) for probe in PROBES[: MOST_PROBES // len(spread)] for name in spread]
    seen: list[Logits] = []

    def note(logits: Logits) -> Logits:
        seen.append(logits - np.logaddexp.reduce(logits))
        return logits

    def probe(text: str) -> Request:
        request = request_for(text)
        # A sampled request is never answered from the store, which keeps no logits.
        sampled = Request(request.prompt, None, Sampling(1.0), grammar=Adjusted(labels, note), followed=True)
        return replace(sampled, use_cache=request.use_cache, private_scope=request.private_scope)

    with ExitStack() as stack:
        for reply in [stack.enter_context(closing(start(probe(text)))) for text in texts]:
            reply.result()
    expected = np.log(labels.first_choice_shares)
    return Bias((STRENGTH * (expected - np.mean(seen, axis=0))).astype(np.float32))
