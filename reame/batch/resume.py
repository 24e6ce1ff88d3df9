"""Decide whether what an earlier run finished still holds."""

import logging
import math
from pathlib import Path
from typing import Any

from reame.batch.journal import Journal
from reame.batch.worklist import Worklist
from reame.errors import Conflict

log = logging.getLogger(__name__)

# The one setting that may change, since raising it is the cure for a cut-off answer.
TOKEN_LIMIT = "--max-tokens"


def reconcile(journal: Journal, settings: dict[str, Any], worklist: Worklist, source: Path, output: Path) -> None:
    """Deleting the output is the way to start over. If nothing else has changed, though, no work is thrown away."""
    before = journal.settings()
    changed = sorted(name for name in {*before, *settings} - {TOKEN_LIMIT} if before.get(name) != settings.get(name))
    objection = None
    if changed and any(journal.finished()):
        objection = f"{' and '.join(changed)} changed after its first rows were answered"
    elif gone := min((line for key, line in journal.finished() if key not in worklist), default=None):
        objection = f"a finished row of {source}, which was on line {gone}, has changed or is gone"
    if objection and output.exists():
        raise Conflict(
            f"Cannot resume {output}: {objection}. Undo that, choose another output, or delete {output} to start over."
        )
    if objection or changed:
        journal.begin(settings, forget=True)
        return
    if not output.exists() and any(journal.finished()):
        log.warning("restoring %s from %s; delete both to have every row answered anew", output, journal.path.name)
    if (settings[TOKEN_LIMIT] or math.inf) > (before.get(TOKEN_LIMIT) or math.inf):
        journal.reopen_cut_off()
    journal.begin(settings, forget=False)
