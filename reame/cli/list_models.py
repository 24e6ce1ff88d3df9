"""`reame list`: the catalog, and what is on disk."""

import argparse

from reame.ffi import split_files
from reame.models import store
from reame.models.catalog import CATALOG, RECOMMENDED, Entry, format_size


def run(args: argparse.Namespace) -> int:
    rows = [("NAME", "SIZE", "WEIGHTS", "ON DISK", "NOTES"), *map(_row, CATALOG)]
    width = max(len(row[0]) for row in rows)
    for name, size, weights, on_disk, notes in rows:
        print(f"{name:<{width}}  {size:>7}  {weights:<7}  {on_disk:<7}  {notes}")

    directory = store.models_directory()
    print(f"\nSizes with ~ are approximate. Models are fetched on first use into {directory}")
    for name, path in store.stored_hub_models().items():
        print(f"Also there: {name} ({format_size(split_files.total_size(path))})")
    others = set(directory.glob("*.gguf")) - set(map(store.model_file, CATALOG))
    for path in sorted(path for path in others if path.is_file()):
        print(f"Also there: {path} ({format_size(path.stat().st_size)})")
    print("Any GGUF model on Hugging Face: reame run hf.co/ORG/REPO[:QUANT]")
    print(f"Recommended: reame run {RECOMMENDED}")
    return 0


def _row(entry: Entry) -> tuple[str, str, str, str, str]:
    path = store.model_file(entry)
    if path.is_file():
        return entry.name, format_size(path.stat().st_size), entry.quantization, "yes", entry.summary
    return entry.name, f"~{format_size(entry.approximate_size)}", entry.quantization, "no", entry.summary
