"""The model, stopped at a middle layer."""

from contextlib import ExitStack, closing

import gguf
import numpy as np
import pytest

from reame.errors import BackendError
from reame.ffi.layer_context import LayerContext
from reame.ffi.model import Model
from tests.tiny_models import FAMILIES, write_tiny_model

TEXTS = ["a dull, overlong film", " I loved it", "Where is my card? It has not come."]


def vectors_of(model, together=True):
    texts = [model.vocab.tokenize(text) for text in TEXTS]
    with closing(LayerContext(model)) as context:
        if together and context.max_texts > 1:
            return context.run(texts)
        return np.concatenate([context.run([tokens]) for tokens in texts])


def differences(ours, theirs):
    """As a share of how far the texts are from each other."""
    return np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs - theirs[[1, 2, 0]], axis=1)


def test_our_kernels_and_the_stock_ones_give_the_same_layer(model, model_path):
    with closing(Model(model_path, use_kernels=False)) as stock:
        assert differences(vectors_of(model), vectors_of(stock, together=False)).max() < 0.15


@pytest.mark.parametrize("family", FAMILIES)
def test_a_text_has_one_vector_and_only_the_first_layers_make_it(llama, tmp_path, family):
    def with_zeros_in(layer):
        path = write_tiny_model(family, tmp_path / f"{layer}.gguf")
        for tensor in gguf.GGUFReader(path, "r+").tensors:
            if tensor.name.startswith(f"blk.{layer}.ffn_down"):
                tensor.data[:] = 0
        return stack.enter_context(closing(Model(path)))

    with ExitStack() as stack:
        whole = vectors_of(with_zeros_in("none"))
        assert differences(vectors_of(with_zeros_in(3), together=False), whole).max() < 0.1
        assert differences(vectors_of(with_zeros_in(2)), whole).min() > 0.1


def test_the_later_layers_are_not_computed(model):
    """They would have left their keys and values in the cache, which starts as zeros."""
    with closing(LayerContext(model)) as context:
        state = context._context.save(context.max_texts, 0, 1)
    assert np.count_nonzero(np.frombuffer(state, np.uint8)) / len(state) == pytest.approx(16 / 30, abs=0.02)


def test_a_model_without_such_a_layer_is_refused(model, monkeypatch):
    monkeypatch.setattr(model, "layers", 1000)
    with pytest.raises(BackendError, match="cannot be stopped"):
        LayerContext(model)
