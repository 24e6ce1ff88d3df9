"""Jobs that a server offers by name: their chats, files, added examples and states."""

import gc
import json
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from reame.errors import InvalidRequest
from reame.jobs import served
from reame.jobs.files.spec_files import load_spec
from reame.jobs.folder import JobFolder
from reame.learning import extraction
from tests.batch.conftest import job  # noqa: F401
from tests.batch.fake_command import echo
from tests.cache.support import files_holding, sql
from tests.fakes import last_user_message, replying
from tests.harness import serving, wait_until
from tests.server.test_uploads import CHAT, ROUTES, answer_in, file_object, file_part, parsed, pdf_of, send  # noqa: F401

EXAMPLES = "/v1/jobs/pets/examples"
KEYS = "server.api_key=first", "server.api_keys.ann=a"
NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def reply(prompt):
    return json.dumps({"name": last_user_message(prompt).split()[0]}) if "- name" in prompt else echo(prompt)


@pytest.fixture
def jobs(tmp_path):
    (folder := tmp_path / "jobs").mkdir()
    (folder / "pets.yaml").write_text("labels: [cat, dog]\n")
    (folder / "people.yaml").write_text(f"schema: {json.dumps(NAME)}\nsources: true\n")
    (folder / "parrot.yaml").write_text("max_tokens: 99\n")
    return folder


@pytest.fixture
def serve(open_fake, jobs):
    def started(*settings, mind=reply):
        service = open_fake(replying(mind), *settings)
        service.named.folder = JobFolder(jobs, lambda path, on_read: load_spec({}, path, on_read=on_read))
        return serving(service, service.config)

    return started


def curl(client, path, *fields):
    words = ["curl", "-s", client.url + path, *(word for field in fields for word in ("-F", field))]
    return json.loads(subprocess.check_output(words))


def row(client, text, name="pets"):
    return client.post(f"/v1/jobs/{name}", input=text).json["data"][0]


def states(client):
    return {each["name"]: each for each in client.get("/v1/jobs").json["data"]}


def test_a_name_one_edit_from_a_jobs_is_not_found(serve, jobs):
    (jobs / "fakes.yaml").write_text("max_tokens: 3\n")
    with serve() as client:
        assert {client.chat(model=name).status for name in ("pet", "petss", "pest", "pots", "Peple", "pets ")} == {404}
        assert {client.chat(model=name, max_tokens=1).status for name in ("pets", "puppets", "gpt-4o", "fake", "")} == {
            200
        }
        assert client.post("/v1/completions", model="pet", prompt="a").status == 404


def test_a_job_reads_the_users_messages_since_the_last_answer(serve):
    turns = [("user", "Old"), ("assistant", "dog"), ("user", "Ada here."), ("system", "Go"), ("user", "Fill it in.")]
    messages, prompts = [{"role": role, "content": text} for role, text in turns], []
    with serve(mind=lambda prompt: prompts.append(prompt) or reply(prompt)) as client:
        assert answer_in(client.post(CHAT, model="people", messages=messages)) == '{"name": "Ada"}'
        assert "Old" not in prompts[-1]
        assert client.post(CHAT, labels=["cat", "dog"], answer_with="model", messages=messages).status == 200
        assert any("Ada here.\n\nFill it in." in prompt and "Old" in prompt for prompt in prompts)


def test_a_pdf_gives_the_folders_record_by_every_route(serve, job, jobs, tmp_path):  # noqa: F811
    (inbox := tmp_path / "inbox").mkdir()
    (file := inbox / "a.pdf").write_bytes(pdf := pdf_of("Ada is here"))
    (schema := tmp_path / "name.json").write_text(json.dumps(NAME), "utf-8-sig")
    job.answer = reply
    job.between(inbox, "out.csv", "--job", jobs / "people.yaml")
    assert (job.run(), job.rows[0]["name"]) == (0, "Ada")
    with serve() as client:
        [form] = curl(client, "/v1/jobs/people", f"file=@{file}")["data"]
        assert form == row(client, file_object(pdf), "people") == row(client, "Ada is here", "people")
        assert (form["value"], form["confidence"]) == (
            {"name": "Ada"},
            pytest.approx(float(job.rows[0]["confidence"]), abs=1e-4),
        )
        assert curl(client, "/v1/extract", f"file=@{file}", f"schema=@{schema}", "sources=true")["data"] == [form]
        for route in ROUTES:
            chat = send(client, route, "Please read this.", file_part(route, pdf), model="people")
            assert (json.loads(answer_in(chat)), chat.json["reame"]["sources"]) == (form["value"], form["sources"])
        assert send(client, CHAT, file_part(CHAT, pdf), file_part(CHAT, pdf), model="people").status == 400
    with serve(mind=last_user_message) as client:
        assert answer_in(send(client, CHAT, file_part(CHAT, pdf), "Who?", model="parrot")) == "Ada is here\nWho?"


