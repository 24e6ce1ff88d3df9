"""Check a label spec before the model loads."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from reame.errors import OptionError
from reame.jobs.spec import Example, JobSpec, plain_text
from reame.learning.routing import MIN_EVIDENCE
from reame.service import bodies

MAX_LABELS = 1000
MAX_LABEL_LENGTH = 200
LOOSEST_SHORTCUT = 0.5


def checked(spec: JobSpec) -> JobSpec:
    """The spec with its labels filled in from the examples, and each example's label spelled as in the list."""
    labels = _checked_labels(spec.labels.items() if spec.labels else ((name, "") for name in _labels_in(spec)))
    if len(labels) < (1 if spec.multi else 2):
        raise OptionError("Give at least two labels, or examples of at least two.", "labels")
    _check_pairs(spec)
    # Two labels may differ by case alone, so an exact spelling wins.
    spellings = {folded(label): label for label in labels} | {label: label for label in labels}
    examples = [_checked_example(example, spellings, spec.multi) for example in spec.examples]
    return spec.but(labels=labels, examples=tuple(examples))


def learns(spec: JobSpec) -> bool:
    """Whether a row may be answered by a classifier."""
    return spec.shortcut is not None or (bool(spec.examples) and not spec.multi)


def names_often_answer(spec: JobSpec) -> bool:
    """Whether an output should say who answered each row. Two labels are nearly always the model's to choose from."""
    return spec.answer_with == "names" or (len(spec.labels) > 2 and not spec.answer_with)


def has_enough_to_compare(spec: JobSpec) -> bool:
    """Whether half of each label's examples are enough to compare a classifier with the model."""
    if spec.multi:
        return False
    return sum(count // 2 for count in Counter(example.answer for example in spec.examples).values()) >= MIN_EVIDENCE


def option_for_model(body: bodies.Chat) -> str | None:
    """An option of the request that asks for something which only the language model can give."""
    is_set = {
        "n": body.n > 1,
        "logprobs": body.logprobs,
        "best_of": (body.best_of or 1) > 1,
        "reasoning": body.reasoning_effort not in (None, "none"),
    }
    return next(filter(is_set.get, is_set), None)


def in_words(label: str) -> str:
    """`card_lost` as a text would say it."""
    return re.sub(r"_+", " ", label).strip() or label


def folded(text: str) -> str:
    return plain_text(text).casefold()


def disputes(examples: Iterable[Example]) -> dict[str, list[Example]]:
    """For each folded text that has several answers, the first example of each answer."""
    by_text: dict[str, dict[frozenset[str], Example]] = {}
    for example in examples:
        by_text.setdefault(folded(example.text), {}).setdefault(frozenset(names_in(example)), example)
    return {text: list(by_answer.values()) for text, by_answer in by_text.items() if len(by_answer) > 1}


def names_in(example: Example) -> list[str]:
    names = example.answer if isinstance(example.answer, list | tuple | set) else [example.answer]
    return [str(name).strip() for name in names if name is not None and str(name).strip()]


def _labels_in(spec: JobSpec) -> list[str]:
    """Sorted, so that the order of the rows does not change the list. Of two spellings, the first is kept."""
    first: dict[str, str] = {}
    for example in spec.examples:
        for name in names_in(example):
            first.setdefault(folded(name), name)
    return [first[key] for key in sorted(first)]


def _checked_labels(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for given, description in pairs:
        label = given.strip()
        if not label or len(label) > MAX_LABEL_LENGTH or len(label.splitlines()) > 1:
            raise OptionError(
                f"A label is one line of 1 to {MAX_LABEL_LENGTH} characters, and {given[:60]!r} is not.", "labels"
            )
        labels.setdefault(label, " ".join(description.split()))
    if len(labels) > MAX_LABELS:
        raise OptionError(f"There are {len(labels)} labels, and the limit is {MAX_LABELS}.", "labels")
    return labels


def _check_pairs(spec: JobSpec) -> None:
    if spec.vote_on:
        raise OptionError("`vote_on` does not go with labels: the vote is on the label.", "vote_on")
    others = [key for key, is_set in (("multi", spec.multi), ("best_of", (spec.best_of or 1) > 1)) if is_set]
    if others and spec.answer_with == "classifier":
        raise OptionError(f"`answer_with` classifier does not go with `{others[0]}`.", "answer_with")
    if spec.answer_with == "names" and (spec.docs or spec.passages):
        raise OptionError(
            f"`answer_with` names does not go with `{'docs' if spec.docs else 'passages'}`.", "answer_with"
        )
    if spec.shortcut is None:
        return
    if not LOOSEST_SHORTCUT <= spec.shortcut < 1:
        raise OptionError(
            f"The shortcut is a share of rows, from {LOOSEST_SHORTCUT} to below 1, such as 0.95.", "shortcut"
        )
    if others or spec.answer_with:
        raise OptionError(f"The shortcut does not go with `{others[0] if others else 'answer_with'}`.", "shortcut")


def _checked_example(example: Example, spellings: Mapping[str, str], multi: bool) -> Example:
    names = names_in(example)
    if not multi and len(names) != 1:
        problem = "several labels, which needs `multi`" if names else "no label"
        raise OptionError(f"{example.source}: the example has {problem}.", "examples")
    labels = []
    for name in names:
        if not (label := spellings.get(name) or spellings.get(folded(name))):
            close = difflib.get_close_matches(name, set(spellings.values()), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise OptionError(f"{example.source}: {name!r} is not one of the labels.{hint}", "examples")
        labels.append(label)
    return example._replace(answer=list(dict.fromkeys(labels)) if multi else labels[0])
