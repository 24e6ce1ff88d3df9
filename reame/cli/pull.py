"""`reame pull`: fetch a model without running it."""

import argparse

from reame.models.store import resolve


def run(args: argparse.Namespace) -> int:
    print(resolve(args.model))
    return 0
