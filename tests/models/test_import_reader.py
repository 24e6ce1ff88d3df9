"""The imported reader is the published one.

reader_logits.jsonl holds the tokens and logits that transformers gives for deepset/tinyroberta-squad2 in float32.
"""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from reame.errors import ReameError
from reame.ffi.embedding_context import EmbeddingContext, SpanContext
from reame.ffi.model import Model

REFERENCE = list(map(json.loads, Path(__file__).with_name("reader_logits.jsonl").read_text("utf-8").splitlines()))


@pytest.mark.parametrize("use_kernels", [True, False])
def test_tokens_and_logits_are_the_checkpoints(reader_path, use_kernels):
    with closing(Model(reader_path, use_kernels=use_kernels)) as model, closing(SpanContext(model)) as context:
        tokenize, (before, after) = model.vocab.tokenize, model.vocab.added_specials()
        texts = [before + tokenize(each["question"]) + 2 * after + tokenize(each["text"]) + after for each in REFERENCE]
        rows = context.run(texts)
    assert texts == [each["tokens"] for each in REFERENCE]
    for row, each in zip(rows, REFERENCE, strict=True):
        logits, expected = row.reshape(-1, 2)[: len(each["tokens"])], np.transpose([each["start"], each["end"]])
        assert np.abs(logits - expected).max() < 0.4
        assert np.array_equal(logits.argmax(axis=0), expected.argmax(axis=0))


def test_a_reader_and_an_embedder_are_not_taken_for_each_other(reader_path, minilm_path):
    with closing(Model(reader_path, vocab_only=True)) as model, pytest.raises(ReameError, match="is a reader"):
        EmbeddingContext(model)
    with closing(Model(minilm_path, vocab_only=True)) as model, pytest.raises(ReameError, match="not a reader"):
        SpanContext(model)
