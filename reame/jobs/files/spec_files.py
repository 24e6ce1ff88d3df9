"""Make a spec from options that may name files: its schema, its labels and its examples."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from reame.cache.folder import CacheFolder
from reame.errors import OptionError
from reame.jobs.files.examples import read_examples
from reame.jobs.files.labels_file import read_labels
from reame.jobs.files.whole_files import read_schema
from reame.jobs.parsing import canonical, examples_of, spec_of
from reame.jobs.prompt import WHOLE_TEXT
from reame.jobs.spec import JobSpec


def load_spec(
    values: Mapping[str, Any],
    job_file: Path | None = None,
    cache: CacheFolder | None = None,
    encoding: str = "utf-8",
    on_read: Callable[[Path], object] = bool,
) -> JobSpec:
    """Build an unchecked spec, reading the files that it names.

    `values` overrule the job file's, and `encoding` is that of the job's input.
    """
    given = with_job_file(values, job_file)
    encoding = given.get("examples_encoding") or encoding
    try:
        "a".encode(encoding)
    except (LookupError, TypeError) as error:
        raise OptionError(f"`examples_encoding`: {encoding!r} is not a text encoding.", "examples_encoding") from error

    def noted(name: Any) -> Path:
        on_read(Path(name))
        return Path(name)

    if _is_path(given.get("schema")):
        given["schema"] = read_schema(noted(given["schema"]))
    if _is_path(labels := given.get("labels", [])):
        noted(labels)
        given["labels"] = read_labels(os.fspath(labels), encoding)
    if _is_path(given.get("docs")):
        given["docs"] = str(Path(given["docs"]).absolute())
    listed = given.pop("examples", ())
    spec = spec_of(given, strict=False)
    listed = [listed] if _is_path(listed) else listed
    if not isinstance(listed, list | tuple):
        return spec.but(examples=examples_of(listed, spec))
    reading: dict[str, Any] = {"prompt": spec.prompt or WHOLE_TEXT, "label_column": spec.label_column}
    reading |= {"labels": spec.labels, "multi": spec.multi, "schema": spec.schema, "encoding": encoding}
    reading |= {"locale": spec.locale, "cache": cache, "on_read": on_read}
    examples = [one for each in listed for one in (read_examples(noted(each), **reading) if _is_path(each) else [each])]
    return spec.but(examples=examples_of(examples, spec))


def with_job_file(values: Mapping[str, Any], job_file: Path | None) -> dict[str, Any]:
    if job_file is None:
        return canonical(values)
    from reame.jobs.files.job_file import read_job_file  # YAML is slow to import.

    return canonical(read_job_file(job_file)) | canonical(values)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
