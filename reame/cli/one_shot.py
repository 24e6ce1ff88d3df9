"""`reame run MODEL PROMPT`: compute one answer, and print it unless it is wanted as JSON."""

import argparse
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from reame.cache.folder import cache_folder
from reame.cli import job_options
from reame.cli.printer import Printer, Shown, write
from reame.config import Config
from reame.documents.document import Document
from reame.engine import request
from reame.errors import InvalidRequest, ReameError
from reame.ffi import split_files
from reame.jobs.answers import ADDS_UP, Answer
from reame.jobs.checks import checked
from reame.jobs.files.whole_files import decode
from reame.jobs.fit import fit_and_report
from reame.jobs.prompt import Prompt, Segments
from reame.jobs.service import open_service
from reame.jobs.spec import JobSpec, plain_text, schema_of
from reame.models.store import find_stored
from reame.protocols.choices import usage_fields
from reame.service import bodies
from reame.service.events import Caller, Json, Usage

_FILE_NAME = re.compile(r".{1,4000}\.\w{1,8}")


def answer(args: argparse.Namespace, config: Config, piped: bytes, on_read: Callable[[Path], object]) -> Shown:
    """`on_read` is told of each file that the answer depends on."""
    for path in filter(None, (args.job, args.file, config.model.chat_template)):
        on_read(Path(path))
    spec = job_options.spec_of(args, config, on_read=on_read, checks_examples=True)
    if (spec.min_consensus or 0) > (spec.best_of or 0):
        raise InvalidRequest("--min-consensus K needs --best-of of K or more.")
    # The document goes first, so that the next question on it finds it in the cache.
    question = decode(os.fsencode(args.text or args.question or ""), "The prompt")
    document = _document(args, config, piped)
    if not (document.text.strip() or question.strip()):
        raise InvalidRequest("There is no prompt. Give one, pipe one in, or run in a terminal to chat.")
    if not document.text.strip():
        _refuse_file_name(question)
    # A document gets the same record as it would in a folder.
    has_items = bool(document.text.strip() and spec.schema and schema_of(spec).lists)
    is_job = job_options.is_job(args) or bool(args.file and args.schema) or has_items
    shown = (_answer_job if is_job else _answer_chat)(args, config, spec, document, question)
    for path in _model_files(config, spec):
        on_read(path)
    on_read(Path(request.__file__))  # It has BEHAVIOUR_VERSION, which takes too long to import.
    shown.best_of, shown.min_consensus, shown.repeats = spec.best_of, spec.min_consensus or 0, _repeats(spec, shown)
    return shown


def _model_files(config: Config, spec: JobSpec) -> Iterator[Path]:
    names = [config.model.path or ""]
    if spec.kind != "text" or spec.passages:
        names.append(config.embeddings.model)
    for name in names:
        with suppress(ReameError):  # An embedder that was not needed may be missing.
            if path := find_stored(name):
                yield from split_files.parts(path)


def _repeats(spec: JobSpec, shown: Shown) -> bool:
    is_random = spec.seed is None and bool(spec.temperature or spec.best_of)
    # A folder's documents change unseen, a shortcut goes on learning, and the context's size follows the free memory.
    may_change = spec.docs or spec.shortcut or (shown.finish_reason == "length" and not spec.max_tokens)
    return spec.cache_prompt and not (is_random or may_change or spec.cache_salt or "error" in shown.extras)


def _document(args: argparse.Namespace, config: Config, piped: bytes) -> Document:
    if args.file is None:
        if args.encoding:
            raise InvalidRequest("--encoding needs --file. Piped input is UTF-8.")
        return Document([decode(piped, "The piped input").rstrip()])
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


def _answer_chat(args: argparse.Namespace, config: Config, spec: JobSpec, document: Document, question: str) -> Shown:
    prompt = "\n\n".join(filter(str.strip, [document.text, question]))
    messages = [*spec.system_messages, {"role": "user", "content": prompt}]
    body = bodies.parse(spec.chat_fields() | {"messages": messages, "stream": not args.json}, bodies.Chat)
    printer = Printer()
    with open_service(config, users=1) as service, closing(service.chat(body)) as reply:
        if args.json:
            reply.result()
        else:
            printer.show(reply)
    [choice] = reply.choices
    printed = "" if args.json else printer.content.removesuffix("\n") + "\n"
    return Shown(choice.text, choice.finish_reason, reply.extras, usage_fields(reply.usage), printed)


def _answer_job(args: argparse.Namespace, config: Config, spec: JobSpec, document: Document, question: str) -> Shown:
    if not spec.examples:
        spec = checked(spec)
    row = _row(Prompt(spec.prompt), document.text, question, args.file)
    with open_service(config, users=1, lazy=True) as service:
        answer = fit_and_report(service, spec, is_checked=True).one(row, Caller()).with_omissions(document.omissions)
    extras = answer.details(spec, confidence_by_field=spec.confidence)
    if spec.kind == "labels":
        extras = {"label": answer.label} | extras
    usage = usage_fields(Usage(*answer.tokens))
    shown = Shown(answer.text, "length" if answer.cut_off else "stop", extras, usage)
    if not args.json:
        shown.stdout = f"{answer.text}\n"
        shown.stderr = "".join(f"reame: {line}\n" for line in _remarks(spec, answer, extras))
        write(sys.stdout, shown.stdout)
        write(sys.stderr, shown.stderr)
    return shown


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
