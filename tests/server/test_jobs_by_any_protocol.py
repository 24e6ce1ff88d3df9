"""A job's name as `model` runs that job, through the Messages and Responses APIs too."""

import pytest

from reame.jobs.files.spec_files import load_spec
from reame.jobs.folder import JobFolder
from tests.fakes import replying
from tests.harness import serving

HI = [{"role": "user", "content": "hi"}]


@pytest.fixture
def client(open_fake, tmp_path):
    (tmp_path / "mood.yaml").write_text("labels: [good, bad]\n")
    service = open_fake(replying("good, I think"))
    service.named.folder = JobFolder(tmp_path, lambda path, on_read: load_spec({}, path, on_read=on_read))
    with serving(service, service.config) as client:
        yield client


def test_messages_and_responses_run_it(client):
    message = client.post("/v1/messages", model="mood", messages=HI, max_tokens=20).json
    response = client.post("/v1/responses", model="mood", input="hi").json
    assert [message["content"][0]["text"], response["output"][0]["content"][0]["text"]] == ["good", "good"]
    assert [message["reame"]["answered_by"], response["reame"]["answered_by"]] == ["model", "model"]
    refused = client.post("/v1/messages", model="mood", messages=HI, max_tokens=0)
    assert (refused.status, "does not go with a job" in refused.text) == (400, True)


def test_the_page_and_the_metrics_count_its_requests_and_rows(client):
    assert client.post("/v1/jobs/mood", input=["one", "two", "three"]).status == 200
    page, metrics = client.get("/").text, client.get("/metrics").text
    assert 'id="answered">1' in page and "reame_request_seconds_count 1.0" in metrics
    assert "By the model<td>3<" in page and 'reame_rows_answered_total{answered_by="model"} 3.0' in metrics


@pytest.mark.parametrize("field", [{"reasoning": "a lot"}, {"max_tokens": -2}, {"lables": ["a"]}, {"quote": ["a"]}])
def test_a_job_names_a_field_that_it_cannot_honour_and_a_chat_ignores_one_that_it_does_not_know(open_fake, field):
    service = open_fake()
    with serving(service, service.config) as client:
        refused = client.post("/v1/classify", input="a", labels=["a", "b"], model="any", **field)
        assert (refused.status, refused.json["error"]["param"]) == (400, *field)
        assert client.chat("a", lables=["a"]).status == 200
