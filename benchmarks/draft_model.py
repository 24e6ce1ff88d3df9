"""CPU seconds at one thread with and without a draft model, on a file of requests.

python -m benchmarks.draft_model smollm2-1.7b smollm2-135m REQUESTS.jsonl [--limit 8] [--max-tokens 80]
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

from reame.bench import replay
from reame.bench.features import Variant
from reame.config import Config
from reame.engine import loading
from reame.jobs.service import open_service


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("draft_model")
    parser.add_argument("requests", type=Path)
    parser.add_argument("--limit", type=int, default=8)
    parser.add_argument("--max-tokens", type=int, default=80)
    args = parser.parse_args()
    with ExitStack() as stack:
        # The controller prices its steps in CPU time too, so that it chooses as it would on an idle host.
        for name in ("Engine", "DraftModel"):
            stack.enter_context(patch.object(loading, name, partial(getattr(loading, name), clock=time.thread_time)))
        services = {}
        for mode in ("lookup", "model"):
            config = Config()
            config.model.path, config.model.threads = args.model, 1
            config.speculative.mode, config.speculative.draft_model_path = mode, args.draft_model
            config.cache.directory = stack.enter_context(tempfile.TemporaryDirectory())
            services[mode] = stack.enter_context(open_service(config))
        seconds: dict[str, list[float]] = {mode: [] for mode in services}
        for request in replay.load(args.requests, "utf-8", args.limit):
            request.body["max_tokens"] = args.max_tokens
            for mode, service in services.items():  # In turns, since the host's speed drifts.
                began = time.process_time()
                replay.replay(service, [request], Variant())
                seconds[mode].append(time.process_time() - began)
    for mode, service in services.items():
        each = " ".join(f"{one:.1f}" for one in seconds[mode])
        print(f"{mode}: {sum(seconds[mode]):.1f} s ({each})\n  {service.engine.snapshot().stats}")


if __name__ == "__main__":
    main()
