import json

import pytest

OUTPUT = """text,label,reame_label,confidence,answered_by,error
a,cat,cat,0.99,classifier,
b, Cat ,cat,0.92,classifier,
c,dog,cat,0.55,model,
d,dog,dog,0.75,model,
e,dog,,,,The prompt is too long.
f,,dog,0.99,model,
,,,,,
"""


def scored(job, content, *truths, name="out.csv"):
    flags = [word for truth in truths for word in ("--truth", truth)]
    assert job.command("score", job.file(name, content), *flags, "--json") == 0
    return json.loads(job.printed)


def test_a_label_jobs_figures(job):
    found = scored(job, OUTPUT, "label")
    assert (found["accuracy"], found["rows"], found["failed"], found["without_truth"]) == (0.6, 5, 1, 1)
    assert found["interval"] == pytest.approx([0.2307, 0.8824], abs=1e-4)
    assert found["labels"]["cat"] == {"rows": 2, "given": 3, "precision": 2 / 3, "recall": 1.0}
    assert found["labels"]["dog"] == {"rows": 3, "given": 1, "precision": 1.0, "recall": 1 / 3}
    assert found["confusions"] == [{"truth": "dog", "answer": "cat", "rows": 1}]
    kept = {each["confidence"]: (each["rows"], each["accuracy"]) for each in found["thresholds"]}
    assert (kept[0.5], kept[0.7], kept[0.95]) == ((4, 0.75), (3, 1.0), (1, 1.0))
    assert found["answered_by"]["model"]["accuracy"] == 0.5


def test_the_report(job):
    assert job.command("score", job.file("out.csv", OUTPUT), "--truth", "LABEL") == 0
    assert job.printed.startswith("Accuracy: 60.0% (3 of 5; 95% interval 23.1% to 88.2%)\n")
    assert ["dog", "3", "1", "100.0%", "33.3%"] in [line.split() for line in job.printed.splitlines()]


def test_fields_compare_by_value_and_an_invented_one_is_wrong(job):
    content = "true_price,city,price,reame_city,city_confidence\n4.20,Leeds,4.2,leeds,0.9\n3,,3.0,York,0.4\n5,,6,,0.8\n"
    found = scored(job, content, "price=true_price", "city=city")
    assert (found["accuracy"], found["whole_rows"]["right"]) == (4 / 6, 1)
    assert [found["fields"][name]["right"] for name in ("price", "city")] == [2, 2]
    assert next(each for each in found["fields"]["city"]["thresholds"] if each["confidence"] == 0.5)["accuracy"] == 1


def test_sets_of_labels(job):
    rows = [("b; a", ["a", "b"]), (["a"], ["a", "b"]), ("", [])]
    content = "".join(json.dumps({"tags": truth, "label": label}) + "\n" for truth, label in rows)
    found = scored(job, content, "tags", name="out.jsonl")
    assert (found["right"], found["rows"], found["labels"]["b"]["precision"]) == (2, 3, 0.5)


@pytest.mark.parametrize(
    ("content", "truth", "message"),
    [
        (OUTPUT, "lable", "Did you mean 'label'?"),
        ("text,label\na,cat\n", "label", "no column of labels to compare"),
        (OUTPUT, "city=label", "no column of answers for the field 'city'"),
        ("truth,label\n,cat\n", "truth", "no row with a value in 'truth'"),
        ("truth,label,confidence\ncat,cat,high\n", "truth", "line 2: the confidence 'high'"),
    ],
)
def test_what_cannot_be_scored_is_named(job, content, truth, message):
    assert job.command("score", job.file("out.csv", content), "--truth", truth) == 2
    assert message in job.said
