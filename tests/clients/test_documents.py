"""A PDF from each client gives the record that the sample folder has for it."""

import base64
import csv
import json
import subprocess

import anthropic
import openai
import pytest

from tests.clients.examples import MODEL
from tests.real_server import ROOT, real_server

FILE = ROOT / "samples/invoices/invoice-01.pdf"


@pytest.fixture(scope="module")
def url():
    with real_server(MODEL, "--set", "jobs.dir=samples/jobs") as server:
        yield server.url


def asking(part):
    return [{"role": "user", "content": [part]}]


def test_curl_openai_and_anthropic_get_the_same_record(url):
    form = subprocess.check_output(["curl", "-sS", f"{url}/v1/jobs/invoices", "-F", f"file=@{FILE}"])
    record = json.loads(form)["data"][0]["value"]
    truth = next(csv.DictReader((ROOT / "samples/truth.csv").read_text().splitlines()))
    assert (record["number"], record["total"]) == (truth["number"], float(truth["total"]))
    assert record["items"] == json.loads(truth["items"])

    [job] = json.loads(subprocess.check_output(["curl", "-sS", f"{url}/v1/jobs"]))["data"]
    assert (job["state"], job["answered_by"], job["rows"]) == ("ready", "extractor", {"extractor": 1})

    data = base64.b64encode(FILE.read_bytes()).decode()
    file = {"filename": FILE.name, "file_data": f"data:application/pdf;base64,{data}"}
    document = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none") as client:
        chat = client.chat.completions.create(model="invoices", messages=asking({"type": "file", "file": file}))
        response = client.responses.create(model="invoices", input=asking({"type": "input_file", **file}))
    with anthropic.Anthropic(base_url=url, api_key="none") as client:
        message = client.messages.create(model="invoices", max_tokens=200, messages=asking(document))
    answers = chat.choices[0].message.content, response.output_text, message.content[0].text
    assert [json.loads(answer) for answer in answers] == [record] * 3
