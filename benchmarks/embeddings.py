"""Reame's `minilm` against the published ONNX model on ONNX Runtime: agreement, and texts a second in turns.

    pip install onnxruntime tokenizers
    python -m benchmarks.embeddings tickets.csv

The file is a CSV file with a `text` column. Both sides start from text and end with unit vectors.
"""

import argparse
import csv
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from reame import host
from reame.config import Config
from reame.engine.runtime import running
from reame.models import catalog
from reame.service.embeddings import Embedder

ONNX_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
BATCH_SIZES = (8, 16, 32, 64)


class OnnxEmbedder:
    def __init__(self, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(hf_hub_download(ONNX_REPOSITORY, "onnx/model.onnx"), options)
        tokenizer = Tokenizer.from_file(hf_hub_download(catalog.find("minilm").repository, "tokenizer.json"))
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()

    def embed(self, texts: list[str], batch_size: int) -> np.ndarray:
        """Texts of like length share a batch, as in sentence-transformers, so that little is padding."""
        tokens = [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]
        order = sorted(range(len(texts)), key=lambda row: len(tokens[row]))
        sums = []
        for start in range(0, len(order), batch_size):
            batch = [tokens[row] for row in order[start : start + batch_size]]
            ids, mask = np.zeros((2, len(batch), len(batch[-1])), np.int64)
            for row, text in enumerate(batch):
                ids[row, : len(text)], mask[row, : len(text)] = text, 1
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            sums.append(np.einsum("btd,bt->bd", self._session.run(None, inputs)[0], mask.astype(np.float32)))
        vectors = np.concatenate(sums)[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def rate(embed: Callable[[list[str]], np.ndarray], texts: list[str]) -> float:
    time.sleep(0.2)  # The other side's threads spin for a while after their last work.
    start = time.perf_counter()
    embed(texts)
    return len(texts) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--texts", type=int, default=1000, help="how many distinct texts to take")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=host.thread_count())
    args = parser.parse_args()
    with args.file.open(encoding="utf-8-sig", newline="") as file:
        texts = list(dict.fromkeys(row["text"] for row in csv.DictReader(file)))[: args.texts]

    config = Config()
    config.model.path, config.model.threads, config.cache.max_size_mb = "smollm2-135m", args.threads, 0
    onnx = OnnxEmbedder(args.threads)
    with running(config) as runtime, closing(Embedder(runtime, config)) as reame:
        cosines = (reame.embed(texts) * onnx.embed(texts, BATCH_SIZES[0])).sum(axis=1)
        length = statistics.mean(len(reame.tokenize(text)) for text in texts)
        best = max(BATCH_SIZES, key=lambda size: rate(partial(onnx.embed, batch_size=size), texts[:400]))
        sides = {
            "Reame, Q8_0": reame.embed,
            f"ONNX Runtime, float32, batches of {best}": partial(onnx.embed, batch_size=best),
        }
        rounds = np.array([[rate(embed, texts) for embed in sides.values()] for _ in range(args.rounds)])

    print(f"{len(texts)} texts of {length:.1f} tokens on average, {args.threads} threads, {host.cpu_name()}")
    print(f"Cosine with the ONNX model: mean {cosines.mean():.5f}, lowest {cosines.min():.5f}\n")
    print("| Runtime | Texts a second (median) | Range |\n|---|---|---|")
    for name, rates in zip(sides, rounds.T, strict=True):
        print(f"| {name} | {np.median(rates):.0f} | {rates.min():.0f} to {rates.max():.0f} |")
    print(f"\nReame is {np.median(rounds[:, 0] / rounds[:, 1]):.2f} times as fast (the median of the rounds' ratios).")


if __name__ == "__main__":
    main()
