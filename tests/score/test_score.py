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
    assert job.command("score", job.file("out.csv", OUTPUT), "--truth", "LABEL", "--details") == 0
    assert job.printed.startswith("Accuracy: 60.0% (3 of 5; 95% interval 23.1% to 88.2%)\n")
    assert ["dog", "3", "1", "100.0%", "33.3%"] in [line.split() for line in job.printed.splitlines()]


def test_fields_compare_by_value_and_an_invented_one_is_wrong(job):
    content = "true_price,city,price,reame_city,city_confidence\n4.20,Leeds,4.2,leeds,0.9\n3,,3.0,York,0.4\n5,,6,,0.8\n"
    found = scored(job, content, "price=true_price", "city=city")
    assert (found["accuracy"], found["whole_rows"]["right"]) == (4 / 6, 1)
    assert [found["fields"][name]["right"] for name in ("price", "city")] == [2, 2]
    assert next(each for each in found["fields"]["city"]["thresholds"] if each["confidence"] == 0.5)["accuracy"] == 1


def test_rows_that_may_only_be_unlabelled_are_pointed_out(job):
    output = job.file("out.csv", "text,true_city,true_price,city,price\na,Hull,3,Hull,3\nb,,,York,4\nc,,,,\n")
    assert job.command("score", output, "--truth-prefix", "true_") == 0
    accuracy, whole_rows, note = job.printed.splitlines()[:3]
    assert ("(4 of 6;" in accuracy, "(1 of 1;" in whole_rows) == (True, True)
    assert note.startswith("Rows with no truth, where only") and note.endswith(": 2")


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


RECORDS = """text,true_day,True_Total,true_tags,true_note,day,total,tags,confidence,answered_by,error
a,25/06/2018,"1,234.50",x; y,n,2018-06-25,1234.5,"[""y"",""x""]",0.9,extractor,
b,05/06/2018,$8.20,x,n,2018-06-05,8.2,"[""x""]",1,person,
c,07/06/2018,9,x,n,2018-07-06,90,[],0.2,model,
"""


def test_a_prefix_finds_the_columns_and_each_field_gets_one_line(job):
    assert job.command("score", job.file("out.csv", RECORDS), "--truth-prefix", "true_") == 0
    lines = job.printed.splitlines()
    assert [line.split()[:4] for line in lines[5:8]] == [[name, "66.7%", "2", "3"] for name in ("day", "Total", "tags")]
    assert lines[-1].split() == ["tags", "100.0%", "75.0%", "85.7%"]
    assert "a person checked, which count too: 1" in job.printed
    assert "'true_note' is not scored" in job.said


@pytest.mark.parametrize(
    ("truth", "answer", "right"),
    [
        ("NO. 1,  Jalan", "no.1, jalan", True),
        ("18 June 2018", "2018-06-18", True),
        ("18. Juni 2018", "2018-06-18", True),
        ("June 2018", "2018-06-01", False),
        ("2018-06-18T00:00:00", "2018-06-18", True),
        ("2018-06-05", "2018-05-06", False),
        ("12,50 €", "12.5", True),
        ("12,50 EUR", "12.5", True),
        ("INV 5", "5", False),
        ("45355", "2024-03-04", True),
        ("45356", "2024-03-04", False),
        ("1", "true", True),
        ("No", "false", True),
        ("0", "true", False),
        ("1.234", "1234", False),
        ("€5", "$5", False),
        ("01234", "1234", False),
        ("-5", "5", False),
        ('{"b": [2, 1.0], "a": "X y"}', '{"a":"xy","b":[1,2],"c":null}', True),
    ],
)
def test_what_counts_as_the_same_value(job, truth, answer, right):
    found = scored(job, json.dumps({"truth": truth, "value": answer}), "value=truth", name="out.jsonl")
    assert found["right"] == right


def test_a_date_with_two_readings_is_settled_as_in_examples_or_left_out_and_counted(job):
    found = scored(job, "truth,day\n05/06/2018,2018-05-06\n05/06/2018,2018-06-05\n", "day=truth")
    assert (found["rows"], found["unclear_truth"], "'05/06/2018' may mean" in job.said) == (0, 2, True)
    found = scored(job, "truth,day\n05/06/2018,2018-05-06\n25/06/2018,2018-06-25\n", "day=truth")
    assert (found["right"], found["rows"]) == (1, 2)


