"""`reame run MODEL PROMPT`: one answer on stdout."""

import argparse
import json
import logging
import os
import re
import select
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from reame.cli import exit_codes, job_options, options
from reame.cli.printer import Printer, report, write
from reame.config import Config
from reame.documents.document import Document
from reame.engine.runtime import cache_folder
from reame.errors import InvalidRequest
from reame.jobs.answers import ADDS_UP, Answer
from reame.jobs.checks import checked
from reame.jobs.files.whole_files import decode
from reame.jobs.fit import fit_and_report
from reame.jobs.prompt import Prompt, Segments
from reame.jobs.service import open_service
from reame.jobs.spec import JobSpec, plain_text, schema_of
from reame.protocols.choices import usage_fields
from reame.service import bodies
from reame.service.events import Caller, Json, Usage

log = logging.getLogger(__name__)

PIPE_NOTICE_SECONDS = 3
_FILE_NAME = re.compile(r".{1,4000}\.\w{1,8}")


class _Shown(NamedTuple):
    text: str
    finish_reason: str | None
    extras: Json
    usage: Usage


def run(args: argparse.Namespace) -> int:
    if args.text is not None and args.question is not None:
        raise InvalidRequest("Give the prompt once: as PROMPT or as --prompt.")
    config = options.load_config(args)
    spec = job_options.spec_of(args, config)
    if (spec.min_consensus or 0) > (spec.best_of or 0):
        raise InvalidRequest("--min-consensus K needs --best-of of K or more.")
    # The document goes first, so that the next question on it finds it in the cache.
    question = decode(os.fsencode(args.text or args.question or ""), "The prompt")
    document = _document(args, config)
    if not (document.text.strip() or question.strip()):
        raise InvalidRequest("There is no prompt. Give one, pipe one in, or run in a terminal to chat.")
    if not document.text.strip():
        _refuse_file_name(question)
    # A document gets the same record as it would in a folder.
    has_items = bool(document.text.strip() and spec.schema and schema_of(spec).lists)
    is_job = job_options.is_job(args) or bool(args.file and args.schema) or has_items
    shown = (_answer_job if is_job else _answer_chat)(args, config, spec, document, question)
    consensus = report(shown.finish_reason, shown.extras, spec.best_of)
    if args.json:
        tally = {"consensus": consensus, "best_of": spec.best_of} if spec.best_of else {}
        fields = {"answer": shown.text, "finish_reason": shown.finish_reason, **tally, **shown.extras}
        print(json.dumps(fields | {"usage": usage_fields(shown.usage)}), flush=True)
    if shown.extras.get("error"):
        return exit_codes.FAILED
    return exit_codes.NO_CONSENSUS if consensus < (spec.min_consensus or 0) else exit_codes.OK


def _document(args: argparse.Namespace, config: Config) -> Document:
    if args.file is None:
        if args.encoding:
            raise InvalidRequest("--encoding needs --file. Piped input is UTF-8.")
        return Document([_piped_input().rstrip()])
    from reame.documents.read import read

    document = read(args.file, args.encoding or "utf-8", cache_folder(config))
    if not document.text.strip():
        raise InvalidRequest(f"{args.file} has no text.")
    return document


def _refuse_file_name(prompt: str) -> None:
    """The model would make up the contents of a file that it is given the name of."""
    if not _FILE_NAME.fullmatch(prompt):
        return
    from reame.documents.read import is_document

    if os.path.isfile(prompt) or (is_document(Path(prompt)) and not re.search(r"\s|://", prompt)):  # noqa: PTH113
        raise InvalidRequest(
            f"{prompt!r} names a file. To answer from the file, give --file {shlex.quote(prompt)}. "
            "To ask about the name itself, pipe it in."
        )


def _answer_chat(args: argparse.Namespace, config: Config, spec: JobSpec, document: Document, question: str) -> _Shown:
    prompt = "\n\n".join(filter(str.strip, [document.text, question]))
    messages = [*spec.system_messages, {"role": "user", "content": prompt}]
    body = bodies.parse(spec.chat_fields() | {"messages": messages, "stream": not args.json}, bodies.Chat)
    with open_service(config, users=1) as service, closing(service.chat(body)) as reply:
        if args.json:
            reply.result()
        else:
            Printer().show(reply)
    [choice] = reply.choices
    return _Shown(choice.text, choice.finish_reason, reply.extras, reply.usage)


def _answer_job(args: argparse.Namespace, config: Config, spec: JobSpec, document: Document, question: str) -> _Shown:
    spec = checked(spec)
    row = _row(Prompt(spec.prompt), document.text, question, args.file)
    with open_service(config, users=1, lazy=True) as service:
        answer = fit_and_report(service, spec).one(row, Caller()).with_omissions(document.omissions)
    extras = answer.details(spec, confidence_by_field=spec.confidence)
    if spec.kind == "labels":
        extras = {"label": answer.label} | extras
    if not args.json:
        write(sys.stdout, f"{answer.text}\n")
        for line in _remarks(spec, answer, extras):
            write(sys.stderr, f"reame: {line}\n")
    return _Shown(answer.text, "length" if answer.cut_off else "stop", extras, Usage(*answer.tokens))


def _row(prompt: Prompt, document: str, question: str, file: Path | None) -> Segments:
    names = list(dict.fromkeys(prompt.columns))
    if file and not question and sorted(map(str.casefold, names)) == ["path", "text"]:
        return prompt.filled({"path": file.name, "text": document}, "The file", "prompt")
    if len(names) == 2 and document and question:
        return prompt.filled(dict(zip(names, (document, question), strict=True)), "The input", "prompt")
    if len(names) > 1:
        raise InvalidRequest(
            f"The job's prompt has the columns {', '.join(names)}. With two, pipe in the first and give the second as "
            "PROMPT. Otherwise use `reame batch`."
        )
    *segments, end = prompt.around([document or question] * len(prompt.columns))
    return [*segments, f"{end}\n\n{question}" if document and question else end]


def _remarks(spec: JobSpec, answer: Answer, extras: Json) -> Iterator[str]:
    """What goes to stderr beside a bare answer."""
    if spec.docs and answer.value is None:
        yield "The documents do not tell."
    elif spec.docs:
        yield from (f"from {each['path']}, page {each['page']}: {plain_text(each['quote'])}" for each in answer.sources)
        if answer.sources and not spec.confidence:
            yield f"confidence: {answer.confidence:.2f}"
    elif spec.sources:
        yield f"sources: {json.dumps(answer.sources, ensure_ascii=False)}"
    for name, agrees in (answer.adds_up or {}).items():
        if agrees is not None:
            yield f"{name}{ADDS_UP}: {json.dumps(agrees)}"
    if spec.confidence:
        yield f"confidence: {json.dumps(extras['confidence'], ensure_ascii=False)}"
    yield from (f"{name}: {extras[name]}" for name in ("warning", "error") if name in extras)


def _piped_input() -> str:
    if not sys.stdin or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], PIPE_NOTICE_SECONDS)[0]:
        log.warning("waiting for piped input; if there is none, add </dev/null")
    return decode(sys.stdin.buffer.read(), "The piped input")
