"""Check the options of a job that reads passages, before the model loads."""

from pathlib import Path

from reame.errors import OptionError
from reame.jobs.spec import JobSpec

_NOT_WITH_DOCS = {
    "examples": "they would lack the passages that each question is given",
    "shortcut": "its classifier would not see a change in the documents",
    "sources": "every answer has its passages as sources already",
}
_NOT_WITH_LABELS = ("examples", "shortcut")


def check(spec: JobSpec) -> None:
    if spec.docs is not None:
        for key in spec.given:
            if key in _NOT_WITH_DOCS:
                raise OptionError(f"`{key}` does not go with `docs`: {_NOT_WITH_DOCS[key]}.", key)
        if not (spec.docs and Path(spec.docs).is_dir()):
            cause = "is a file" if Path(spec.docs).is_file() else "does not exist"
            raise OptionError(f"`docs` must name a folder, and {spec.docs!r} {cause}.", "docs")
    elif spec.passages and spec.kind == "labels":
        for key in spec.given:
            if key in _NOT_WITH_LABELS:
                raise OptionError(f"In a label job, `{key}` does not go with `passages`: it learns whole texts.", key)
