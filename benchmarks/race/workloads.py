"""Make the race's jobs from clones of four public data sets.

python -m benchmarks.race.workloads CLONES OUT [--requests N] [--seed N]
"""

import argparse
import csv
import json
import random
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from reame.cli.arguments import positive

Json = dict[str, Any]
Jobs = dict[str, list[Json]]

# The GitHub repository of each data set, and the file that we read in it.
E2E = "tuetschek/e2e-dataset", "testset_w_refs.csv"
BANKING77 = "PolyAI-LDN/task-specific-datasets", "banking_data/test.csv"
XQUAD = "google-deepmind/xquad", "xquad.en.json"
GSM8K = "openai/grade-school-math", "grade_school_math/data/test.jsonl"

FIELDS = ("name", "eatType", "food", "priceRange", "customer rating", "area", "familyFriendly", "near")
VENUE_SCHEMA = {
    "type": "object",
    "properties": {field: {"type": ["string", "null"]} for field in FIELDS},
    "required": FIELDS,
    "additionalProperties": False,
}
# The worked examples are invented, so that no request is shown its own answer.
VENUES = (
    (
        "Copper Kettle, a cheap Thai restaurant by the river, welcomes children.",
        "name[Copper Kettle], eatType[restaurant], food[Thai], priceRange[cheap], area[riverside], familyFriendly[yes]",
    ),
    (
        "Close to the Corn Exchange is The Heron, a pub that guests rate 3 out of 5.",
        "name[The Heron], eatType[pub], customer rating[3 out of 5], near[Corn Exchange]",
    ),
)
INTENTS = (
    ("Can I pick a different PIN for this card?", "change_pin"),
    ("Please shut my account down for good.", "terminate_account"),
)
SPELLING = (("The harbuor froze ealry that wniter.", "The harbour froze early that winter."),)
DOCUMENTS = 6
LONGEST_REWRITE = 700  # Characters, so that the answer fits its 256 tokens.


def request(
    system: str, text: str, expect: list[str], max_tokens: int, examples: Sequence[tuple[str, str]] = (), **fields: Any
) -> Json:
    turns = [turn for question, answer in examples for turn in (("user", question), ("assistant", answer))]
    messages = [{"role": role, "content": content} for role, content in [("system", system), *turns, ("user", text)]]
    body = {"model": "model", "messages": messages, "temperature": 0, "max_tokens": max_tokens, **fields}
    return {"method": "POST", "url": "/v1/chat/completions", "body": body, "expect": expect}


def shuffled(items: Any, rng: random.Random) -> list[Any]:
    items = list(items)
    rng.shuffle(items)
    return items


def record_of(attributes: str) -> Json:
    return dict.fromkeys(FIELDS) | dict(re.findall(r"(\w[\w ]*)\[(.*?)\]", attributes))


def venue_jobs(text: str, rng: random.Random) -> Jobs:
    # No text and no set of attributes comes twice: a repeated request would only measure a cache of answers.
    by_attributes = {row["mr"]: row["ref"] for row in shuffled(csv.DictReader(text.splitlines(True)), rng)}
    venues = shuffled({description: attributes for attributes, description in by_attributes.items()}.items(), rng)
    system = f"Turn the text into one JSON object with the keys {', '.join(FIELDS)}. Use null for what it does not say."
    records = [(description, json.dumps(record_of(attributes))) for description, attributes in VENUES]
    listings = [(attributes, description) for description, attributes in VENUES]
    schema = {"type": "json_schema", "json_schema": {"name": "venue", "strict": True, "schema": VENUE_SCHEMA}}
    jobs: Jobs = {"extract": [], "extract-schema": [], "describe": []}
    for description, attributes in venues:
        name = [record_of(attributes)["name"]]
        jobs["extract"].append(request(system, description, name, 128, records))
        jobs["extract-schema"].append(request(system, description, name, 128, records, response_format=schema))
        jobs["describe"].append(request("Write a short listing for this venue.", attributes, name, 96, listings))
    return jobs


