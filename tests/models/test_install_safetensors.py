"""The whole path from a hub's safetensors to a quantised file, on a checkpoint of one small layer."""

import json
from contextlib import closing

import gguf
import numpy as np
import pytest

from reame.errors import ReameError
from reame.ffi.model import Model
from reame.models import catalog, install
from reame.models.convert import SOURCE_FILES, write_gguf
from reame.models.safetensors import read_index
from reame.models.store import resolve
from tests.models.logits import library_logits, numpy_logits

WIDTH = 256
TOKENS = ["<|im_start|>", "<|im_end|>", "a", "b", "ab", "Ċ"]
CONFIG = {
    "model_type": "llama",
    "vocab_size": len(TOKENS),
    "max_position_embeddings": 512,
    "num_hidden_layers": 1,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "rms_norm_eps": 1e-5,
    "rope_theta": 130000,
}
TOKENIZER = {
    "normalizer": None,
    "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
    "added_tokens": [{"id": index, "content": TOKENS[index], "special": True} for index in range(2)],
    "model": {"vocab": {token: index for index, token in enumerate(TOKENS)}, "merges": ["a b"]},
}
SETTINGS = {"chat_template": "{{ messages }}", **{f"{role}_token": TOKENS[1] for role in ("bos", "eos", "unk", "pad")}}


def safetensors_bytes(tensors, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors.items():
        stored = (values.astype("<f4").view("<u2")[..., 1::2] if dtype == "BF16" else values.astype("<f2")).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data) + len(stored)]}
        data += stored
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data


@pytest.fixture
def small_checkpoint(tmp_path):
    rng = np.random.default_rng(0)
    matrices = [f"self_attn.{name}" for name in "qkvo"] + [f"mlp.{name}" for name in ("gate", "up", "down")]
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    tensors = {
        "model.embed_tokens.weight": rng.normal(0, 0.1, (len(TOKENS), WIDTH)),
        **{f"model.layers.0.{name}_proj.weight": rng.normal(0, 0.06, (WIDTH, WIDTH)) for name in matrices},
        **{f"model.{name}.weight": rng.uniform(0.5, 1.5, WIDTH) for name in norms},
    }
    folder = tmp_path / "checkpoint"
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(safetensors_bytes(tensors, "BF16"))
    for name, content in (("config", CONFIG), ("tokenizer", TOKENIZER), ("tokenizer_config", SETTINGS)):
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def publish(hub, name, folder):
    for file in SOURCE_FILES:
        hub.publish(catalog.find(name).repository, file, (folder / file).read_bytes())


@pytest.mark.parametrize(("name", "kind", "tolerance"), [("smollm2-360m", "Q8_0", 0.1), ("smollm2-1.7b", "Q4_K", 0.8)])
def test_an_import_leaves_one_quantised_file(llama, hub, home, small_checkpoint, capfd, name, kind, tolerance):
    publish(hub, name, small_checkpoint)
    path = resolve(name)
    assert list((home / "models").iterdir()) == [path]
    output, errors = capfd.readouterr()
    assert output == ""
    assert [line.split()[1] for line in errors.splitlines()] == ["downloading", "converting", "quantising", "saved"]
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}
    assert types["blk.0.attn_q.weight"] == kind
    tokens = [0, 2, 3, 4, 5, 2, 2, 1]
    with closing(Model(path, use_kernels=False)) as model:  # This tests the import, not our kernels' rounding.
        assert np.abs(library_logits(model, tokens) - numpy_logits(small_checkpoint, tokens)).max() < tolerance


def test_an_interrupted_quantisation_does_not_download_again(llama, hub, home, small_checkpoint, monkeypatch):
    def interrupted(source, target, kind, threads):
        target.write_bytes(b"GGUF, half of it")
        raise KeyboardInterrupt

    publish(hub, "smollm2-135m", small_checkpoint)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(install, "quantize", interrupted)
        resolve("smollm2-135m")
    assert list((home / "models").glob("*.gguf")) == []
    hub.transfers.clear()
    with closing(Model(resolve("smollm2-135m"))) as model:
        assert model.vocab.tokenize("aba") == [4, 2]
    assert hub.transfers == []


def test_small_files_are_verified_too(hub, home, small_checkpoint):
    publish(hub, "smollm2-135m", small_checkpoint)
    hub.corrupts = True
    with pytest.raises(ReameError, match=r"config\.json arrived damaged"):
        resolve("smollm2-135m")


@pytest.mark.parametrize("dtype", ["BF16", "F16"])
def test_tensors_read_back_exactly(tmp_path, dtype):
    tensors = {"first": np.array([1.0, -2.5, 0.0]), "second": np.array([[0.15625, 384.0], [-1.0, 2.0**-10]])}
    (tmp_path / "file").write_bytes(safetensors_bytes(tensors, dtype))
    read = {name: tensor.read_float32().tolist() for name, tensor in read_index(tmp_path / "file").items()}
    assert read == {name: values.tolist() for name, values in tensors.items()}


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", b"<html>Sign in</html>", "not a safetensors file"),
        ("model.safetensors", safetensors_bytes({"cut": np.ones(4)}, "F16")[:-1], "ends inside cut"),
        ("model.safetensors", safetensors_bytes({"packed": np.ones(4)}, "I16"), "unsupported type I16"),
        ("model.safetensors", safetensors_bytes({"vision.weight": np.ones(4)}, "F16"), "has no place"),
        ("config.json", json.dumps({**CONFIG, "model_type": "gpt2"}).encode(), "Llama architecture"),
        ("config.json", json.dumps({**CONFIG, "rope_scaling": {"factor": 8}}).encode(), "RoPE scaling"),
        ("tokenizer.json", json.dumps({**TOKENIZER, "pre_tokenizer": None}).encode(), "kind of tokenizer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_imported_faithfully_is_refused(small_checkpoint, tmp_path, file, content, message):
    (small_checkpoint / file).write_bytes(content)
    with pytest.raises(ReameError, match=message):
        write_gguf(small_checkpoint, tmp_path / "out.gguf", name="small")
