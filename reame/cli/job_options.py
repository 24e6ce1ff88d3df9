"""Turn a command's flags into a spec, before the model loads."""

import argparse
from typing import Any

from reame.cli.job_flags import FLAGGED
from reame.config import Config
from reame.engine.runtime import cache_folder
from reame.errors import OptionError
from reame.jobs.checks import check_sampling
from reame.jobs.files.spec_files import load_spec, with_job_file
from reame.jobs.spec import OPTIONS, REQUEST_OPTIONS, JobSpec

# With these alone, `reame run` is a plain chat.
PLAIN = ("instructions", "schema", "reasoning", *(key for key in OPTIONS if OPTIONS[key].in_chat))


def given(args: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key in (*FLAGGED, "min_consensus") if (value := getattr(args, key, None)) is not None}


def is_job(args: argparse.Namespace) -> bool:
    return bool(args.job or given(args).keys() - PLAIN)


def spec_of(args: argparse.Namespace, config: Config, for_requests: bool = False) -> JobSpec:
    """Checked only as far as a chat needs."""
    values = with_job_file(given(args), args.job)
    if for_requests and (others := values.keys() - {*PLAIN, *REQUEST_OPTIONS}):
        raise OptionError(f"`{min(others)}` is for a table or a text, and not for a file of requests.", min(others))
    spec = load_spec(values, None, cache_folder(config), getattr(args, "encoding", None) or "utf-8")
    check_sampling(spec)
    return spec


def says_what_to_ask(args: argparse.Namespace) -> bool:
    return is_job(args) or bool(args.instructions or args.schema)
