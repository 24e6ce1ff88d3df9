"""The language model is downloaded and loaded only when something needs it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from reame.engine.runtime import running
from reame.errors import ReameError, Unavailable
from reame.models import install
from reame.service import bodies
from reame.service.service import Service
from tests.harness import make_config
from tests.tiny_models import write_tiny_model


def test_the_embedder_and_the_stores_work_with_no_model_on_disk(minilm_path, tmp_path, monkeypatch):
    monkeypatch.setattr("reame.models.store.models_directory", lambda: tmp_path)
    monkeypatch.setattr(install, "install", lambda *_: pytest.fail("the model was downloaded"))
    config = make_config(tmp_path, "model.path=smollm2-360m", f"embeddings.model={minilm_path}")
    with running(config, lazy=True) as runtime, closing(Service(runtime, config)) as service:
        cat, kitten, invoice = service.embedder.embed(["a cat", "a kitten", "an invoice"])
        runtime.learnt.put(bytes(32), b"learnt")
        assert (cat @ kitten > cat @ invoice, runtime.learnt.get(bytes(32))) == (True, b"learnt")
        assert not runtime.is_loaded


def test_the_first_requests_load_the_model_once_and_embeddings_stay_the_same(minilm_path, tmp_path):
    path = write_tiny_model("qwen2", tmp_path / "tiny.gguf")
    config = make_config(tmp_path, f"model.path={path}", f"embeddings.model={minilm_path}", "model.context_length=256")
    with running(config, lazy=True) as runtime, closing(Service(runtime, config)) as service:
        [before] = service.embedder.embed(["a cat"])
        with ThreadPoolExecutor(3) as pool:
            assert len({id(engine) for engine in pool.map(lambda _: service.engine, range(3))}) == 1
        with closing(service.complete(bodies.Completion(prompt="the", max_tokens=2))) as reply:
            reply.result()
        assert reply.usage.prompt == 1
        assert service.embedder.embed(["a dog barks", "a cat"])[1] == pytest.approx(before, abs=1e-6)


@pytest.mark.parametrize("name", ["smollm9", "missing.gguf"])
def test_a_name_that_means_no_model_is_refused_at_once(name, tmp_path):
    with pytest.raises(ReameError, match=name), running(make_config(tmp_path, f"model.path={name}"), lazy=True):
        pass


def test_a_closed_runtime_loads_nothing(tmp_path):
    with running(make_config(tmp_path, "model.path=smollm2-135m"), lazy=True) as runtime:
        pass
    with pytest.raises(Unavailable):
        runtime.load()
