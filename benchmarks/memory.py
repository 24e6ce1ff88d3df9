"""A batch job's peak memory by its number of rows, in each format, on the tests' fake models.

python -m benchmarks.memory [--rows 100000 1000000] [--formats csv jsonl parquet folder]

It is a label job that the classifier answers, since the fake language model would take hours.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow
import pyarrow.csv
import pyarrow.parquet

WORDS = {"cat": "purr", "dog": "bark"}


def write_input(folder: Path, kind: str, rows: int) -> Path:
    path = folder / f"in.{kind}"
    texts = [f"{[*WORDS.values()][row % 2]} {row}" for row in range(rows)]
    if kind == "folder":
        path.mkdir()
        for row, text in enumerate(texts):
            (path / f"{row}.txt").write_text(text)
    elif kind == "jsonl":
        path.write_text("".join(f'{{"text": "{text}"}}\n' for text in texts))
    else:
        (pyarrow.csv.write_csv if kind == "csv" else pyarrow.parquet.write_table)(pyarrow.table({"text": texts}), path)
    return path


def peak_mb(kind: str, rows: int) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (model := folder / "model.gguf").write_bytes(b"GGUF")
        (examples := folder / "examples.csv").write_text("text,label\npurr,cat\npurr 1,cat\nbark,dog\nbark 2,dog\n")
        files = [model, write_input(folder, kind, rows), "-o", folder / f"out.{kind}", "--examples", examples]
        flags = ["--answer-with", "classifier", "--cache-dir", folder / "cache", "--quiet"]
        command = [sys.executable, "-m", "tests.batch.fake_command", "batch", *files, *flags]
        return int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout) >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", default=["csv", "jsonl", "parquet", "folder"])
    args = parser.parse_args()
    for kind in args.formats:
        for rows in args.rows:
            began = time.perf_counter()
            print(f"{kind}, {rows} rows: {peak_mb(kind, rows)} MB, in {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
