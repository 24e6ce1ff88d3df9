"""`reame bench MODEL [REQUESTS.jsonl]`: whether a model works on this host, and what Reame gains."""

import argparse
import json
import sys

import msgspec

from reame import __version__, host
from reame.bench import check, features, replay, request_report, step_report, steps
from reame.cli import exit_codes, options
from reame.config import Config
from reame.errors import InvalidRequest
from reame.models.store import resolve
from reame.service.events import Json

JSON_VERSION = 1


def run(args: argparse.Namespace) -> int:
    config = options.load_config(args)
    variants = features.variants(args.without, args.compare, has_requests=bool(args.requests))
    threads = config.model.threads or host.thread_count()
    chosen_steps = args.rows or args.contexts
    if args.limit and not args.requests:
        raise InvalidRequest("--limit needs a file of requests.")
    if args.check:
        if args.requests or chosen_steps or variants[1:]:
            raise InvalidRequest(
                "--check times nothing, so it takes no requests, --rows, --contexts, --without or --compare."
            )
        checked = check.measure(config)
        kind, report, failed = "check", check.render(checked), checked.verdict != "works"
        figures = {"check": msgspec.to_builtins(checked)}
    elif args.requests:
        if chosen_steps:
            raise InvalidRequest("--rows and --contexts time single steps, and do not go with a file of requests.")
        replayed = replay.measure(config, variants, replay.load(args.requests, args.encoding, args.limit), args.quiet)
        kind, report, failed = "requests", request_report.render(replayed), any(each.refused for each in replayed.runs)
        figures = msgspec.to_builtins(replayed)
    else:
        verdict, checked_figures = ("", {}) if chosen_steps else _check_if_possible(config)
        timed = steps.measure(config, threads, variants, args.rows, args.contexts)
        kind, report, failed = "steps", verdict + step_report.render(timed, threads), False
        figures = msgspec.to_builtins(timed) | checked_figures

    model, cpu = resolve(config.model.path or "").stem, host.cpu_name()
    print(f"{model} on {cpu}, threads: {threads}\n\n{report}", file=sys.stderr if args.json else sys.stdout)
    if args.json:
        about = {"version": JSON_VERSION, "reame": __version__, "kind": kind}
        print(json.dumps({**about, "model": model, "cpu": cpu, "threads": threads, **figures}))
    return exit_codes.FAILED if failed else exit_codes.OK


def _check_if_possible(config: Config) -> tuple[str, Json]:
    """Check the model's answers, or say why not. A model that cannot chat can still be timed."""
    try:
        checked = check.measure(config)
    except InvalidRequest as error:
        return f"The answers were not checked: {error}\n\n", {}
    return f"{check.render(checked)}\n\n", {"check": msgspec.to_builtins(checked)}
