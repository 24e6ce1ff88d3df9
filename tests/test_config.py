import random
import re
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

from reame import config
from reame.errors import ReameError

PROJECT = Path(__file__).parent.parent
SHIPPED = PROJECT / "conf/reame.yaml"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.delenv("REAME_API_KEY", raising=False)

    def from_text(text, *overrides):
        (tmp_path / "reame.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return config.load(tmp_path / "reame.yaml", overrides)

    return from_text


def test_the_shipped_config_shows_every_key_with_its_default(load):
    uncommented = re.sub(r"(?m)^  # (\w+:(?: |$))", r"  \1", SHIPPED.read_text())
    defaults = config.Config(config.ModelConfig(path="smollm2-360m"))
    assert config.load(SHIPPED) == load(uncommented) == defaults
    assert [key for key in config.KEYS if f"  {key.partition('.')[2]}:" not in uncommented] == []


def test_every_key_is_documented():
    manual = (PROJECT / "docs/configuration.md").read_text()
    assert [key for key in config.KEYS if f"`{key}`" not in manual] == []


def test_paths_are_relative_to_the_file_and_overrides_to_the_working_folder(load, tmp_path):
    loaded = load("model:\n  path: m.gguf\ncache:\n  directory: kept\n  warm: [a.txt]\n", "model.chat_template=t.jinja")
    assert (loaded.model.path, loaded.cache.directory) == (str(tmp_path / "m.gguf"), str(tmp_path / "kept"))
    assert loaded.cache.warm == [str(tmp_path / "a.txt")]
    assert loaded.model.chat_template == str(Path.cwd() / "t.jinja")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  context_lenght: 1\n", "'model.context_lenght'. Did you mean 'model.context_length'"),
        ("sever:\n  port: 1\n", "Did you mean 'server.port'"),
        ("model:\n  port: 1\n", "Did you mean 'server.port'"),
        ("threads: 2\n", "Did you mean 'model.threads'"),
        ("Model:\n  Threads: 2\n", "Did you mean 'model.threads'"),
        ("model: smollm2\n", "Indent its keys"),
        ("server:\n  port: eighty\n", "server.port cannot be 'eighty'"),
        ("server:\n  port: 1\nserver:\n  host: a\n", "'server' is set twice"),
        ("memory:\n  kv_cache_type: f8\n", "Choose from auto, f16"),
        ("speculative:\n  mode: model\n", "draft_model_path must name"),
        ("speculative:\n  draft_model_path: x\n", "would not be used"),
        ("model:\n\tthreads: 2\n", "line 2"),
        ("version: 2\n", "has version 2"),
    ],
)
def test_a_mistake_stops_start_up_and_is_named(load, text, message):
    with pytest.raises(ReameError, match=re.escape(message)):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it_reads_the_same(load, encoding):
    text = "\r\nserver:\r\n    port: '81'\r\n    api_key: 0123\r\nmemory:\r\n  kv_cache_type: Q8_0\r\nspeculative:\r\n"
    loaded = load((text + "  enabled: No\r\ncache:\r\n").encode(encoding))
    assert (loaded.server.port, loaded.server.api_key) == (81, "0123")
    assert (loaded.memory.kv_cache_type, loaded.speculative.enabled) == ("q8_0", False)


def test_the_environment_outranks_the_file_and_the_command_line_both(load, monkeypatch):
    monkeypatch.setenv("REAME_API_KEY", "from-env")
    assert load("server:\n  api_key: from-file\n").server.api_key == "from-env"
    assert load("", "server.api_key=a: #b").server.api_key == "a: #b"


def test_a_mangled_file_gives_a_config_or_a_message(load):
    rng, original, loaded = random.Random(0), re.sub(rb" *#.*\n", b"\n", SHIPPED.read_bytes()), 0
    for _ in range(400):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 4)] = rng.choice(
                [rng.randbytes(1), *b": [ { &a *a !! ? - \\0 ~".split(), b"\n"]
            )
        with suppress(ReameError):
            result = load(bytes(data))
            assert msgspec.convert(msgspec.to_builtins(result), config.Config) == result
            loaded += 1
    assert 0 < loaded < 400
