"""`reame run`: choose between serving, chatting and answering one prompt."""

import argparse
import sys

from reame.cli import task_options
from reame.errors import InvalidRequest

_ONE_ANSWER = ("text", "prompt", "json", "min_consensus", *task_options.ALL)
_ANY_ANSWER = ("system", "schema", "max_tokens", "temp", "seed", "reasoning", "best_of", "vote_on")


def run(args: argparse.Namespace) -> int:
    if args.serve:
        _refuse(args, (*_ONE_ANSWER, *_ANY_ANSWER), "does not go with --serve, where each request brings its own")
        from reame.cli import serve

        return serve.run(args)
    _refuse(args, ("host", "port"), "needs --serve")
    if args.text is None and args.prompt is None and sys.stdin and sys.stdin.isatty():
        _refuse(args, _ONE_ANSWER, "needs a prompt")
        from reame.cli import chat

        return chat.run(args)
    from reame.cli import one_shot

    return one_shot.run(args)


def _refuse(args: argparse.Namespace, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(args, name) is not None and getattr(args, name) is not False:
            raise InvalidRequest(f"{'A prompt' if name == 'text' else '--' + name.replace('_', '-')} {reason}.")
