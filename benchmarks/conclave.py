"""What best_of buys and what it costs.

accuracy MODEL REQUESTS.jsonl   each line also has `expect`, the right answers
shared MODEL                    best-of 5 on a 1,000-token prompt, against five uncached runs
"""

import argparse
import json
import random
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

from reame import config
from reame.engine.conclave import Conclave
from reame.jobs.service import open_service
from reame.protocols import chat_completions
from reame.service.events import Caller
from reame.service.service import Service

# name: (best_of, whether every candidate starts at once)
VARIANTS = {"1": (1, False), "3": (3, False), "5": (5, False), "5-at-once": (5, True)}


def start(stack: ExitStack, model: str) -> Service:
    cache = stack.enter_context(tempfile.TemporaryDirectory())
    settings = [f"model.path={model}", f"cache.directory={cache}", "model.context_length=3072"]
    return stack.enter_context(open_service(config.load(None, settings)))


def ask(service: Service, body: dict[str, Any]) -> tuple[dict[str, Any], float]:
    began = time.perf_counter()
    return chat_completions.create(service, body, Caller()).finish(), time.perf_counter() - began


def is_right(text: str, expected: list[str]) -> bool:
    """The whole text, or its last number. The vote's own comparison would hide the vote's faults."""
    numbers = re.findall(r"-?\d+(?:\.\d+)?", text.replace(",", ""))
    given = {text.strip(), *(re.sub(r"\.0+$", "", number) for number in numbers[-1:])}
    return any(given & {answer, answer.replace(",", "")} for answer in expected)


def accuracy(model: str, cases: Iterable[dict[str, Any]], variants: list[str]) -> None:
    """Each variant has its own engine and cache, and they take turns, so that a drifting host slows all alike."""
    seconds = dict.fromkeys(variants, 0.0)
    asked: Counter[tuple[str, int]] = Counter()
    right: Counter[tuple[str, int]] = Counter()
    with ExitStack() as stack:
        services = {name: start(stack, model) for name in variants}
        for seed, case in enumerate(cases):
            for name, service in services.items():
                best_of, at_once = VARIANTS[name]
                with mock.patch.object(Conclave, "wanted", return_value=best_of) if at_once else nullcontext():
                    reply, took = ask(service, {**case["body"], "best_of": best_of, "seed": 10 * seed})
                key = name, reply["reame"].get("consensus", 1)
                seconds[name] += took
                asked[key] += 1
                right[key] += is_right(reply["choices"][0]["message"]["content"], case["expect"])
    for name in variants:
        keys = sorted(key for key in asked if key[0] == name)
        total = f"{sum(right[key] for key in keys)}/{sum(asked[key] for key in keys)}"
        by_consensus = "  ".join(f"k={key[1]}: {right[key]}/{asked[key]}" for key in keys)
        print(f"best of {name:10} right {total:7} {seconds[name]:7.1f} s   {by_consensus}")


def shared(model: str) -> None:
    rng = random.Random(0)
    with ExitStack() as stack:
        service = start(stack, model)
        text = "Describe this stock list in a sentence."
        while len(service.prompter.raw(text)) < 965:
            text = (
                f"Bin {rng.randrange(99)} holds {rng.randrange(99)} {rng.choice(['nuts', 'bolts', 'nails'])}.\n{text}"
            )
        body = {"messages": [{"role": "user", "content": text}], "max_tokens": 64, "cache_prompt": False}
        reply, together = ask(service, {**body, "temperature": 0, "seed": 0, "best_of": 5})
        computed = service.engine.snapshot().stats.prompt_tokens_computed
        print(f"{reply['usage']['prompt_tokens']} prompt tokens, {computed} computed")
        apart = sum(ask(service, {**body, "temperature": 0.7 * bool(seed), "seed": seed})[1] for seed in range(5))
    print(f"best of 5: {together:.1f} s, five runs: {apart:.1f} s, ratio {together / apart:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "shared"])
    parser.add_argument("model")
    parser.add_argument("requests", nargs="?", type=Path)
    parser.add_argument("--limit", type=int)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    args = parser.parse_args()
    if args.what == "shared":
        shared(args.model)
    elif args.requests:
        accuracy(args.model, map(json.loads, args.requests.read_text().splitlines()[: args.limit]), args.variants)
    else:
        parser.error("accuracy needs a file of requests")


if __name__ == "__main__":
    main()
