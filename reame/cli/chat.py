"""`reame run MODEL` in a terminal: a streaming chat."""

import argparse
import readline  # noqa: F401 - importing it gives input() line editing and history
import sys
from contextlib import closing

from reame.cli import exit_codes, job_options, options
from reame.cli.printer import Printer, report
from reame.errors import InvalidRequest
from reame.jobs.service import open_service
from reame.service import bodies

HELP = "Ctrl-C stops a reply. /clear starts afresh. /exit or Ctrl-D leaves."


def run(args: argparse.Namespace) -> int:
    config = options.load_config(args)
    spec = job_options.spec_of(args, config)
    fields = spec.chat_fields() | ({"temperature": 0.7} if spec.temperature is None else {})
    history = spec.system_messages
    with open_service(config, users=1) as service:
        print(HELP, file=sys.stderr)
        while (line := _next_line()) != "/exit":
            if line == "/clear":
                history = spec.system_messages
                continue
            turn, printer = [*history, {"role": "user", "content": line}], Printer()
            try:
                with closing(
                    service.chat(bodies.parse({**fields, "messages": turn, "stream": True}, bodies.Chat))
                ) as reply:
                    printer.show(reply)
                report(reply.choices[0].finish_reason, reply.extras, args.best_of)
            except KeyboardInterrupt:
                print(file=sys.stderr)
            except InvalidRequest as error:
                print(f"reame: {error}\n{HELP}", file=sys.stderr)
            if printer.content:
                history = [*turn, {"role": "assistant", "content": printer.content}]
    return exit_codes.OK


def _next_line() -> str:
    while True:
        try:
            if not sys.stdout.isatty():
                print(">>> ", end="", file=sys.stderr, flush=True)
            if line := input(">>> " if sys.stdout.isatty() else "").strip():
                return line
        except KeyboardInterrupt:
            print(file=sys.stderr)
        except EOFError:
            print(file=sys.stderr)
            return "/exit"
