"""`reame run MODEL PROMPT` with a job's options: one answer on stdout."""

import argparse
import json
import sys
from typing import Any

from reame.batch.table_format import fit_and_report
from reame.cli import exit_codes
from reame.cli.printer import report, write
from reame.config import Config
from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.checks import checked
from reame.jobs.prompt import Prompt, Segments
from reame.jobs.service import open_service
from reame.jobs.spec import JobSpec, plain_text
from reame.protocols.choices import usage_fields
from reame.service.events import Caller, Usage


def run(args: argparse.Namespace, config: Config, spec: JobSpec, document: str, question: str) -> int:
    """`document` was piped in. Either it or the `question` may be empty."""
    spec = checked(spec)
    row = _row(Prompt(spec.prompt), document, question)
    with open_service(config, users=1) as service:
        found = fit_and_report(service, spec).one(row, Caller())
    ending = "length" if found.cut_off else "stop"
    consensus = report(ending, {} if found.consensus is None else {"consensus": found.consensus}, spec.best_of)
    if args.json:
        tally = {"consensus": consensus, "best_of": spec.best_of} if spec.best_of else {}
        usage = usage_fields(Usage(*found.tokens))
        print(
            json.dumps({"answer": found.text, "finish_reason": ending, **_extras(spec, found), **tally, "usage": usage})
        )
    else:
        write(sys.stdout, f"{found.text}\n")
        for line in _where_from(spec, found):
            write(sys.stderr, f"reame: {line}\n")
        if spec.confidence:
            confidence = json.dumps(_extras(spec, found)["confidence"], ensure_ascii=False)
            print(f"reame: confidence: {confidence}", file=sys.stderr)
    return exit_codes.NO_CONSENSUS if consensus < (spec.min_consensus or 0) else exit_codes.OK


def _row(prompt: Prompt, document: str, question: str) -> Segments:
    names = list(dict.fromkeys(prompt.columns))
    if len(names) == 2 and document and question:
        return prompt.filled(dict(zip(names, (document, question), strict=True)), "The input", "prompt")
    if len(names) > 1:
        raise InvalidRequest(
            f"The job's prompt has the columns {', '.join(names)}. With two, pipe in the first and give the second as "
            "PROMPT. Otherwise use `reame batch`."
        )
    *segments, end = prompt.around([document or question] * len(prompt.columns))
    return [*segments, end + f"\n\n{question}" * bool(document and question)]


def _where_from(spec: JobSpec, found: Answer) -> list[str]:
    if not spec.docs:
        return [f"sources: {json.dumps(found.sources, ensure_ascii=False)}"] * spec.sources
    if found.value is None:
        return ["The documents do not tell."]
    return [f"from {each['path']}, page {each['page']}: {plain_text(each['text'])}" for each in found.sources]


def _extras(spec: JobSpec, found: Answer) -> dict[str, Any]:
    details = found.details(False, spec.sources or bool(spec.docs))
    if spec.kind == "labels":
        return {"label": found.label} | details
    if spec.confidence:
        return details | {"confidence": found.field_confidence, "row_confidence": found.confidence}
    return details
