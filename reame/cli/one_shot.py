"""`reame run MODEL PROMPT`: one answer on stdout."""

import argparse
import json
import logging
import os
import select
import sys
from contextlib import closing

from reame.batch.whole_files import decode
from reame.cli import exit_codes, job_options, options
from reame.cli.printer import Printer, report
from reame.errors import InvalidRequest
from reame.jobs.service import open_service
from reame.protocols.choices import usage_fields
from reame.service import bodies

log = logging.getLogger(__name__)

PIPE_NOTICE_SECONDS = 3


def run(args: argparse.Namespace) -> int:
    if args.text is not None and args.question is not None:
        raise InvalidRequest("Give the prompt once: as PROMPT or as --prompt.")
    config = options.load_config(args)
    spec = job_options.spec_of(args, config)
    if (spec.min_consensus or 0) > (spec.best_of or 0):
        raise InvalidRequest("--min-consensus K needs --best-of of K or more.")
    # The document goes first, so that the next question on it finds it in the cache.
    question = decode(os.fsencode(args.text or args.question or ""), "The prompt")
    document = _piped_input().rstrip()
    prompt = "\n\n".join(filter(str.strip, [document, question]))
    if not prompt:
        raise InvalidRequest("There is no prompt. Give one, pipe one in, or run in a terminal to chat.")
    if job_options.is_job(args):
        from reame.cli import one_task

        return one_task.run(args, config, spec, document, question)
    messages = [*spec.system_messages, {"role": "user", "content": prompt}]
    fields = spec.chat_fields() | {"messages": messages, "stream": not args.json}
    body = bodies.parse(fields, bodies.Chat)

    with open_service(config, users=1) as service, closing(service.chat(body)) as reply:
        if args.json:
            reply.result()
        else:
            Printer().show(reply)
    [choice] = reply.choices
    consensus = report(choice.finish_reason, reply.extras, args.best_of)
    if args.json:
        tally = {"consensus": consensus, "best_of": args.best_of} if args.best_of else {}
        answer = {"answer": choice.text, "finish_reason": choice.finish_reason}
        print(json.dumps({**answer, **tally, **reply.extras, "usage": usage_fields(reply.usage)}), flush=True)
    return exit_codes.NO_CONSENSUS if consensus < (args.min_consensus or 0) else exit_codes.OK


def _piped_input() -> str:
    if not sys.stdin or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], PIPE_NOTICE_SECONDS)[0]:
        log.warning("waiting for piped input; if there is none, add </dev/null")
    return decode(sys.stdin.buffer.read(), "The piped input")
