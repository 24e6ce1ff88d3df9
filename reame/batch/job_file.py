"""Make a spec from options that may name files: its schema, its labels and its examples."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reame.batch.examples import read_examples
from reame.batch.labels_file import read_labels
from reame.batch.whole_files import read_schema
from reame.jobs.parsing import canonical, examples_of, spec_of
from reame.jobs.prompt import WHOLE_TEXT
from reame.jobs.spec import JobSpec


def load_spec(values: Mapping[str, Any], encoding: str = "utf-8") -> JobSpec:
    """Not yet checked. `encoding` is that of the job's input."""
    given = canonical(values)
    encoding = given.get("examples_encoding") or encoding
    if _is_path(given.get("schema")):
        given["schema"] = read_schema(Path(given["schema"]))
    if _is_path(given.get("labels")):
        given["labels"] = read_labels(os.fspath(given["labels"]), encoding)
    listed = given.pop("examples", ())
    spec = spec_of(given)
    listed = [listed] if _is_path(listed) else listed
    if not isinstance(listed, list | tuple):
        return spec.but(examples=examples_of(listed, spec))
    reading: dict[str, Any] = {
        "prompt": spec.prompt or WHOLE_TEXT,
        "label_column": spec.label_column,
        "encoding": encoding,
    }
    reading |= {"labels": spec.labels, "multi": spec.multi, "schema": spec.schema}
    examples = [one for each in listed for one in (read_examples(Path(each), **reading) if _is_path(each) else [each])]
    return spec.but(examples=examples_of(examples, spec))


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
