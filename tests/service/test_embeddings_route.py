import base64

import numpy as np
import pytest

from tests.harness import serving


def test_lists_base64_usage_and_refusals(open_fake):
    service = open_fake()
    with serving(service, service.config) as client:
        plain = client.post("/v1/embeddings", input=["a b", "c"]).json
        packed = client.post("/v1/embeddings", input="c", encoding_format="base64").json
        refused = [client.post("/v1/embeddings", input=given) for given in (["a", "b " * 100], [], [""], ["a", 1])]
    vector = np.frombuffer(base64.b64decode(packed["data"][0]["embedding"]), "<f4")
    assert plain["data"][1]["embedding"] == pytest.approx(vector) and np.linalg.norm(vector) == pytest.approx(1)
    assert plain["usage"] == {"prompt_tokens": 5, "total_tokens": 5}
    assert [each.status for each in refused] == [400] * 4
    assert "input 1 has" in refused[0].json["error"]["message"]
