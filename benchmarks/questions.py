"""How well `docs` and `passages` answer questions, and what a large folder costs.

    python -m benchmarks.questions {folder,left-out,passages,scale,contracts} MODEL FILE.csv [--rows N]
    python -m benchmarks.questions manual MODEL benchmarks/wget_questions.csv --docs FOLDER

The file has the columns `text`, `question` and `true_answer`. A text's paragraphs are parted by blank lines.

folder    Each paragraph is a file, and each question is asked of the folder.
left-out  The same, without the files that hold the question's answer.
passages  Each question is asked of its own text, with two passages.
scale     Passages are found in 10,000 files of a page each, made of the texts' sentences. No answer is written.
contracts The file has `text` and `true_jurisdiction` instead. Two passages are timed against the whole text.
manual    The file has no `text`, and is asked of FOLDER. `|` parts the ways to spell a true answer. A question that
          FOLDER does not answer has none. wget_questions.csv is model-labelled, and is about wget 1.21.3's man page.
"""

import argparse
import csv
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from reame.cache import indexes
from reame.config import Config
from reame.documents.index import FolderIndex, Storage
from reame.jobs.answers import Answer
from reame.jobs.fit import fit
from reame.jobs.questions import DEFAULT_PASSAGES
from reame.jobs.service import JobService, open_service
from reame.jobs.spec import JobSpec
from reame.service.events import Caller

Row = dict[str, str]
FILES, PAGE_CHARACTERS = 10_000, 3000


def schema_of(name: str, description: str) -> dict[str, object]:
    field = {"type": ["string", "null"], "description": description}
    return {"type": "object", "properties": {name: field}, "required": [name], "additionalProperties": False}


def paragraphs(rows: list[Row]) -> dict[str, str]:
    distinct = dict.fromkeys(paragraph for row in rows for paragraph in row.get("text", "").split("\n\n"))
    return {f"{number:03}.txt": paragraph for number, paragraph in enumerate(distinct)}


def holds(text: object, row: Row) -> bool:
    return row["true_answer"].casefold() in str(text).casefold()


def folder(
    service: JobService, spec: JobSpec, rows: list[Row], files: dict[str, str], root: Path, leave_out: bool
) -> None:
    for name, text in files.items():
        (root / name).write_text(text, "utf-8")
    job, cited, marked = fit(service, spec.but(docs=str(root)), Caller()), 0, []
    for row in rows:
        absent = [name for name, text in files.items() if leave_out and holds(text, row) and text in row["text"]]
        for name in absent:
            (root / name).unlink()
        answer = job.one(["", row["question"], ""], Caller())
        cited += any(holds(files[source["path"]], row) for source in answer.sources)
        marked.append((answer, holds(answer.text, row)))
        for name in absent:
            (root / name).write_text(files[name], "utf-8")
    print(f"{len(files)} files. A cited file holds the true answer: {cited}.")
    summarise("Questions", marked)


def manual(service: JobService, spec: JobSpec, rows: list[Row]) -> None:
    job, answerable, unanswerable = fit(service, spec, Caller()), [], []
    for row in rows:
        answer = job.one(["", row["question"], ""], Caller())
        if row["true_answer"]:
            spellings = "|".join(map(re.escape, row["true_answer"].split("|")))
            is_right = re.search(rf"(?<![\w-])({spellings})(?!\w)", answer.text, re.IGNORECASE)
            answerable.append((answer, bool(is_right)))
        else:
            unanswerable.append((answer, False))
    summarise("Answerable", answerable)
    summarise("Unanswerable", unanswerable)
    summarise("Both", answerable + unanswerable)


