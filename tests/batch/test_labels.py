import json

import pytest

from reame.jobs.files.labels_file import read_labels

PETS = "text,label\ncat naps,cat\ndog barks,dog\n"


def test_a_label_job_adds_its_columns_and_counts_them(job):
    job.table(PETS)
    assert job.run("--labels", "cat, dog", "--system", "Pets.") == 0
    assert job.text == "text,label,reame_label,confidence,error\ncat naps,cat,cat,1.0,\ndog barks,dog,dog,1.0,\n"
    assert "label: cat 1, dog 1" in job.said and "tokens:" in job.said and "nearly everything" not in job.said
    assert "--labels changed" in job.refuses("--labels", "cat,dog,bird", "--system", "Pets.")


def test_one_label_for_nearly_everything_is_a_warning(job):
    job.table("text\n" + "".join(f"cat {number}\n" for number in range(20)))
    assert job.run("--labels", "cat,dog", "-q") == 0
    assert "one label has taken nearly everything" in job.said
    job.answer = lambda prompt: '{"pet": "cat"}'
    assert job.run(*job.schema(properties={"pet": {"enum": ["cat", "dog"]}}), "--overwrite") == 0
    assert "pet is 'cat' in 20 of 20 rows" in job.said


def test_multi_gives_a_json_list(job):
    job.table("text\nboth\n")
    job.answer = lambda prompt: '["dog", "cat"]'
    assert job.run("--labels", "cat,dog,bird", "--multi") == 0
    assert json.loads(job.rows[0]["label"]) == ["dog", "cat"]


@pytest.mark.parametrize(
    "content",
    [
        "cat: it purrs\ndog\n",
        "\ufeff# Pets\r\n\r\n- cat - it purrs\r\n- dog\r\n",
        "label\tdescription\ncat\tit purrs\ndog",
    ],
)
def test_a_labels_file_as_people_type_it(job, content):
    assert read_labels(str(job.file("labels.txt", content))) == {"cat": "it purrs", "dog": ""}


def test_examples_go_through_the_prompt_and_name_the_labels(job):
    job.table("note\ndog barks\n", prompt="{note}!")
    examples = job.file("examples.csv", "Our examples\nNote;Kind\npurr;cat\nwoof;dog\nmiaow;Cat\n")
    assert job.run("--examples", examples, "--label-column", "kind") == 0
    assert job.rows == [{"note": "dog barks", "label": "dog", "confidence": "1.0", "answered_by": "model", "error": ""}]
    turns = [message["content"] for message in job.bodies[-1]["messages"]]
    assert turns[turns.index('Text: "miaow!"') + 1] == "Label: cat"
    assert "too few to compare" in job.said


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--labels", "cat,cow", "--examples", "pets.csv"], "pets.csv, line 3: 'dog' is not one of the labels"),
        (["--examples", "pets.csv", "--label-column", "kind"], "no column 'kind', which --label-column names"),
        (["--labels", "labels.txt"], "there is no file labels.txt"),
        (["--labels", "cat"], "at least two labels"),
        (["--labels", "a,b,a"], "there twice"),
        (["--labels", "a,b", "--schema", "schema.json"], "--labels does not go with --schema"),
        (["--labels", "a,b", "--multi", "--shortcut", "0.9"], "does not go with --multi"),
        (["--labels", "a,b", "--best-of", "3", "--shortcut", "0.9"], "does not go with --best-of"),
        (["--labels", "a,b", "--answer-with", "classifier"], "needs --examples"),
        (["--labels", "a,b", "--quote", "a"], "--quote needs --schema"),
        (["--multi"], "--multi needs --labels"),
        (["--confidence"], "--confidence needs"),
        (["--schema", "schema.json", "--quote", "ok"], "only free text"),
        (["--schema", "schema.json", "--quote", "nmae"], "no such field"),
        (["--schema", "schema.json", "--nearest", "2"], "needs --examples"),
        (
            ["--schema", "schema.json", "--examples", "people.csv"],
            "people.csv, line 3: the example breaks the schema: age",
        ),
    ],
)
def test_a_bad_task_is_named_before_the_model_loads(job, monkeypatch, flags, message):
    monkeypatch.chdir(job.folder)
    job.table(PETS)
    job.file("pets.csv", PETS)
    job.file("people.csv", "text,name,age\nAda is 3,Ada,3\nBo is old,Bo,old\n")
    job.schema(properties={"name": {"type": "string"}, "age": {"type": "integer"}, "ok": {"type": "boolean"}})
    assert message in job.refuses(*flags)


def test_confidence_stands_beside_each_field_and_quotes_come_from_the_cells(job):
    job.table("text\nWe met Ada King at 9.\n", prompt="Like Bo Smith: {text}")
    job.answer = lambda prompt: '{"name": "Bo Smith", "age": 3}'
    schema = job.schema(properties={"name": {"type": "string"}, "age": {"type": "integer"}}, required=["name", "age"])
    assert job.run(*schema, "--confidence", "--quote", "name") == 1
    [row] = job.rows
    assert row["error"] == "Required, but missing from the text: name."
    assert list(row)[1:] == ["name", "name_confidence", "age", "age_confidence", "confidence", "answered_by", "error"]
    assert (row["name"], row["age"]) == ("", "0") and float(row["age_confidence"]) <= 0.3


def test_run_gives_the_bare_label(job, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    words = "run", job.model, "dog barks", "--labels", "cat,dog", "--set", "cache.max_size_mb=0"
    assert (job.command(*words), job.printed) == (0, "dog\n")
    assert job.command(*words, "--json") == 0
    assert json.loads(job.printed).items() >= {"answer": "dog", "answered_by": "model"}.items()
    assert json.loads(job.printed)["confidence"] > 0.99
