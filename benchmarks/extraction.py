"""What `quote`, `nearest` and `split` do to the accuracy of extraction, as Markdown tables.

python -m benchmarks.extraction MODEL CLONES [--rows N] [--questions N]

CLONES is the folder of data sets that docs/race.md sets up.
"""

import argparse
import csv
import json
import random
import time
from pathlib import Path
from typing import Any

import reame
from benchmarks.race.workloads import E2E, XQUAD, record_of, shuffled

Json = dict[str, Any]

# The fields whose true values stand in the text word for word.
VENUE_FIELDS = ("name", "eatType", "food", "area", "near")
VENUE_TASK = "Describe the venue. Copy values from the text, and use null for what it does not say."
EXAMPLES, NEAREST = 200, 4
QUESTION_TASK = "Answer the question with a few words copied from the text."
SHORT_CONTEXT = 512


def schema_of(*fields: str) -> Json:
    return {"type": "object", "properties": {name: {"type": ["string", "null"]} for name in fields}, "required": fields}


def read(clones: Path, source: tuple[str, str]) -> str:
    return (clones / source[0].partition("/")[2] / source[1]).read_text("utf-8")


def venues(clones: Path) -> list[tuple[str, Json]]:
    """No set of attributes comes twice, so no example holds a tested row's answer."""
    rng = random.Random(0)
    texts = {row["mr"]: row["ref"] for row in shuffled(csv.DictReader(read(clones, E2E).splitlines(True)), rng)}
    return [(text, {name: record_of(mr)[name] for name in VENUE_FIELDS}) for mr, text in shuffled(texts.items(), rng)]


def measure_venues(model: reame.Model, clones: Path, rows: int) -> None:
    every = venues(clones)
    tested, examples = every[:rows], every[-EXAMPLES:]
    ways: dict[str, Json] = {
        "The schema alone": {},
        "`--quote`": {"quote": VENUE_FIELDS},
        f"`--examples`, {EXAMPLES} of them": {"examples": examples},
        f"`--examples --nearest {NEAREST}`": {"examples": examples, "nearest": NEAREST},
    }
    print(f"| E2E | Right, of {rows * len(VENUE_FIELDS)} fields | Not in the text | Seconds |\n|---|--:|--:|--:|")
    for name, options in ways.items():
        began = time.perf_counter()
        records = model.extract(
            [text for text, _ in tested], schema_of(*VENUE_FIELDS), instructions=VENUE_TASK, **options
        )
        values = [
            (str(record[field] or "").lower(), str(truth[field] or "").lower(), text.lower())
            for record, (text, truth) in zip(records, tested, strict=True)
            for field in VENUE_FIELDS
        ]
        right, invented = sum(got == true for got, true, _ in values), sum(got not in text for got, _, text in values)
        print(f"| {name} | {right} | {invented} | {time.perf_counter() - began:.0f} |", flush=True)


def measure_split(model: reame.Model, clones: Path, count: int) -> None:
    """Each article is longer than the context. The question goes with every part, as an instruction."""
    rng, right = random.Random(0), {"Only the right paragraph": 0, "The whole article, with `--split`": 0}
    for article in shuffled(json.loads(read(clones, XQUAD))["data"], rng)[:count]:
        paragraph = rng.choice(article["paragraphs"])
        asked = rng.choice(paragraph["qas"])
        texts = [paragraph["context"], "\n\n".join(each["context"] for each in article["paragraphs"])]
        options: Json = {"instructions": f"{QUESTION_TASK} {asked['question']}", "max_tokens": 48, "split": True}
        schema = {
            "type": "object",
            "properties": {"answer": {"type": "string", "maxLength": 80}},
            "required": ["answer"],
        }
        for way, record in zip(right, model.extract(texts, schema, **options), strict=True):
            right[way] += any(each["text"].lower() in record["answer"].lower() for each in asked["answers"])
    print(f"| XQuAD | Answers that hold the right one, of {count} |\n|---|--:|")
    print("\n".join(f"| {way} | {found} |" for way, found in right.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("clones", type=Path)
    parser.add_argument("--rows", type=int, default=40, help="of E2E (default: 40)")
    parser.add_argument("--questions", type=int, default=24, help="of XQuAD, 48 at most (default: 24)")
    args = parser.parse_args()
    with reame.load(args.model, settings={"cache.max_size_mb": 0}, progress=False) as model:
        measure_venues(model, args.clones, args.rows)
    print()
    with reame.load(args.model, settings={"cache.max_size_mb": 0, "model.context_length": SHORT_CONTEXT}) as model:
        measure_split(model, args.clones, args.questions)


if __name__ == "__main__":
    main()
