"""Whole jobs in Reame, beside a plain server that does the same job with the same model, as a Markdown table.

python -m benchmarks.jobs MODEL.gguf 'llama-server -m MODEL.gguf --port {port}' NAME.csv[:EXAMPLES] ...

A label job's table has `text` and `label`. A record job's is as benchmarks.extraction reads it. The first EXAMPLES of
NAME-examples.csv are used. The server gets the schema or the labels, held by its grammar, and as many of the examples
as Reame would show the model. Reame's time includes starting and learning, with an empty cache. The server is timed
once it has started and read the shared prompt.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import reame
from benchmarks.extraction import is_right, rows_of
from benchmarks.race.server import Server
from reame.jobs.answerers.label_model.prompt import MOST_EXAMPLE_TOKENS
from reame.jobs.files.spec_files import load_spec
from reame.jobs.spec import JobSpec, response_format
from reame.learning.examples import choose

CLIENTS = 4
CHARACTERS_A_TOKEN = 3


def spec_of(run: str, rows: list[dict[str, str]]) -> JobSpec:
    name, _, first = run.partition(":")
    table = Path(name)
    given: dict[str, Any] = (
        {"labels": sorted({row["label"] for row in rows})}
        if "label" in rows[0]
        else {"schema": table.with_suffix(".schema.json")}
    )
    if not first:
        return load_spec(given)
    spec = load_spec({"schema": given.get("schema"), "examples": table.with_name(f"{table.stem}-examples.csv")})
    return spec.but(examples=spec.examples[: int(first)])


def accuracy(values: list[Any], rows: list[dict[str, str]]) -> float:
    right = []
    for value, row in zip(values, rows, strict=False):
        fields = {key.removeprefix("true_"): truth for key, truth in row.items() if key.startswith("true_")}
        right += [value is not None and is_right(value.get(name), truth) for name, truth in fields.items()]
        right += [value == row["label"]] if "label" in row else []
    return sum(right) / len(right)


def by_reame(model: str, spec: JobSpec, rows: list[dict[str, str]]) -> tuple[list[reame.Answer], float]:
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as cache, reame.load(model, cache_dir=cache, progress=False) as loaded:
        answers = loaded.job(**{key: getattr(spec, key) for key in spec.given}).run(rows, errors="keep")
    return answers, time.perf_counter() - began


def by_server(command: str, spec: JobSpec, rows: list[dict[str, str]]) -> tuple[list[Any], float]:
    labels = list(spec.labels) or sorted({each.answer for each in spec.examples if not spec.schema})
    schema = spec.schema or {"enum": labels}
    messages = [{"role": "system", "content": f"Answer with JSON that follows this schema:\n{json.dumps(schema)}"}]
    for example in choose(
        spec.examples,
        lambda each: None if spec.schema else each.answer,
        lambda each: len(each.text + json.dumps(each.answer)) // CHARACTERS_A_TOKEN + 10,
        MOST_EXAMPLE_TOKENS,
    ):
        messages += [
            {"role": "user", "content": example.text},
            {"role": "assistant", "content": json.dumps(example.answer)},
        ]

    def ask(row: dict[str, str]) -> Any:
        body = {"messages": [*messages, {"role": "user", "content": row["text"]}], "temperature": 0, "max_tokens": 256}
        status, reply = server.send(
            "/v1/chat/completions", json.dumps(body | {"response_format": response_format(schema)}).encode()
        )
        [choice] = json.loads(reply)["choices"] if status == 200 else [{"finish_reason": "error"}]
        return json.loads(choice["message"]["content"]) if choice["finish_reason"] == "stop" else None

    with tempfile.TemporaryDirectory() as folder, closing(Server(command, Path(folder))) as server:
        server.wait_until_ready()
        with server.turn(), ThreadPoolExecutor(CLIENTS) as clients:
            # The first rows read the shared prompt into each slot, which a long job would pay only once.
            values = list(clients.map(ask, rows[:CLIENTS]))
            began = time.perf_counter()
            values += clients.map(ask, rows[CLIENTS:])
            return values, (time.perf_counter() - began) / len(rows[CLIENTS:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("server", help="its command, with {port}")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--rows", type=int, help="default: all")
    parser.add_argument("--server-rows", type=int, default=40, help="it answers only the first so many (default: 40)")
    args = parser.parse_args()
    print(
        "| Job | Examples | Rows | Seconds | A row, ms | Right | Answered by "
        "| Server's rows | A row, ms | Right | Reame on those rows |"
    )
    print("|---|--:|--:|--:|--:|--:|---|--:|--:|--:|--:|")
    for run in args.runs:
        table = Path(run.partition(":")[0])
        spec, rows = spec_of(run, rows_of(table, None)), rows_of(table, args.rows)
        answers, seconds = by_reame(args.model, spec, rows)
        values, each_row = by_server(args.server, spec, rows[: args.server_rows])
        who = ", ".join(
            f"{name} {count}" for name, count in Counter(each.answered_by for each in answers).most_common()
        )
        own = [each.value for each in answers]
        ours = f"{seconds:.0f} | {1000 * seconds / len(rows):.0f} | {accuracy(own, rows):.0%}"
        same_rows = accuracy(own[: len(values)], rows)
        theirs = f"{len(values)} | {1000 * each_row:.0f} | {accuracy(values, rows):.0%} | {same_rows:.0%}"
        print(f"| {table.stem} | {len(spec.examples)} | {len(rows)} | {ours} | {who} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
