"""One job file, from every front."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pydantic
import pytest

import reame
from reame import api
from reame.errors import InvalidRequest
from reame.jobs.files.spec_files import load_spec
from reame.jobs.folder import JobFolder
from tests.batch.conftest import job  # noqa: F401
from tests.batch.fake_command import echo, opener
from tests.fakes import last_user_message, replying
from tests.harness import as_format, chat_body, serving, wait_until

PETS = "prompt: '{note}'\nsystem: Pets.\nlabels: [cat, dog]\nexamples: [pets.csv]\n"
PEOPLE = "schema:\n  properties:\n    name: {type: [string, null]}\n  required: [name]\nquote: name\nsources: yes\n"
NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def reply(prompt):
    return json.dumps({"name": last_user_message(prompt).split()[0]}) if "- name" in prompt else echo(prompt)


@pytest.fixture
def folder(tmp_path):
    (jobs := tmp_path / "jobs").mkdir()
    (jobs / "pets.yaml").write_text(PETS)
    (jobs / "pets.csv").write_text("note,label\npurr,cat\nwoof,dog\n")
    (jobs / "people.yml").write_text(PEOPLE)
    return jobs


@pytest.fixture
def serve(open_fake, folder):
    def served(*settings):
        service = open_fake(replying(reply), *settings)
        service.named.folder = JobFolder(folder, lambda path, on_read: load_spec({}, path, on_read=on_read))
        service.named.folder.check()
        return serving(service, service.config)

    return served


@pytest.mark.parametrize(
    ("name", "text", "column", "value"),
    [("pets", "dog barks", "label", "dog"), ("people", "Ada is here", "name", "Ada")],
)
def test_every_front_gives_one_answer(job, folder, serve, monkeypatch, name, text, column, value):  # noqa: F811
    [file], job.answer = folder.glob(f"{name}.y*"), reply
    whole = value if column == "label" else {column: value}
    job.between(job.file("in.csv", f"note,text\n{text},{text}\n"), "out.csv", "--job", file)
    assert (job.run(), job.rows[0][column]) == (0, value)
    monkeypatch.setattr("sys.stdin", None)
    assert job.command("run", job.model, text, "--job", file, "--set", "cache.max_size_mb=0") == 0
    printed = job.printed.strip()
    monkeypatch.setattr(api, "open_service", opener(reply))
    with reame.load("fake", settings={"cache.max_size_mb": 0}) as model:
        [found] = model.job(file).run([text])
    with serve() as client:
        [listed] = client.post(f"/v1/jobs/{name}", input=[{"note": text, "text": text}]).json["data"]
        chat = client.chat(text, model=name, temperature=0.7, max_tokens=1, top_p=0.9).json
        streamed = client.chat(text, model=name, stream=True).events
        assert [each["id"] for each in client.get("/v1/models").json["data"]] == ["fake", "people", "pets"]
    assert found.value == listed.get("label", listed.get("value")) == whole
    assert printed == found.text == chat["choices"][0]["message"]["content"]
    assert printed == "".join(event["choices"][0]["delta"].get("content", "") for event in streamed)
    assert found.confidence == listed["confidence"] == chat["reame"]["confidence"]
    assert float(job.rows[0]["confidence"]) == pytest.approx(found.confidence, abs=1e-4)
    assert found.sources == listed.get("sources") == chat["reame"].get("sources")


def test_flags_overrule_the_file_and_examples_add_up(folder):
    (more := folder / "more.csv").write_bytes("note,label\ncafé,cat\n".encode("cp1252"))
    spec = load_spec(
        {"system": "Other.", "examples": [folder / "pets.csv", more]}, folder / "pets.yaml", encoding="cp1252"
    )
    assert (spec.instructions, [each.text for each in spec.examples]) == ("Other.", ["purr", "woof", "café"])
    more.write_text("text,label\ncafé,cat\n", "utf-8")
    assert load_spec({"examples": more, "examples_encoding": "utf-8"}, encoding="cp1252").examples[0].text == "café"


def test_a_job_file_means_what_was_typed(tmp_path):
    (file := tmp_path / "job.yaml").write_text(
        "\ufeffversion: 1\r\nlabels: [yes, no, 007]\r\ntemp: 0.5\r\nmulti: Off\r\nreasoning: off\r\n"
        "examples:\r\n  - {text: Sure, label: yes}\r\n"
    )
    spec = load_spec({}, file)
    assert ([*spec.labels], spec.temperature, spec.multi, spec.reasoning_effort) == (
        ["yes", "no", "007"],
        0.5,
        False,
        "none",
    )
    assert spec.examples[0][:2] == ("Sure", "yes")


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        ("cat", {"cat": ""}),
        ("|\n  cat\n  dog", {"cat": "", "dog": ""}),
        ("\n  - cat: purrs\n  - dog", {"cat": "purrs", "dog": ""}),
    ],
)
def test_labels_as_people_type_them(tmp_path, typed, labels):
    (file := tmp_path / "job.yaml").write_text(f"labels: {typed}\n")
    assert load_spec({}, file).labels == labels


def test_two_files_cannot_be_one_job(serve, folder):
    (folder / "pets.yml").write_text(PETS)
    with pytest.raises(InvalidRequest, match=r"pets\.yaml and pets\.yml"):
        serve()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("labels: [a, b]\n\nexampels: x.csv\n", "line 3: unknown key 'exampels'. Did you mean 'examples'"),
        ("labels: [a, b]\npassages: many\n", "line 2: `passages` cannot be 'many'"),
        ("system: a\ninstructions: b\n", "one option"),
        ("labels: a,b\nlabels: c,d\n", "line 2: 'labels' is set twice"),
        ("labels: [a\n", "not valid YAML"),
        ("prompt: Summarise: {text}\n", r"(?s)\n  line 1, column 18.*put quotes around"),
        ("- a\n", "should hold a job's keys"),
        ("schema: gone.json\n", "Could not read"),
        ("examples_encoding: nope\n", "not a text encoding"),
        ("version: 2\n", "has version 2"),
        ("prompt: {text}\n", "line 1: `prompt` cannot be .* needs quotes"),
        ("nearest: 100\n", "It takes a whole number from 0 to 64"),
        ("answer_with: Model\n", "It takes one of classifier, extractor, model"),
        ("model: small\n", "unknown key 'model'. The keys are prompt, "),
        ("examples:\n  text: purr\n  label: cat\n", "`examples` is a list"),
    ],
)
def test_a_mistake_in_a_job_file_is_named(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InvalidRequest, match=message):
        JobFolder(tmp_path, lambda path, on_read: load_spec({}, path)).check()


def test_edits_need_no_restart_and_a_bad_one_keeps_the_last_good_job(serve, folder):
    with serve() as client:

        def label(text):
            return client.post("/v1/jobs/pets", input=text).json["data"][0]["label"]

        assert label("cat or not") == "cat"
        (folder / "pets.csv").write_text("note,label\npurr,cat\ncat or not,dog\n")
        assert label("cat or not") == "dog"
        (folder / "pets.csv").write_text("note,label\npurr,cow\n")
        report = client.get("/v1/jobs/pets").json
        assert label("cat or not") == "dog"
        assert (report["examples"], report["problem"][:27]) == (2, "pets.csv, line 2: 'cow' is ")
        (folder / "people.yml").unlink()
        gone = client.post("/v1/jobs/people", input="a")
        assert (gone.status, gone.json["error"]["message"]) == (404, "There is no job 'people'. The jobs are: pets.")
        assert [client.chat("a", model=name).status for name in ("people", "Pets", "other")] == [404, 404, 200]
        assert client.post("/v1/completions", model="pets", prompt="a").json["error"]["param"] == "model"


def test_added_examples_do_not_turn_free_text_into_labels(serve, folder):
    with serve() as client:
        assert client.post("/v1/jobs/pets/examples", examples=[["a", "cat"], ["b", "dog"]]).status == 200
        (folder / "pets.yaml").write_text("max_tokens: 3\n")
        found = client.post("/v1/jobs/pets", input="hello").json
        assert client.post("/v1/jobs/pets/examples", examples=[["a", "cat"], ["b", "dog"]]).status == 400
    assert (found["data"][0]["value"], found["data"][0]["cut_off"]) == ("hel", True)
    assert found["reame"]["notes"] == ["Added examples that no longer fit the job are left out: 2."]


def test_a_job_refuses_a_blank_text_as_a_table_does(serve):
    with serve() as client:
        kept = client.post("/v1/jobs/pets", input=["cat", " ", None, 5], errors="keep").json["data"]
        assert ["error" in each for each in kept] == [False, True, True, True]
        assert (client.post("/v1/jobs/pets", input="").status, client.chat("", model="pets").status) == (400, 400)
        assert [client.post("/v1/classify", input=each, labels=["a", "b"]).status for each in ("", [""])] == [200, 200]


def test_a_text_that_is_too_long_is_refused_before_a_stream_begins(serve):
    with serve() as client:
        assert client.chat("x" * 5000, model="pets", stream=True).status == 400


def test_added_examples_stay_in_their_scope_and_quota_and_outlive_a_restart(serve):
    keys = "server.api_keys.a=key-a", "server.api_keys.b=key-b", "jobs.examples_mb=1"

    def post(client, key, path, **body):
        return client.request("POST", f"/v1/jobs/{path}", body, {"Authorization": f"Bearer key-{key}"})

    with serve(*keys) as client:
        assert post(client, "a", "pets/examples", examples=[{"text": "dog cat", "label": "dog"}]).json["total"] == 1
        assert post(client, "a", "pets/examples", examples=[{"note": "dog cat", "label": "Cat"}]).json["total"] == 1
        for refused in {"note": "x", "label": "cow"}, {"note": "x" * (1 << 20), "label": "cat"}:
            assert post(client, "a", "pets/examples", examples=[{"note": "y", "label": "cat"}, refused]).status == 400
    with serve(*keys) as client:
        found = [post(client, key, "pets", input=["dog cat", "y"]).json["data"] for key in "ab"]
    assert [(rows[0]["label"], rows[0]["answered_by"], rows[1]["answered_by"]) for rows in found] == [
        ("cat", "person", "model"),
        ("dog", "model", "model"),
    ]


def test_requests_describe_jobs_but_name_no_files(serve, folder):
    with serve() as client:
        assert client.post("/v1/extract", input="Ada is here", schema=NAME).json["data"][0]["value"] == {"name": "Ada"}
        wrapped = client.post("/v1/extract", input="Ada is here", schema=as_format(NAME))
        assert wrapped.json["data"][0]["value"] == {"name": "Ada"}
        for key in "schema", "examples", "docs", "labels", "label_column":
            refused = client.post("/v1/extract", input="a", **{"schema": NAME, key: str(folder / "pets.csv")})
            assert (refused.status, refused.json["error"]["param"]) == (400, key)
        message = client.post("/v1/classify", input="a", labels=["a", "b"], answer_with="classifier").json["error"]
        assert "`answer_with` classifier needs `examples`" in message["message"]
        assert client.chat("a", model="pets", labels=["a", "b"]).status == 400
        kept = client.post("/v1/jobs/pets", input=["cat", "x" * 5000, {"note": " "}], errors="keep").json["data"]
        assert kept[0]["label"] == "cat" and "context length" in kept[1]["error"] and "no text" in kept[2]["error"]
        assert client.post("/v1/jobs/pets", input="cat", best_of=3).status == 400
        assert client.chat("cat", labels=["cat", "dog"], locale="en_US").status == 200
        assert client.chat("Ada", response_format=as_format(NAME), quote=["name"], stop="}").status == 200


def test_a_chat_request_uses_its_examples(serve):
    with serve() as client:
        examples = [{"text": "Hello Bo", "value": {"name": "Bo"}}, {"text": "Cy", "name": "Cy"}]
        fields = {"response_format": as_format(NAME), "examples": examples}
        assert client.chat("Hello Bo", **fields).json["choices"][0]["message"]["content"] == '{"name": "Bo"}'
        counts = [client.chat("Al", **fields, **more).json["usage"]["prompt_tokens"] for more in ({}, {"nearest": 1})]
        labelled = client.chat("dog", examples=[["dog", "cat"], ["b", "dog"]]).json
        assert client.chat("a", nearest=2).status == 400
    assert counts[0] > counts[1] and labelled["choices"][0]["message"]["content"] == "cat"


def test_lists_take_no_threads_and_another_key_gets_its_turn(serve):
    with serve("server.api_keys.a=key-a", "server.api_keys.b=key-b", "cache.answers=false") as client:
        service_threads, steps = threading.active_count(), []

        def post(key, texts):
            body = {"input": texts, "labels": ["cat", "dog"]}
            return client.request("POST", "/v1/classify", body, {"Authorization": f"Bearer key-{key}"}).status

        def metric(name):
            lines = client.get("/metrics", Authorization="Bearer key-b").text.splitlines()
            return float(next(line for line in lines if line.startswith(f"reame_{name} ")).split()[1])

        assert post("b", "cat") == post("a", "cat") == 200
        with ThreadPoolExecutor(30) as clients:
            lists = [clients.submit(post, "a", [f"cat {one} {row}" for row in range(30)]) for one in range(30)]
            wait_until(lambda: metric("requests_in_flight") >= 25)
            assert post("b", "dog") == 200
            steps.append(sum(each.done() for each in lists))
            assert threading.active_count() <= service_threads + 35
        assert {each.result() for each in lists} == {200} and steps[0] < 15


class Adult(pydantic.BaseModel):
    name: str

    @pydantic.field_validator("name")
    @classmethod
    def is_known(cls, name):
        assert name != "Nobody"
        return name


def test_one_failed_row_need_not_cost_the_others(monkeypatch):
    monkeypatch.setattr(api, "open_service", opener(reply))
    with reame.load("fake", settings={"cache.max_size_mb": 0}) as model:
        with pytest.raises(reame.InvalidRequest, match=r"texts\[1\]: Adult rejects"):
            model.extract(["Ada", "Nobody"], Adult)
        found = model.job(schema=Adult).run(["Ada", "Nobody", None, "x" * 5000, {"Text": "Bo"}], errors="keep")
        for blank in float("nan"), np.float32("nan"), pd.NA:
            with pytest.raises(reame.InvalidRequest, match=r"examples\[1\]: the example has no label"):
                model.job(examples=zip("abc", ["cat", blank, "dog"], strict=True))
            assert "has no text" in model.job(labels="a,b").run([{"text": blank}], errors="keep")[0].error
        with pytest.raises(TypeError, match="Did you mean 'schema'"):
            model.job(shema=Adult)
    assert [each.value and each.value.name for each in found] == ["Ada", None, None, None, "Bo"]
    assert [bool(each.error) for each in found] == [False, True, True, True, False]


def test_a_file_of_requests_gets_a_files_promise(job, monkeypatch):  # noqa: F811
    from reame.learning import agreement

    monkeypatch.setattr(agreement, "training_size", lambda label_count: 20)
    monkeypatch.setattr(agreement, "DISAGREEMENTS_ALLOWED_FOR", 6)
    texts = sorted(f"{['cat purr', 'dog bark'][number % 2]} {number}" for number in range(240))
    lines = [{"custom_id": text, "body": chat_body(text)} for text in texts]
    job.lines(*lines, {"custom_id": "other", "params": chat_body("cat", max_tokens=9)})
    assert job.run("--labels", "cat,dog", "--shortcut", "0.8") == 0
    bodies = [each["response"]["body"] for each in job.results]
    assert "passed its test" in job.said and bodies[-1]["content"][0]["text"] == "cat"
    assert (
        sum(body["choices"][0]["message"]["content"] == text[:3] for body, text in zip(bodies, texts, strict=False))
        >= 192
    )
    assert sum(body["reame"]["answered_by"] == "classifier" for body in bodies[:-1]) > 100


def test_a_requests_schema_cannot_refer_to_a_file(serve, tmp_path):
    (file := tmp_path / "other.json").write_text('{"const": "private"}')
    with serve() as client:
        schema = NAME | {"$dynamicRef": file.as_uri()}
        found = client.post("/v1/extract", input="Bo", schema=schema, examples=[["Bo", {"name": "Bo"}]])
    assert found.json["data"][0]["value"] == {"name": "Bo"}
