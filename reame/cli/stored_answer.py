"""`reame run MODEL PROMPT`: print the stored answer of the same command, or else have `one_shot` answer it.

It imports little, since importing is most of the time that a stored answer takes.
"""

import argparse
import json
import logging
import select
import sys

from blake3 import blake3

from reame.cache.folder import cache_folder
from reame.cache.from_files import FromFiles
from reame.cli import exit_codes, options
from reame.cli.printer import Shown, report, write
from reame.errors import InvalidRequest

log = logging.getLogger(__name__)

PIPE_NOTICE_SECONDS = 3


def run(args: argparse.Namespace) -> int:
    if args.text is not None and args.question is not None:
        raise InvalidRequest("Give the prompt once: as PROMPT or as --prompt.")
    config = options.load_config(args)
    piped = b"" if args.file else _piped_input()
    uses_cache = config.cache.answers and config.cache.max_size_mb > 0
    given = {name: value for name, value in vars(args).items() if name not in ("words", "quiet")}
    facts = "run", repr(given), repr(config), blake3(piped).hexdigest()
    stored = FromFiles(cache_folder(config), "answers", Shown, facts)
    shown = stored.find() if uses_cache else None
    if shown:
        _replay(shown)
    else:
        from reame.cli import one_shot

        shown = one_shot.answer(args, config, piped, stored.depends_on)
        if uses_cache and shown.repeats:
            stored.keep(shown)
    return _finish(shown, args.json)


def _piped_input() -> bytes:
    if not sys.stdin or sys.stdin.isatty():
        return b""
    if not select.select([sys.stdin], [], [], PIPE_NOTICE_SECONDS)[0]:
        log.warning("waiting for piped input; if there is none, add </dev/null")
    return sys.stdin.buffer.read()


def _replay(shown: Shown) -> None:
    write(sys.stdout, shown.stdout)
    write(sys.stderr, shown.stderr)
    if "stored_answer" in shown.extras:
        shown.extras["stored_answer"] = True
    shown.usage["prompt_tokens_details"]["cached_tokens"] = shown.usage["prompt_tokens"]
    shown.usage["completion_tokens_details"].update(accepted_prediction_tokens=0, rejected_prediction_tokens=0)


def _finish(shown: Shown, as_json: bool) -> int:
    consensus = report(shown.finish_reason, shown.extras, shown.best_of)
    if as_json:
        tally = {"consensus": consensus, "best_of": shown.best_of} if shown.best_of else {}
        fields = {"answer": shown.text, "finish_reason": shown.finish_reason, **tally, **shown.extras}
        print(json.dumps(fields | {"usage": shown.usage}), flush=True)
    if shown.extras.get("error"):
        return exit_codes.FAILED
    return exit_codes.NO_CONSENSUS if consensus < shown.min_consensus else exit_codes.OK
