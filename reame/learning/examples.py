"""Choose the examples that go into the prompt."""

import random
from collections.abc import Callable, Hashable, Iterable
from itertools import zip_longest
from typing import TypeVar

T = TypeVar("T")


def choose(
    examples: Iterable[T], group_of: Callable[[T], Hashable], cost_of: Callable[[T], int], budget: int
) -> list[T]:
    """A fixed choice that costs at most `budget`. Every group gets one example before any gets a second."""
    groups: dict[Hashable, list[T]] = {}
    for example in examples:
        groups.setdefault(group_of(example), []).append(example)
    # Only `random()` is promised to give the same numbers in every Python, and the cached prefix depends on them.
    draw = random.Random(0).random
    chosen = []
    for one_of_each in zip_longest(*groups.values()):
        candidates = [example for example in one_of_each if example is not None]
        # They are shuffled, because a model would copy a repeating order of labels.
        for example in sorted(candidates, key=lambda _: draw()):
            if (cost := cost_of(example)) <= budget:
                chosen.append(example)
                budget -= cost
    return chosen