def test_a_mostly_empty_list_shows_its_items_and_what_always_answering_nothing_would_score(job):
    found = scored(job, 'truth,tags,id\n,[],1\n,[],2\n,[],3\na; b,"[""a""]",4\n', "tags=truth")
    assert (found["accuracy"], found["commonest"]) == (0.75, {"value": "", "accuracy": 0.75})
    assert found["items"] == {"precision": 1.0, "recall": 0.5, "f1": 2 / 3}


def test_a_list_of_objects_is_scored_item_by_item(job):
    tea, bun = {"name": "Tea", "amount": 2}, {"name": "Bun", "amount": 3}
    pairs = [
        ([tea, tea, bun], [tea | {"name": "TEA.", "amount": 2.0, "unscored": 1}, bun | {"amount": 4}]),
        ([tea, bun], [bun, tea]),
    ]
    cells = (",".join('"' + json.dumps(each).replace('"', '""') + '"' for each in pair) for pair in pairs)
    found = scored(job, "truth,items\n" + "\n".join(cells), "items=truth")
    assert (found["accuracy"], found["items"]) == (0.5, {"precision": 3 / 4, "recall": 3 / 5, "f1": 2 / 3})
    assert found["item_fields"]["name"] == {"precision": 1, "recall": 4 / 5, "f1": 8 / 9}


def test_a_key_may_have_become_a_float(job):
    output, truth = job.file("out.csv", "id,label,error\n1,cat,\n"), job.file("truth.csv", "id,label\n1.0,cat\n")
    assert (job.command("score", output, "--truth-file", truth, "--key", "id"), "(1 of 1;" in job.printed) == (0, True)


def test_the_truth_may_be_in_another_table(job):
    output = job.file("out.csv", "path,shop,total,error\na.pdf,Acme,5,\nold/a.pdf,Bolt,6,\nc.pdf,Core,7,\n")
    rows = "path;text;total;shop\nin\\old\\a.pdf;t;6,0;Bölt\nin/a.pdf;t;5;acme\nin/z.pdf;t;1;Zed\n"
    truth = job.file("truth.csv", rows.encode("cp1252"))
    assert job.command("score", output, "--truth-file", truth, "--key", "path", "--encoding", "cp1252", "--json") == 0
    found = json.loads(job.printed)
    assert {name: each["right"] for name, each in found["fields"].items()} == {"total": 2, "shop": 1}
    assert (found["rows"], found["not_in_truth_file"], found["not_in_output"]) == (4, 1, 1)


@pytest.mark.parametrize(
    ("truth", "flags", "message"),
    [
        ("id,label\n1,cat\n1,dog\n", ["--key", "id"], "line 3 has the same 'id' as line 2"),
        ("id,label\n7,cat\n", ["--key", "id"], "no row whose 'id' is in"),
        ("id,kind\n1,cat\n", ["--key", "id"], "no column named as a field is"),
        ("id,label\n1,cat\n", [], "no column 'path', which --key names"),
    ],
)
def test_a_table_of_truth_that_does_not_fit_is_named(job, truth, flags, message):
    output = job.file("out.csv", "id,label,error\n1,cat,\n")
    assert job.command("score", output, "--truth-file", job.file("truth.csv", truth), *flags) == 2
    assert message in job.said


def test_a_rows_confidence_is_held_against_all_of_its_fields(job):
    found = scored(job, RECORDS, "day=true_day", "total=true_total")
    kept = {each["confidence"]: (each["right"], each["rows"]) for each in found["whole_row_thresholds"]}
    assert (kept[0.0], kept[0.9]) == ((2, 3), (2, 2))


def test_the_inputs_own_columns_in_a_table_of_truth_are_not_scored(job):
    job.table("id,body\n1,cat naps\n2,dog barks\n", prompt="{body}")
    job.run("--labels", "cat,dog")
    truth = job.file("truth.csv", "id,body,label\n2,dog barks,cat\n1,cat naps,cat\n")
    assert job.command("score", job.output, "--truth-file", truth, "--key", "id") == 0
    assert job.printed.startswith("Accuracy: 50.0% (1 of 2;")
