"""The imported MiniLM is the published one: the same tokens, and the same vectors as a forward pass in numpy."""

import json
from contextlib import closing

import numpy as np
import pytest
from scipy.special import erf
from tokenizers import Tokenizer

from reame.errors import ReameError
from reame.ffi.embedding_context import EmbeddingContext
from reame.ffi.model import Model
from reame.models import catalog
from reame.models.convert_bert import SOURCE_FILES, write_gguf
from reame.models.safetensors import WEIGHTS_FILE, read_index
from tests.models.conftest import published_files
from tests.models.logits import softmax

TEXTS = ["My card hasn't arrived.", "Perché l'été à Zürich coûte 3.50?", "unaffordability " * 20]


@pytest.fixture(scope="module")
def bert_checkpoint():
    return published_files(catalog.find("minilm").repository, SOURCE_FILES)


def numpy_vector(checkpoint, tokens):
    config = json.loads((checkpoint / "config.json").read_bytes())
    stored = read_index(checkpoint / WEIGHTS_FILE, ["embeddings.position_ids"])
    weights = {name: tensor.read_float32() for name, tensor in stored.items()}

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name, x):
        scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + config["layer_norm_eps"])
        return scaled * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    rows = {"word": tokens, "position": range(len(tokens)), "token_type": [0]}
    x = norm("embeddings", sum(weights[f"embeddings.{kind}_embeddings.weight"][each] for kind, each in rows.items()))
    for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        q, k, v = (
            np.stack(np.split(linear(f"{layer}.attention.self.{part}", x), config["num_attention_heads"], -1))
            for part in ("query", "key", "value")
        )
        attended = np.concatenate(softmax(q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1])) @ v, -1)
        x = norm(f"{layer}.attention.output", x + linear(f"{layer}.attention.output.dense", attended))
        wide = linear(f"{layer}.intermediate.dense", x)
        x = norm(f"{layer}.output", x + linear(f"{layer}.output.dense", wide * (1 + erf(wide / np.sqrt(2))) / 2))
    return x.mean(0)


def cosines(path, checkpoint):
    settings = json.loads((checkpoint / "tokenizer.json").read_bytes())
    tokenizer = Tokenizer.from_str(json.dumps({**settings, "padding": None})).compile()
    with closing(Model(path, use_kernels=False)) as model, closing(EmbeddingContext(model)) as context:
        before, after = model.vocab.added_specials()
        texts = [[*before, *model.vocab.tokenize(text), *after] for text in TEXTS]
        vectors = context.run(texts)
    assert texts == [tokenizer.encode(text).ids for text in TEXTS]
    expected = np.array([numpy_vector(checkpoint, tokens) for tokens in texts])
    return (vectors * expected).sum(1) / np.linalg.norm(vectors, axis=1) / np.linalg.norm(expected, axis=1)


def test_tokens_and_vectors_are_the_checkpoints(minilm_path, bert_checkpoint):
    assert cosines(minilm_path, bert_checkpoint).min() > 0.999


def test_another_kind_of_encoder_is_refused(bert_checkpoint, tmp_path):
    config = json.loads((bert_checkpoint / "config.json").read_bytes())
    (tmp_path / "config.json").write_text(json.dumps({**config, "position_embedding_type": "relative_key"}))
    with pytest.raises(ReameError, match="absolute positions"):
        write_gguf(tmp_path, tmp_path / "out.gguf", name="other")
