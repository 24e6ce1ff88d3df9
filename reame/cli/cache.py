"""`reame cache` and `reame cache clear`."""

import argparse

from reame.cache import upkeep
from reame.cli import exit_codes, options
from reame.engine.runtime import cache_folder


def run(args: argparse.Namespace) -> int:
    folder = cache_folder(options.load_config(args))
    if args.action == "clear":
        upkeep.clear(folder)
        if not folder.failures:
            print(f"Emptied {folder.root}. Saved sessions were kept.")
    else:
        print(f"{folder.root} (budget {folder.max_bytes >> 20} MB)\n\n{'PART':<15}{'HOLDS':>18}{'SIZE':>13}  HIT RATE")
        with folder.tolerant():
            for part in upkeep.usage(folder):
                unit = "prompt tokens" if part.part == "prefixes" else "requests"
                rate = f"{part.hits / part.lookups:.0%} of {part.lookups} {unit}" if part.lookups else "-"
                print(f"{part.part:<15}{part.entries:>18}{part.size / 2**20:>10.1f} MB  {rate}")
    return exit_codes.FAILED if folder.failures else exit_codes.OK
