"""Turn the options for labels, examples and schemas into a task, checked before the model loads."""

import argparse
from dataclasses import replace
from typing import Any

from reame.batch.examples import read_examples
from reame.batch.labels_file import read_labels
from reame.batch.prompt import WHOLE_TEXT
from reame.errors import InvalidRequest
from reame.service.tasks import Example, ExtractTask, LabelTask

FOR_LABELS = ("labels", "multi", "answer_with", "shortcut")
FOR_SCHEMAS = ("quote", "split", "nearest")
ALL = (*FOR_LABELS, *FOR_SCHEMAS, "examples", "label_column", "confidence")


def given(args: argparse.Namespace, names: tuple[str, ...] = ALL) -> list[str]:
    """The flags among `names` that the user gave."""
    return ["--" + name.replace("_", "-") for name in names if getattr(args, name) not in (None, False)]


def task_of(
    args: argparse.Namespace, fields: dict[str, Any], prompt: str = WHOLE_TEXT, encoding: str = "utf-8"
) -> LabelTask | ExtractTask | None:
    """None when the answer is free text. `fields` are those of a chat body."""
    if args.label_column and not args.examples:
        raise InvalidRequest("--label-column names a column of --examples, and there are none.")

    def examples(**reading: Any) -> list[Example]:
        layout = {"prompt": prompt, "label_column": args.label_column, "encoding": encoding}
        return read_examples(args.examples, **layout, **reading) if args.examples else []

    if args.schema:
        _refuse(args, FOR_LABELS, "does not go with --schema: an answer is a label or a record")
        schema = fields["response_format"]["json_schema"]["schema"]
        options = {name: value for name, value in fields.items() if name != "response_format"}
        task = ExtractTask(schema, args.system, examples(schema=schema), args.quote or (), args.confidence)
        return replace(task, split=args.split, nearest=args.nearest or 0, options=options)
    _refuse(args, FOR_SCHEMAS, "needs --schema")
    if args.labels is None and not args.examples:
        _refuse(args, FOR_LABELS, "needs --labels or --examples")
        _refuse(args, ("confidence",), "needs --labels or --schema")
        return None
    _refuse(args, ("vote_on",), "does not go with labels: the vote is on the label")
    labels = {} if args.labels is None else read_labels(args.labels, encoding)
    shown = examples(labels=labels, multi=args.multi)
    return LabelTask(labels, args.system, shown, args.multi, args.answer_with, args.shortcut, fields)


def request_defaults(args: argparse.Namespace, encoding: str) -> dict[str, Any]:
    """The options that a chat request has fields for."""
    reason = "is for a table or a text, and not for a file of requests"
    _refuse(args, ("examples", "label_column", "answer_with", "split", "nearest"), reason)
    fields = {name: getattr(args, name) for name in ("multi", "shortcut", "quote", "confidence")}
    fields["labels"] = args.labels is not None and read_labels(args.labels, encoding)
    return {name: value for name, value in fields.items() if value}


def _refuse(args: argparse.Namespace, names: tuple[str, ...], reason: str) -> None:
    for flag in given(args, names):
        raise InvalidRequest(f"{flag} {reason}.")
