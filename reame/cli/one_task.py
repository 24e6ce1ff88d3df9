"""`reame run MODEL PROMPT` with labels, or with a schema and its options: one answer on stdout."""

import argparse
import json
import sys
from typing import Any

from reame.batch.cells import cell_of
from reame.cli import exit_codes, task_options
from reame.cli.printer import report, write
from reame.config import Config
from reame.protocols.choices import usage_fields
from reame.service import extract_checks, labels
from reame.service.events import Caller, Usage
from reame.service.extract_job import ExtractJob
from reame.service.label_job import LabelJob
from reame.service.service import open_service
from reame.service.tasks import Extracted, Labelled, LabelTask


def run(args: argparse.Namespace, config: Config, fields: dict[str, Any], document: str, question: str) -> int:
    """`document` was piped in. Either it or the `question` may be empty."""
    task = task_options.task_of(args, fields | {"min_consensus": args.min_consensus})
    assert task
    segments = ["", document, f"\n\n{question}" * bool(question)] if document else ["", question, ""]
    task = labels.checked(task) if isinstance(task, LabelTask) else extract_checks.checked(task)
    found: Labelled | Extracted
    with open_service(config, users=1) as service:
        if isinstance(task, LabelTask):
            found = LabelJob(service, task, Caller()).classify_one("".join(segments))
            answer, extras = cell_of(found.label), {"label": found.label, "answered_by": found.answered_by}
        else:
            found = ExtractJob(service, task, Caller()).extract(segments)
            answer, extras = found.text, {}
    consensus = report("stop", {"consensus": found.consensus or 1}, args.best_of)
    if args.json:
        confidence = {"confidence": found.confidence} if args.confidence or isinstance(found, Labelled) else {}
        tally = {"consensus": consensus, "best_of": args.best_of} if args.best_of else {}
        usage = usage_fields(Usage(*found.tokens))
        print(json.dumps({"answer": answer, "finish_reason": "stop", **extras, **confidence, **tally, "usage": usage}))
    else:
        write(sys.stdout, f"{answer}\n")
        if args.confidence:
            print(f"reame: confidence: {json.dumps(found.confidence, ensure_ascii=False)}", file=sys.stderr)
    return exit_codes.NO_CONSENSUS if consensus < (args.min_consensus or 0) else exit_codes.OK
