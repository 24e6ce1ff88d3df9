"""Turn a command's flags into a spec, before the model loads."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reame.cache.folder import cache_folder
from reame.cache.from_files import FromFiles
from reame.cli.job_flags import FLAGGED, PLAIN
from reame.config import Config
from reame.errors import OptionError
from reame.jobs.checks import check_sampling, checked
from reame.jobs.files.spec_files import load_spec, with_job_file
from reame.jobs.spec import REQUEST_OPTIONS, JobSpec


def given(args: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key in (*FLAGGED, "min_consensus") if (value := getattr(args, key, None)) is not None}


def is_job(args: argparse.Namespace) -> bool:
    return bool(args.job or given(args).keys() - PLAIN)


def spec_of(
    args: argparse.Namespace,
    config: Config,
    for_requests: bool = False,
    on_read: Callable[[Path], object] = bool,
    checks_examples: bool = False,
) -> JobSpec:
    """Checked only as far as a chat needs, or in full if it has examples and `checks_examples` is set.

    `on_read` is told of each file that the options name. A spec with examples is stored until one of those changes.
    """
    values = with_job_file(given(args), args.job)
    if for_requests and (others := values.keys() - {*PLAIN, *REQUEST_OPTIONS}):
        raise OptionError(f"`{min(others)}` is for a table or a text, and not for a file of requests.", min(others))
    folder, encoding = cache_folder(config), getattr(args, "encoding", None) or "utf-8"
    may_store = values.get("examples") and values.get("cache_prompt", True) and not values.get("cache_salt")
    is_stored = bool(folder.max_bytes and may_store)
    stored = FromFiles(folder, "learnt", JobSpec, ("spec", repr(values), encoding, checks_examples))
    spec = stored.find() if is_stored else None
    if spec is None:
        spec = load_spec(values, None, folder, encoding, stored.depends_on)
        check_sampling(spec)
        if checks_examples and spec.examples:
            spec = checked(spec)
        if is_stored:
            stored.keep(spec)
    for path in stored.paths:
        on_read(path)
    return spec


def says_what_to_ask(args: argparse.Namespace) -> bool:
    return is_job(args) or bool(args.instructions or args.schema)
