"""Check a label task before the model loads."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import cast

from reame.errors import InvalidRequest
from reame.service.tasks import Example, LabelTask

MAX_LABELS = 1000
MAX_LABEL_LENGTH = 200
LOOSEST_SHORTCUT = 0.5


def checked(task: LabelTask) -> LabelTask:
    """The task with its labels filled in from the examples, and each example's label spelled as in the list."""
    labels = _checked_labels(task.labels.items() if task.labels else ((name, "") for name in _labels_in(task)))
    if len(labels) < (1 if task.multi else 2):
        raise InvalidRequest("Give at least two labels, or examples of at least two.", "labels")
    _check_pairs(task)
    # Two labels may differ by case alone, so an exact spelling wins.
    spellings = {_folded(label): label for label in labels} | {label: label for label in labels}
    examples = [_checked_example(example, spellings, task.multi) for example in task.examples]
    return replace(task, labels=labels, examples=examples)


def learns(task: LabelTask) -> bool:
    """Whether a row may be answered by a classifier, so that each should say who answered it."""
    return task.shortcut is not None or (bool(task.examples) and not task.multi)


def described(labels: Iterable[object] | None) -> dict[str, str]:
    """Labels as a caller gives them: names alone, or each name with its description."""
    if isinstance(labels, str):
        labels = labels.split(",")
    if isinstance(labels, Mapping):
        return {str(label): str(meaning or "") for label, meaning in labels.items()}
    return dict.fromkeys(map(str, () if labels is None else labels), "")


def examples_from(given: Iterable[object]) -> list[Example]:
    """From pairs of a text and its label, or from records with `text` and `label`."""
    examples = []
    for index, each in enumerate(given):
        match each:
            case {"text": text, "label": label} | [text, label]:
                examples.append(Example(cast(str, text), label, f"examples[{index}]"))
            case _:
                raise InvalidRequest(f"examples[{index}] needs `text` and `label`, or to be such a pair.", "examples")
    return examples


def in_words(label: str) -> str:
    """`card_lost` as a text would say it."""
    return re.sub(r"_+", " ", label).strip() or label


def _folded(label: str) -> str:
    return " ".join(label.split()).casefold()


def _names_in(example: Example) -> list[str]:
    names = example.answer if isinstance(example.answer, list | tuple | set) else [example.answer]
    return [str(name).strip() for name in names if name is not None and str(name).strip()]


def _labels_in(task: LabelTask) -> list[str]:
    """Sorted, so that the order of the rows does not change the list. Of two spellings, the first is kept."""
    first: dict[str, str] = {}
    for example in task.examples:
        for name in _names_in(example):
            first.setdefault(_folded(name), name)
    return [first[key] for key in sorted(first)]


def _checked_labels(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for given, description in pairs:
        label = given.strip()
        if not label or len(label) > MAX_LABEL_LENGTH or len(label.splitlines()) > 1:
            raise InvalidRequest(
                f"A label is one line of 1 to {MAX_LABEL_LENGTH} characters, and {given[:60]!r} is not.", "labels"
            )
        labels.setdefault(label, " ".join(description.split()))
    if len(labels) > MAX_LABELS:
        raise InvalidRequest(f"There are {len(labels)} labels, and the limit is {MAX_LABELS}.", "labels")
    return labels


def _check_pairs(task: LabelTask) -> None:
    if task.answer_with not in (None, "model", "classifier"):
        raise InvalidRequest(f"answer_with is model or classifier, not {task.answer_with!r}.", "answer_with")
    voting = (task.options.get("best_of") or 1) > 1
    if task.answer_with == "classifier":
        if not task.examples:
            raise InvalidRequest("--answer-with classifier needs --examples to learn from.", "answer_with")
        if task.multi or voting:
            other = "--multi" if task.multi else "--best-of"
            raise InvalidRequest(f"--answer-with classifier does not go with {other}.", "answer_with")
    if task.shortcut is None:
        return
    if not LOOSEST_SHORTCUT <= task.shortcut < 1:
        raise InvalidRequest(
            f"The shortcut is a share of rows, from {LOOSEST_SHORTCUT} to below 1, such as 0.95.", "shortcut"
        )
    for other, is_set in (("--multi", task.multi), ("--best-of", voting), ("--answer-with", task.answer_with)):
        if is_set:
            field = other[2:].replace("-", "_")
            raise InvalidRequest(f"The shortcut does not go with {other} (`{field}`).", "shortcut")


def _checked_example(example: Example, spellings: Mapping[str, str], multi: bool) -> Example:
    names = _names_in(example)
    if not isinstance(example.text, str) or not example.text.strip():
        raise InvalidRequest(f"{example.source}: the example has no text.", "examples")
    if not multi and len(names) != 1:
        problem = "several labels, which needs --multi" if names else "no label"
        raise InvalidRequest(f"{example.source}: the example has {problem}.", "examples")
    labels = []
    for name in names:
        if not (label := spellings.get(name) or spellings.get(_folded(name))):
            close = difflib.get_close_matches(name, set(spellings.values()), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise InvalidRequest(f"{example.source}: {name!r} is not one of the labels.{hint}", "examples")
        labels.append(label)
    return example._replace(answer=list(dict.fromkeys(labels)) if multi else labels[0])
