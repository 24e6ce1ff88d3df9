from contextlib import closing

import numpy as np
import pytest

from reame.ffi.model import Model
from tests.models.logits import library_logits
from tests.tiny_models import FAMILIES, SLIDING_WINDOW, TRAINED_CONTEXT, VOCABULARY_SIZE, write_tiny_model

TOKENS = np.random.default_rng(0).integers(0, 256, 300).tolist()


@pytest.fixture(scope="module", params=FAMILIES)
def tiny(request, llama, tmp_path_factory):
    path = write_tiny_model(request.param, tmp_path_factory.mktemp("tiny") / "model.gguf")
    with closing(Model(path)) as model:
        yield model


def test_it_is_small_and_has_its_family_s_kind_of_memory(tiny):
    assert tiny.path.stat().st_size < 5_000_000
    assert tiny.trained_context == TRAINED_CONTEXT
    assert tiny.recurrent == (tiny.architecture == "qwen35")
    assert tiny.window == (SLIDING_WINDOW if tiny.architecture == "gemma3" else 0)


def test_the_vocabulary_spells_any_text(tiny):
    text = "<|im_start|>user\nIs the café open? 你好\x00<|im_end|>"
    tokens = tiny.vocab.tokenize(text, parse_special=True)
    assert b"".join(map(tiny.vocab.piece, tokens)).decode() == text
    assert tiny.vocab.is_control(tokens[0]) and tiny.vocab.is_end(tokens[-1])
    assert tiny.vocab.tokenize("xyz") == list(b"xyz")
    assert "<|im_start|>assistant" in tiny.chat_template()


def test_logits_depend_on_far_context_and_on_order(tiny):
    logits = library_logits(tiny, TOKENS)
    assert logits.shape == (len(TOKENS), VOCABULARY_SIZE)
    assert np.isfinite(logits).all()
    assert len(set(logits.argmax(axis=1))) > 50
    other_start = [(token + 1) % 256 for token in TOKENS[:32]] + TOKENS[32:]
    reordered = TOKENS[32:64] + TOKENS[:32] + TOKENS[64:]
    for changed in (other_start, reordered):
        assert np.abs(library_logits(tiny, changed) - logits)[-32:].mean() > 0.1


def test_the_seed_decides_the_file(tmp_path):
    first, again, other = (write_tiny_model("qwen2", tmp_path / "m.gguf", seed).read_bytes() for seed in (0, 0, 1))
    assert first == again != other
