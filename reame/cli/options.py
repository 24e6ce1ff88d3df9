"""Turn the options that commands share into a config and a layout."""

import argparse
from typing import TYPE_CHECKING

from reame import config

if TYPE_CHECKING:
    from reame.tables.readers.table import Layout

_KEYS = {"model": "model.path", "cache_dir": "cache.directory", "host": "server.host", "port": "server.port"}


def load_config(args: argparse.Namespace) -> config.Config:
    flags = [f"{key}={value}" for name, key in _KEYS.items() if (value := getattr(args, name, None)) is not None]
    return config.load(args.config, [*args.set, *flags])


def layout(args: argparse.Namespace) -> "Layout":
    from reame.tables.readers.table import Layout  # Here, so that a stored answer does not wait for the readers.

    return Layout(args.encoding, args.delimiter, args.header_line, args.sheet)