def test_a_bad_file_or_form_is_named(serve, parsed, tmp_path):  # noqa: F811
    (good := tmp_path / "good.pdf").write_text("cat")
    (bad := tmp_path / "bad.exe").write_text("dog")
    with serve() as client:
        failed, partial = curl(client, "/v1/jobs/pets", f"file=@{bad}", f"file=@{good}", "errors=keep")["data"]
        assert ("bad.exe" in failed["error"], partial["label"], partial["confidence"] <= 0.5) == (True, "cat", True)
        assert "A picture is damaged" in partial["warning"]
        assert send(client, CHAT, file_part(CHAT, b"cat"), model="pets").json["reame"]["warning"] == partial["warning"]
        for path, fields, words in (
            ("/v1/jobs/pets", [f"file=@{good}", f"file=@{bad}"], "bad.exe"),
            ("/v1/jobs/pets", [f"file={good}"], "-F file=@NAME"),
            ("/v1/jobs/pets", [f"document=@{good}"], "needs either `file`"),
            ("/v1/extract", [f"file=@{good}", "schema={oops"], "`schema` is not valid JSON"),
            (CHAT, [f"file=@{good}"], "takes JSON"),
        ):
            assert words in curl(client, path, *fields)["error"]["message"]
        assert client.post("/v1/jobs/pets", input={"filename": str(good)}).status == 400
        cut = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\ncat'
        assert (
            client.request("POST", "/v1/jobs/pets", cut, {"Content-Type": "multipart/form-data; boundary=x"}).status
            == 400
        )


def test_a_file_of_requests_may_hold_documents(job, parsed):  # noqa: F811
    body = {"messages": [{"role": "user", "content": [file_part(CHAT, b"dog")]}], "labels": ["cat", "dog"]}
    job.lines({"custom_id": "a", "body": body})
    assert job.run() == 0
    assert job.results[0]["response"]["body"]["choices"][0]["message"]["content"] == "dog"


def test_examples_are_listed_and_deleted_by_their_own_key_only(serve):
    def call(method, key, body=None, query=""):
        return client.request(method, EXAMPLES + query, body, {"x-api-key": key})

    with serve(*KEYS) as client:
        for key, salt in ("a", None), ("a", "x"), ("first", None):
            call("POST", key, {"examples": [[f"{key} {salt}", "cat"], ["purr", "cat"]], "cache_salt": salt})
        listed = call("GET", "a").json["data"]
        assert [each["example"] for each in listed] == [["a None", "cat"], ["purr", "cat"]]
        assert call("GET", "a", query="?cache_salt=x").json["data"][0]["example"] == ["a x", "cat"]
        assert call("DELETE", "first", {"ids": [listed[0]["id"]]}).status == 404
        mistakes = [call("DELETE", "a", body) for body in ({"id": 1}, {"ids": None}, {"examples": []}, [1])]
        assert [each.status for each in (*mistakes, call("DELETE", "a", query="?id=1"))] == [400] * 5
        assert call("DELETE", "a", {"ids": [listed[0]["id"]]}).json["deleted"] == 1
        assert call("GET", "a").json["data"] == listed[1:]
        assert call("DELETE", "a").json["deleted"] == 3
        assert [call("GET", key).json["total"] for key in ("a", "first")] == [0, 2]


def test_what_was_made_from_deleted_examples_goes_too(serve, jobs, tmp_path):
    def traces():
        wait_until(lambda: client.post("/v1/warm", prompt="Wait for the writer.").json["warmed"])
        return [name for code in ("utf-8", "utf-32-le") for name in files_holding(tmp_path, "zanzibar".encode(code))]

    examples = [[f"zanzibar {name} came", {"name": name}] for name in (f"Al{letter}" for letter in "abcdefghijkl")]
    with serve() as client:
        client.post("/v1/jobs/people/examples", examples=examples)
        assert client.get("/v1/jobs/people").json["fields"]
        assert row(client, examples[0][0], "people")["answered_by"] == "person"
        client.post(EXAMPLES, examples=[["zanzibar purrs", "cat"], ["zanzibar barks", "dog"]])
        assert client.get("/v1/jobs/pets").status == 200 and row(client, "cat")
        assert any(name.startswith("blocks") for name in traces())
        assert client.request("DELETE", EXAMPLES).json["deleted"] == 2
        assert sql(tmp_path / "cache/learnt-v2.sqlite", "SELECT name FROM entries")
        assert client.request("DELETE", "/v1/jobs/people/examples").json["deleted"] == 12
        assert (traces(), sql(tmp_path / "cache/learnt-v2.sqlite", "SELECT name FROM entries")) == ([], [])
        assert row(client, examples[0][0], "people")["answered_by"] == "model"
        client.post(EXAMPLES, examples=[["purr", "cat"]])
        (jobs / "pets.yaml").unlink()
        assert client.request("DELETE", EXAMPLES).json["deleted"] == 1
        assert client.get(EXAMPLES).status == 404