def summarise(name: str, marked: list[tuple[Answer, bool]]) -> None:
    """`marked` has each answer, and whether it holds the true one."""
    given = sorted(((answer.confidence, right) for answer, right in marked if answer.sources), reverse=True)
    print(f"{name}: {len(marked)}. The documents do not tell: {len(marked) - len(given)}.")
    groups = {
        "answers": given,
        "in the surer half": given[: len(given) // 2],
        "given 0.9 or more": [each for each in given if each[0] >= 0.9],
    }
    for words, group in groups.items():
        print(f"  Of {len(group)} {words}, {sum(right for _, right in group)} are right.")
    print(f"  The model was asked for {sum(answer.tokens.prompt > 0 for answer, _ in marked)}.")


def own_text(service: JobService, rows: list[Row]) -> None:
    schema = schema_of("answer", "The answer to the question, in a few words of the text")
    job = fit(service, JobSpec(prompt="{text}\n\nQuestion: {question}", schema=schema, passages=2), Caller())
    right = sum(holds(job.one(job.prompt.filled(row, "", ""), Caller()).value["answer"], row) for row in rows)
    print(f"{right} of {len(rows)} answers hold the true one.")


def contracts(service: JobService, rows: list[Row]) -> None:
    """The passages go first, so it is they that pay for the embedder's loading and the shared start of the prompt."""
    schema = schema_of("jurisdiction", "The US state whose laws govern the agreement")
    for options in {"passages": 2}, {"split": True}:
        began, job = time.process_time(), fit(service, JobSpec(schema=schema, **options), Caller())
        answers = [job.one(["", row["text"], ""], Caller()) for row in rows]
        right = sum(row["true_jurisdiction"] in answer.text for row, answer in zip(rows, answers, strict=True))
        tokens, seconds = sum(answer.tokens.prompt for answer in answers), time.process_time() - began
        print(f"{options}: {right} of {len(rows)} right, {tokens} prompt tokens, {seconds:.1f} CPU seconds", flush=True)


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def scale(service: JobService, rows: list[Row], files: dict[str, str], root: Path) -> None:
    rng, sentences = random.Random(0), [sentence for text in files.values() for sentence in text.split(". ")]
    each = round(PAGE_CHARACTERS / statistics.mean(map(len, sentences)))
    for number in range(FILES):
        (root / f"{number}.txt").write_text(". ".join(rng.sample(sentences, each)), "utf-8")
    storage = Storage(service.engine.stores.folder, "", service.embedder.identity)
    print(f"Indexing: {cpu_seconds(FolderIndex(root, service.embedder.embed, storage).refresh):.1f} s")
    index = FolderIndex(root, service.embedder.embed, storage)
    print(f"The index: {indexes.usage(storage.cache)[1] >> 20} MB")
    print(f"A look at the folder, after a restart: {cpu_seconds(index.refresh):.2f} s")
    (root / "0.txt").write_text("A changed page.")
    print(f"The same with one changed file: {cpu_seconds(index.refresh):.2f} s")
    for name in "Finding passages", "Finding them again":
        times = [cpu_seconds(index.find, row["question"], DEFAULT_PASSAGES) for row in rows]
        print(f"{name}: {statistics.median(times):.2f} s at the median, and {max(times):.2f} s at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["folder", "left-out", "passages", "scale", "contracts", "manual"])
    parser.add_argument("model")
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, help="how many questions to ask (default: all)")
    parser.add_argument("--docs", help="the folder, for `manual`")
    parser.add_argument("--answer-with", choices=["model", "reader"], help="for `folder`, `left-out` and `manual`")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    csv.field_size_limit(1 << 30)
    with args.file.open(encoding="utf-8-sig", newline="") as file:
        every = list(csv.DictReader(file))
    rows, files, config = every[: args.rows], paragraphs(every), Config()
    spec = JobSpec(docs=args.docs, answer_with=args.answer_with)
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as root:
        config.model.path, config.model.threads, config.cache.directory = args.model, args.threads, cache
        with open_service(config) as service:
            measure = {
                "folder": lambda: folder(service, spec, rows, files, Path(root), leave_out=False),
                "manual": lambda: manual(service, spec, rows),
                "left-out": lambda: folder(service, spec, rows, files, Path(root), leave_out=True),
                "passages": lambda: own_text(service, rows),
                "contracts": lambda: contracts(service, rows),
                "scale": lambda: scale(service, rows, files, Path(root)),
            }
            print(f"In all: {cpu_seconds(measure[args.measure]):.0f} CPU seconds")


if __name__ == "__main__":
    main()