def intent_jobs(text: str, rng: random.Random) -> Jobs:
    intents = {row["text"].strip(): row["category"] for row in csv.DictReader(text.splitlines(True))}
    system = f"Reply with the one intent that fits a bank customer's message: {', '.join(sorted({*intents.values()}))}"
    messages = shuffled(intents.items(), rng)
    return {"classify": [request(system, message, [intent], 16, INTENTS) for message, intent in messages]}


def document_jobs(text: str, rng: random.Random) -> Jobs:
    articles = [article["paragraphs"] for article in shuffled(json.loads(text)["data"], rng)]
    questions = shuffled((each for article in articles[:DOCUMENTS] for each in _questions(article)), rng)
    paragraphs = shuffled((paragraph["context"] for article in articles for paragraph in article), rng)
    system, half = "Copy the text, and correct its spelling.", len(questions) // 2
    misspelt = [with_typos(paragraph, rng) for paragraph in paragraphs if len(paragraph) <= LONGEST_REWRITE]
    rewrites = [request(system, text, words[:1], 256, SPELLING) for text, words in misspelt if words]
    return {"docqa": questions[:half], "docqa-restart": questions[half:], "rewrite": rewrites}


def _questions(paragraphs: list[Json]) -> Iterator[Json]:
    document = "\n\n".join(paragraph["context"] for paragraph in paragraphs)
    answers = {each["question"]: each["answers"] for paragraph in paragraphs for each in paragraph["qas"]}
    for question, right in answers.items():
        text = f"{document}\n\nQuestion: {question}"
        yield request("Use the document. Reply in a few words.", text, [each["text"] for each in right], 24)


def with_typos(text: str, rng: random.Random) -> tuple[str, list[str]]:
    """Swaps two letters in up to four words, and lists those as they were. Each stands once in the text."""
    words = [word for word in re.findall(r"\b[a-z]{6,}\b", text) if text.lower().count(word) == 1]
    chosen = shuffled((word for word in words if word[2] != word[3]), rng)[:4]
    for word in chosen:
        text = text.replace(word, word[:2] + word[3] + word[2] + word[4:])
    return text, chosen


def word_problem_jobs(text: str, rng: random.Random) -> Jobs:
    problems = shuffled(map(json.loads, text.splitlines()), rng)
    system = "Work through the problem, and finish with the number that answers it."
    results = [problem["answer"].rpartition("####")[2].strip() for problem in problems]
    pairs = zip(problems, results, strict=True)
    return {"word-problems": [request(system, problem["question"], [result], 256) for problem, result in pairs]}


BUILDERS = {E2E: venue_jobs, BANKING77: intent_jobs, XQUAD: document_jobs, GSM8K: word_problem_jobs}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clones", type=Path, help="the folder that holds the clones")
    parser.add_argument("out", type=Path, help="the folder to write the jobs to")
    parser.add_argument("--requests", type=positive, default=60, help="the most in one job (default: 60)")
    parser.add_argument("--seed", type=int, default=0, help="another seed draws other inputs")
    args = parser.parse_args(argv)
    args.out.mkdir(parents=True, exist_ok=True)
    missing = False
    for (repository, file), build in BUILDERS.items():
        clone = args.clones / repository.partition("/")[2]
        if not (clone / file).is_file():
            print(f"{clone / file} is missing: git clone https://github.com/{repository} {clone}", file=sys.stderr)
            missing = True
            continue
        for job, requests in build((clone / file).read_text("utf-8"), random.Random(args.seed)).items():
            lines = [{"custom_id": f"{job}-{number}", **each} for number, each in enumerate(requests[: args.requests])]
            (path := args.out / f"{job}.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
            print(f"{path}: {len(lines)} requests")
    return int(missing)


if __name__ == "__main__":
    sys.exit(main())
