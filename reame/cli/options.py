"""Turn the options that commands share into a config and a layout."""

import argparse

from reame import config
from reame.tables.readers.table import Layout

_KEYS = {"model": "model.path", "cache_dir": "cache.directory", "host": "server.host", "port": "server.port"}


def load_config(args: argparse.Namespace) -> config.Config:
    flags = [f"{key}={value}" for name, key in _KEYS.items() if (value := getattr(args, name, None)) is not None]
    return config.load(args.config, [*args.set, *flags])


def layout(args: argparse.Namespace) -> Layout:
    return Layout(args.encoding, args.delimiter, args.header_line, args.sheet)
