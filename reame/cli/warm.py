"""`reame warm MODEL FILE…`: put documents in the prefix cache ahead of their questions."""

import argparse
import logging
from pathlib import Path
from typing import Any

from tqdm import tqdm

from reame.cli import exit_codes, options
from reame.errors import InvalidRequest
from reame.jobs.files.whole_files import read_json_object, read_text
from reame.jobs.service import open_service
from reame.jobs.spec import JobSpec
from reame.service import bodies
from reame.service.service import Service

log = logging.getLogger(__name__)


def body_of(path: Path, system: list[dict[str, Any]]) -> dict[str, Any]:
    """A .json file with `prompt` or `messages` is a body of /v1/warm. Any other file begins the user's message."""
    text = read_text(path)
    if path.suffix.lower() == ".json" and text.lstrip().startswith("{"):
        body = read_json_object(path)
        if body.keys() & {"prompt", "messages"}:
            return body
    if not text.strip():
        raise InvalidRequest(f"{path} is empty.")
    return {"messages": [*system, {"role": "user", "content": text.rstrip()}]}


def warm_one(service: Service, path: Path, body: dict[str, Any]) -> int:
    try:
        warmed = service.warm_prefix(bodies.parse(body, bodies.Warm))
    except InvalidRequest as error:
        raise InvalidRequest(f"{path} was not warmed: {error}") from error
    if not warmed.whole:
        raise InvalidRequest(f"{path} was stored only in part. Check the free disk space and cache.max_size_mb.")
    return warmed.tokens


def run(args: argparse.Namespace) -> int:
    config = options.load_config(args)
    by_path = {path: body_of(path, JobSpec(instructions=args.system).system_messages) for path in args.files}
    code = exit_codes.OK
    with open_service(config, users=1) as service:
        for path, body in tqdm(by_path.items(), desc="warming", unit="file", disable=args.quiet or None):
            try:
                tqdm.write(f"{path}: {warm_one(service, path, body)} tokens")
            except InvalidRequest as error:
                log.error("%s", error)
                code = exit_codes.FAILED
    return code
