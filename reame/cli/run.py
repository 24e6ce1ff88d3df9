"""`reame run`: choose between serving, chatting and answering one prompt."""

import argparse
import sys

from reame.cli.job_flags import FLAGGED, PLAIN
from reame.errors import InvalidRequest
from reame.jobs.spec import OPTIONS, flag_of

_ONE_ANSWER = (
    "text",
    "question",
    "file",
    "encoding",
    "json",
    "job",
    "min_consensus",
    *(key for key in FLAGGED if key not in PLAIN),
)
_SPELLINGS = {"text": "A prompt", "question": "--prompt"} | {key: flag_of(key) for key in OPTIONS}


def run(args: argparse.Namespace) -> int:
    if args.serve:
        _refuse(
            args, ("job",), "does not go with --serve. To serve the job files in a folder, add --set jobs.dir=FOLDER"
        )
        _refuse(args, (*_ONE_ANSWER, *FLAGGED), "does not go with --serve, where each request brings its own")
        from reame.cli import serve

        return serve.run(args)
    _refuse(args, ("host", "port"), "needs --serve")
    if args.text is None and args.question is None and args.file is None and sys.stdin and sys.stdin.isatty():
        _refuse(args, _ONE_ANSWER, "needs a prompt")
        from reame.cli import chat

        return chat.run(args)
    from reame.cli import stored_answer

    return stored_answer.run(args)


def _refuse(args: argparse.Namespace, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(args, name, None) is not None and getattr(args, name) is not False:
            raise InvalidRequest(f"{_SPELLINGS.get(name, f'--{name}')} {reason}.")
