"""Race servers of OpenAI's API on the same requests, and print a Markdown table.

python -m benchmarks.race --server 'Reame=reame run MODEL --serve --port {port} --cache-dir {state}' \\
    --server 'llama-server=llama-server -m MODEL --host 127.0.0.1 --port {port}' jobs/extract.jsonl
"""

import argparse
import shlex
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.race import report, results, turns
from benchmarks.race.results import Result
from reame import host
from reame.cli.arguments import positive
from reame.errors import ReameError


def entry(text: str) -> tuple[str, str]:
    name, _, command = text.partition("=")
    if not name or not any("{port}" in word for word in shlex.split(command)):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=COMMAND, with {{port}} in the command")
    return name, command


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks.race", None, __doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("jobs", nargs="*", type=Path, metavar="JOB.jsonl", help="JOB-restart.jsonl, if any, follows after a restart")
    add("--server", type=entry, action="append", metavar="NAME=COMMAND", help="repeat a NAME to take its best flags")
    add("--clients", type=positive, default=1, metavar="N", help="requests in flight at once (default: 1)")
    add("--limit", type=positive, metavar="N", help="only the first N requests of each job")
    add("--label", default="", help="what the table's Model column says")
    add("--model", help="the `model` to send, for a server that needs one")
    add("--results", type=Path, metavar="FILE", help="add to this file, and report all that it holds")
    add("--plot", type=Path, metavar="FILE.svg", help="draw the time of each request in the table's first row")
    args = parser.parse_intermixed_args(argv)
    if not (args.server if args.jobs else args.results):
        parser.error("give a job and a --server, or the --results of earlier races")
    return args


def run_jobs(args: argparse.Namespace) -> Iterator[Result]:
    restarts = {path: path.with_stem(f"{path.stem}-restart") for path in args.jobs}
    jobs = []
    for path, restart in restarts.items():
        if path not in restarts.values():  # What follows a restart is no job of its own, even if a wildcard named it.
            files = [path, restart] if restart.exists() else [path]
            jobs.append({file.stem: turns.read_requests(file, args.limit, args.model) for file in files})
    machine = f"{host.cpu_name()}, {host.logical_cpus()} CPUs"
    for phases in jobs:
        with tempfile.TemporaryDirectory(prefix="race-") as folder:
            for job, requests in phases.items():
                runs = turns.race(args.server, requests, args.clients, Path(folder))
                times = ", ".join(f"{run.name} {'failed' if run.error else f'{run.seconds:.1f} s'}" for run in runs)
                print(f"race: {job}: {times}", file=sys.stderr)
                yield Result(args.label, job, args.clients, len(requests), machine, runs)


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 1 if any server failed."""
    args, failed = parse(argv), False
    try:
        rows = results.load(args.results) if args.results and (args.results.exists() or not args.jobs) else []
        for result in run_jobs(args):
            rows.append(result)
            failed |= any(run.error for run in result.runs)
            if args.results:
                results.save(args.results, rows)
        print(report.markdown(rows))
        if args.plot:
            print(f"\n{report.plot(rows[0], args.plot)}")
    except (ReameError, OSError) as error:
        print(f"race: error: {error}", file=sys.stderr)
        return 2
    return int(failed)


if __name__ == "__main__":
    # These unwind as Ctrl-C does, so that no server is left behind, suspended.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    sys.exit(main())
