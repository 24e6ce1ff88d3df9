"""Turn a command's flags into a spec, before the model loads."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reame.cache.folder import cache_folder
from reame.cli.job_flags import FLAGGED, PLAIN
from reame.config import Config
from reame.errors import OptionError
from reame.jobs.checks import check_sampling
from reame.jobs.files.spec_files import load_spec, with_job_file
from reame.jobs.spec import REQUEST_OPTIONS, JobSpec


def given(args: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key in (*FLAGGED, "min_consensus") if (value := getattr(args, key, None)) is not None}


def is_job(args: argparse.Namespace) -> bool:
    return bool(args.job or given(args).keys() - PLAIN)


def spec_of(
    args: argparse.Namespace, config: Config, for_requests: bool = False, on_read: Callable[[Path], object] = bool
) -> JobSpec:
    """Checked only as far as a chat needs. `on_read` is told of each file that the options name."""
    values = with_job_file(given(args), args.job)
    if for_requests and (others := values.keys() - {*PLAIN, *REQUEST_OPTIONS}):
        raise OptionError(f"`{min(others)}` is for a table or a text, and not for a file of requests.", min(others))
    spec = load_spec(values, None, cache_folder(config), getattr(args, "encoding", None) or "utf-8", on_read)
    check_sampling(spec)
    return spec


def says_what_to_ask(args: argparse.Namespace) -> bool:
    return is_job(args) or bool(args.instructions or args.schema)
