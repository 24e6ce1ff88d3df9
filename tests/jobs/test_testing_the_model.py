"""A record job tries the model only where that can matter."""

import pytest

from reame.jobs.fit import fit
from reame.jobs.parsing import spec_of
from reame.service.events import Caller
from tests.fakes import FakeBackend, replying
from tests.harness import fake_service, make_config


@pytest.mark.parametrize(("model", "is_tried"), [("smollm2-360m", False), ("qwen3.5-9b", True)])
def test_only_a_large_model_is_tried_against_an_extractor_that_is_plainly_ahead(tmp_path, model, is_tried):
    """One example in ten has a total that its text does not bear out, so the extractor is not perfect."""
    terms = "Goods remain ours until they are paid for in full. " * 6
    examples = [
        [f"Order {n}\nTotal: {7 * n}.50\n{terms}", {"total": 7 * n + 0.5 if n % 10 else n}] for n in range(1, 51)
    ]
    schema = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    backend = FakeBackend(replying('{"total": 1}'), cells=8192)
    with fake_service(backend, make_config(tmp_path, f"model.path={model}"), lazy=True) as service:
        [field] = fit(service, spec_of({"schema": schema, "examples": examples}), Caller()).report["fields"]
        assert (field["answered_by"], service.runtime.is_loaded) == ("extractor", is_tried)
