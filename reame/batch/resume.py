"""Decide whether what an earlier run finished still holds."""

import logging
import math
from contextlib import closing
from pathlib import Path
from typing import Any

from reame.batch.journal import Journal, path_for
from reame.batch.worklist import Worklist
from reame.batch.writers import format_named_by
from reame.errors import Conflict

log = logging.getLogger(__name__)

# Two settings may change. Raising the limit is the cure for a cut-off answer, and any format can hold the results.
TOKEN_LIMIT = "--max-tokens"
OUTPUT_FORMAT = "the output's format"
EDITION = "the edition"


def begun_with(output: Path) -> tuple[str, int] | None:
    """A job keeps its output's format, and its edition. Early journals name neither: they wrote CSV, in edition 1."""
    if not path_for(output).exists():
        return None
    with closing(Journal(path_for(output))) as journal:
        settings, begun = journal.settings(), any(journal.finished())
    has_output = output.exists() and output.stat().st_size
    kind = settings.get(OUTPUT_FORMAT, "csv") if has_output else format_named_by(output)
    return (kind, settings.get(EDITION, 1)) if has_output or begun else None


def reconcile(journal: Journal, settings: dict[str, Any], worklist: Worklist, source: Path, output: Path) -> None:
    """Deleting the output starts a changed job again. If nothing else has changed, though, no work is thrown away."""
    before = journal.settings()
    names = {*before, *settings} - {TOKEN_LIMIT, OUTPUT_FORMAT, EDITION}
    changed = sorted(name for name in names if before.get(name) != settings.get(name))
    objection = None
    if changed and any(journal.finished()):
        objection = f"{' and '.join(changed)} changed after its first rows were answered"
    elif gone := min((line for key, line in journal.finished() if key not in worklist), default=None):
        objection = f"a finished row of {source}, which was on line {gone}, has changed or is gone"
    if objection and output.exists():
        raise Conflict(
            f"Cannot resume {output}: {objection}. Undo that, choose another output, or add --overwrite to start over."
        )
    if objection or changed:
        journal.begin(settings, forget=True)
        return
    if not output.exists() and any(journal.finished()):
        log.warning("restoring %s from %s; --overwrite has every row answered anew", output, journal.path.name)
    if (settings[TOKEN_LIMIT] or math.inf) > (before.get(TOKEN_LIMIT) or math.inf):
        journal.reopen_cut_off()
    journal.begin(settings, forget=False)