def test_the_third_releases_examples_move_and_outlive_the_cache(serve, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "cache/earlier_releases.zip", tmp_path)
    (tmp_path / "3").rename(tmp_path / "cache")
    settings = *KEYS, f"data.directory={tmp_path / 'data'}"
    with serve(*settings):
        assert not list((tmp_path / "cache/examples").iterdir())
    with serve(*settings) as client:
        shutil.rmtree(tmp_path / "cache")
        for key, salt in ("first", None), ("a", None), ("a", "x"):
            body = {"input": [f"perché {key} {salt}", "purr", "cat"], "cache_salt": salt}
            rows = client.request("POST", "/v1/jobs/pets", body, {"x-api-key": key}).json["data"]
            assert [each["label"] for each in rows if each["answered_by"] == "person"] == ["dog", "cat"]
        assert client.request("POST", EXAMPLES, {"examples": [["purr", "dog"]]}, {"x-api-key": "a"}).json["total"] == 2


def test_a_damaged_example_is_left_out_and_a_cut_file_names_its_remedy(serve, tmp_path):
    file = tmp_path / "cache/data/examples.sqlite"
    with serve() as client:
        client.post(EXAMPLES, examples=[["purr", "cat"], ["woof", "dog"]])
    file.write_bytes(whole := file.read_bytes().replace(b'"purr", "cat"', b'"purr", "dog"'))
    with serve() as client:
        found = client.post("/v1/jobs/pets", input=["purr", "woof"]).json
        assert [each["answered_by"] == "person" for each in found["data"]] == [False, True]
        assert "damaged on disk are left out. Delete them by their ids: [1]" in found["reame"]["notes"][-1]
        assert client.get(EXAMPLES).json["data"][0] == {"id": 1, "example": None}
    for length in 0, 5000:
        file.write_bytes(whole[:length])
        with serve() as client:
            refusal = client.post("/v1/jobs/pets", input="purr")
            assert (refusal.status, "examples.sqlite is damaged" in refusal.text, "backup" in refusal.text) == (
                400,
                True,
                True,
            )
            assert (states(client)["pets"]["state"], file.read_bytes()) == ("broken", whole[:length])


def test_the_last_fit_answers_while_the_next_is_made(serve, monkeypatch):
    go_on, fits, fit = threading.Event(), [], served.fit
    with serve() as client:
        assert row(client, "cat or not")["label"] == "cat"
        monkeypatch.setattr(served, "fit", lambda *given: fits.append(go_on.wait(60)) or fit(*given))
        try:
            for text in "cat or not", "woof", "bark":
                client.post(EXAMPLES, examples=[[text, "dog"]])
            assert [row(client, text)["answered_by"] == "person" for text in ("cat  or not", "bark", "cat")] == [
                True,
                True,
                False,
            ]
            pets = client.get("/").text.partition("<h3>pets")[2]
            assert "fitting" in pets and "last good version answers" in pets
        finally:
            go_on.set()
        report = client.get("/v1/jobs/pets").json
    assert (report["state"], report["examples"], sum(report["rows"].values()), report["rows"]["person"]) == (
        "ready",
        3,
        4,
        2,
    )


def test_earlier_fits_leave_the_memory(serve):
    def extractors():
        gc.collect()
        return sum(type(each) is extraction.Trained for each in gc.get_objects())

    before = extractors()
    examples = [[f"{name} came", {"name": name}] for name in (f"Al{letter}" for letter in "abcdefghijkl")]
    with serve() as client:
        for some in examples[:10], examples[10:11], examples[11:]:
            client.post("/v1/jobs/people/examples", examples=some)
            report = client.get("/v1/jobs/people").json
        assert extractors() <= before + 1
    assert (report["answered_by"], report["accuracy"]) == ("extractor", 1)


def test_each_job_is_listed_with_its_state_and_why(serve, jobs, monkeypatch):
    def refuse(*given):
        raise InvalidRequest("It does not fit.")

    (jobs / "people.yaml").write_text("shema: x\n")
    with serve() as client:
        wait_until(lambda: "fitting" not in [each["state"] for each in states(client).values()])
        row(client, "cat")
        found = states(client)
        assert [found[name]["state"] for name in ("parrot", "people", "pets")] == ["ready", "broken", "ready"]
        assert ("unknown key 'shema'" in found["people"]["problem"], sum(found["pets"]["rows"].values())) == (True, 1)
        monkeypatch.setattr(served, "fit", refuse)
        (jobs / "pets.yaml").write_text("labels: [cat, dog, eel]\n")
        wait_until(lambda: states(client)["pets"]["problem"] == "It does not fit.")
        assert row(client, "cat")["label"] == "cat"
