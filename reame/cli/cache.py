"""`reame cache` and `reame cache clear`."""

import argparse

from reame.cache import upkeep
from reame.cache.added_examples import AddedExamples
from reame.cache.data import data_folder
from reame.cache.folder import cache_folder
from reame.cache.saved_sessions import SavedSessions
from reame.cli import exit_codes, options


def run(args: argparse.Namespace) -> int:
    config = options.load_config(args)
    folder, data = cache_folder(config), data_folder(config)
    # Opening them moves any that an earlier release left in the cache, which its user may be about to delete.
    SavedSessions(data).close()
    AddedExamples(data, 0).close()
    if args.action == "clear":
        upkeep.clear(folder)
        if not folder.failures:
            print(f"Emptied {folder.root}. Saved sessions and added examples are kept, in {data.root}.")
    else:
        print(f"{folder.root} (budget {folder.max_bytes >> 20} MB)\n\n{'PART':<15}{'HOLDS':>18}{'SIZE':>13}  HIT RATE")
        with folder.tolerant():
            for part in upkeep.usage(folder):
                unit = "prompt tokens" if part.part == "prefixes" else "requests"
                rate = f"{part.hits / part.lookups:.0%} of {part.lookups} {unit}" if part.lookups else "-"
                print(f"{part.part:<15}{part.entries:>18}{part.size / 2**20:>10.1f} MB  {rate}")
        print(f"\nSaved sessions and added examples are kept apart, in {data.root}.")
    return exit_codes.FAILED if folder.failures else exit_codes.OK
