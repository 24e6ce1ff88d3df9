"""The imported SmolLM2-135M is the published one: the same tokens, and the same logits."""

import json
import random
from contextlib import closing

import numpy as np
import pytest
from tokenizers import Tokenizer

from reame.ffi.model import Model
from reame.models.convert import write_gguf
from tests.models.logits import library_logits, numpy_logits, softmax

TEXTS = [
    "Hello, world! It's what they've said: we'll see, I'M SURE.",
    "  leading, double  and trailing spaces   ",
    "tabs\tand\r\nline ends\n\n\n  indented\n",
    "3.14159, 1,000,000 and 2026-01-31T12:00:00Z; a  7 and ½ or ٣٤",
    "def area(r):\n    return math.pi * r**2  # m²\n",
    '{"name": "Zoë", "tags": ["a_b", null], "url": "https://example.org/?q=1&r=%20"}',
    "Perché l'été à Zürich? Привет, мир. Γειά σου. مرحبا بالعالم",
    "你好，世界。こんにちは 한국어 नमस्ते ภาษาไทย",
    "👩‍👩‍👧 🇮🇹 e\u0301 \u00a0\u2009\ufeff",
    "control bytes \x00\x01\x04\x1b[0m\x7f",
    "<|im_start|>user\nHi <|im_end|>\n<|endoftext|><|im_sta <file_sep>",
    "a" * 300 + "=" * 100,
    "",
]
PROMPT = (
    "<|im_start|>user\nThe ferry leaves Genoa at 21:30 and reaches Olbia at 8:00. A cabin costs 74 euros, and a seat "
    "costs 39. Which is cheaper, and when do I arrive?<|im_end|>\n<|im_start|>assistant\nA seat, at 39 euros."
)


@pytest.fixture(scope="module")
def tokenizer(checkpoint):
    return Tokenizer.from_file(str(checkpoint / "tokenizer.json")).compile()


@pytest.fixture(scope="module")
def exact_model(checkpoint, tmp_path_factory):
    path = tmp_path_factory.mktemp("import") / "float32.gguf"
    write_gguf(checkpoint, path, name="smollm2-135m", float32=True)
    with closing(Model(path)) as model:
        yield model
    path.unlink()


@pytest.fixture(scope="module")
def tokens(tokenizer):
    return tokenizer.encode(PROMPT).ids


@pytest.fixture(scope="module")
def expected_logits(checkpoint, tokens):
    return numpy_logits(checkpoint, tokens)


def test_token_ids_equal_the_tokenizers_package(exact_model, tokenizer):
    rng = random.Random(0)
    corpus = "".join(TEXTS[:-2])
    slices = [corpus[start : start + length] for start in range(len(corpus)) for length in (1, 2, 7)]
    mixtures = ["".join(rng.choices(slices, k=12)) for _ in range(500)]
    for text in TEXTS + mixtures:
        assert exact_model.vocab.tokenize(text, parse_special=True) == tokenizer.encode(text).ids, repr(text)


def test_the_chat_template_and_special_tokens_carry_over(exact_model, checkpoint):
    vocab = exact_model.vocab
    assert (
        exact_model.chat_template() == json.loads((checkpoint / "tokenizer_config.json").read_text())["chat_template"]
    )
    assert vocab.piece(vocab.eos) == b"<|im_end|>"
    assert vocab.is_control(vocab.bos) and not vocab.wants_bos
    assert exact_model.trained_context == 8192


def test_unquantised_logits_match_numpy(exact_model, tokens, expected_logits):
    # What is left is the rounding of attention to float16.
    assert np.abs(library_logits(exact_model, tokens) - expected_logits).max() < 0.1


def test_the_quantised_model_stays_close_to_numpy(model, tokens, expected_logits):
    expected, actual = softmax(expected_logits), softmax(library_logits(model, tokens))
    divergence = np.sum(expected * np.log(expected / actual), axis=-1)
    assert divergence.mean() < 0.02
