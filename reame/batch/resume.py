"""Decide whether what an earlier run finished still holds."""

import json
import logging
import math
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from reame.batch.description import Description
from reame.batch.journal import Journal, has_content, path_for
from reame.batch.worklist import Worklist
from reame.errors import Conflict
from reame.jobs.spec import EDITION, Example

log = logging.getLogger(__name__)

# Two settings may change. Raising the limit is the cure for a cut-off answer, and any format can hold the results.
TOKEN_LIMIT = "--max-tokens"
OUTPUT_FORMAT = "the output's format"
BEGUN_IN = "the edition"


class Begun(NamedTuple):
    """What a job that was stopped keeps, whatever a new one would be given."""

    kind: str | None = None  # The output's format.
    edition: int = EDITION
    learnt: tuple[Example, ...] = ()


class StartsOver(Exception):
    """The job is a new one, and must not be set up as the one that was begun."""


def begun(output: Path) -> Begun:
    if not has_content(path_for(output)):
        return Begun()
    with closing(Journal(path_for(output))) as journal:
        settings, described = journal.settings(), Description.read(journal)
    if not settings:
        return Begun()
    # Early journals name neither: they wrote CSV, in edition 1.
    kind = settings.get(OUTPUT_FORMAT, "csv") if has_content(output) else None
    return Begun(kind, settings.get(BEGUN_IN, 1), described.learnt if described else ())


def objection(journal: Journal, settings: dict[str, Any], worklist: Worklist, source: Path) -> str | None:
    """Why the finished rows no longer hold."""
    if (changed := _changed(journal.settings(), settings)) and any(journal.finished()):
        return f"{' and '.join(changed)} changed after its first rows were answered"
    if gone := min(((line, key) for key, line in journal.finished() if key not in worklist), default=None):
        line, key = gone
        if (described := Description.read(journal)) and described.unit == "file" and (row := journal.row(key)):
            return f"the file {json.loads(row.others)['path']}, which was answered, has changed or is gone"
        return f"a finished row of {source}, which was on line {line}, has changed or is gone"
    return None


def _changed(before: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    names = {*before, *settings} - {TOKEN_LIMIT, OUTPUT_FORMAT, BEGUN_IN}
    return sorted(name for name in names if before.get(name) != settings.get(name))


def starts_over(journal: Journal, settings: dict[str, Any], worklist: Worklist, source: Path, output: Path) -> bool:
    """Deleting the output starts a changed job again. If nothing else has changed, though, no work is thrown away."""
    why = objection(journal, settings, worklist, source)
    if why and output.exists():
        raise Conflict(
            f"Cannot resume {output}: {why}. Undo that, choose another output, or add --overwrite to start over."
        )
    if why or _changed(journal.settings(), settings):
        return True
    if not output.exists() and any(journal.finished()):
        log.warning("restoring %s from %s; --overwrite has every row answered anew", output, journal.path.name)
    return False


def raises_limit(journal: Journal, settings: dict[str, Any]) -> bool:
    return bool((settings[TOKEN_LIMIT] or math.inf) > (journal.settings().get(TOKEN_LIMIT) or math.inf))
