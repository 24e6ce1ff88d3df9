"""`reame bench MODEL [REQUESTS.jsonl]`: what Reame gains on this host."""

import argparse
import json
import sys

import msgspec

from reame import __version__, host
from reame.bench import features, replay, request_report, step_report, steps
from reame.cli import exit_codes, options
from reame.errors import InvalidRequest
from reame.models.store import resolve

JSON_VERSION = 1


def run(args: argparse.Namespace) -> int:
    config = options.load_config(args)
    variants = features.variants(args.without, args.compare, has_requests=bool(args.requests))
    threads = config.model.threads or host.thread_count()
    results: steps.StepResults | replay.RequestResults
    if args.requests:
        if args.rows or args.contexts:
            raise InvalidRequest("--rows and --contexts time single steps, and do not go with a file of requests.")
        results = replay.measure(config, variants, replay.load(args.requests, args.encoding, args.limit), args.quiet)
        report, refused = request_report.render(results), any(each.refused for each in results.runs)
    else:
        if args.limit:
            raise InvalidRequest("--limit needs a file of requests.")
        results = steps.measure(config, threads, variants, args.rows, args.contexts)
        report, refused = step_report.render(results, threads), False

    model, cpu = resolve(config.model.path or "").stem, host.cpu_name()
    print(f"{model} on {cpu}, threads: {threads}\n\n{report}", file=sys.stderr if args.json else sys.stdout)
    if args.json:
        about = {"version": JSON_VERSION, "reame": __version__, "kind": "requests" if args.requests else "steps"}
        print(json.dumps({**about, "model": model, "cpu": cpu, "threads": threads, **msgspec.to_builtins(results)}))
    return exit_codes.FAILED if refused else exit_codes.OK
