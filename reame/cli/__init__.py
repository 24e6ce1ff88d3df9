"""The `reame` command. One file per command, imported only when it runs, so that start-up stays quick."""

import atexit
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence

from reame.cli import arguments, exit_codes
from reame.errors import InvalidRequest, ReameError
from reame.jobs.spec import with_flags

OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    # numpy's own threads would only spin against the model's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.stderr is None:  # Otherwise print() would send messages to stdout.
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115, PTH123
    args = arguments.parse(argv)
    if argv is None and args.module == "run" and not args.serve:
        # Most objects of this short process come from its imports, and are not worth searching for cycles.
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    logging.basicConfig(format="reame: %(message)s")
    logging.getLogger("reame").setLevel(logging.WARNING if args.quiet else logging.INFO)
    try:
        code: int = importlib.import_module(f"reame.cli.{args.module}").run(args)
        if sys.stdout:
            sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes stdout once more at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (ReameError, OSError) as error:
        print(f"reame: error: {with_flags(error)}", file=sys.stderr)
        return exit_codes.BAD_INPUT if isinstance(error, InvalidRequest) else exit_codes.FAILED
    finally:
        try:
            sys.stderr.flush()
        except OSError:  # The log's reader has gone. Python would try again at exit, and exit with 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
