import json

import pytest

from reame.jobs.prompt import Prompt

STRING = {"type": "string"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ('id,text\n007,"a\nb"\n"008",c', 'id,text,answer,error\n007,"a\nb","a\nb",\n"008",c,c,\n'),
        ("\ufeffid;text\r\n1,5;a\r\n", "\ufeffid;text;answer;error\r\n1,5;a;a;\r\n"),
        ('id\ttext\n5" disk\ta, b\n', 'id\ttext\tanswer\terror\n5" disk\ta, b\t"a, b"\t\n'),
        ("id,text\r1,a\r", "id,text,answer,error\r\n1,a,a,\r\n"),
        ("Q3 report,\n\nid, Text \n1,a\n", "Q3 report,\n\nid, Text ,answer,error\n1,a,a,\n"),
        ("Text\nid,text\n1,a\n", "Text\nid,text,answer,error\n1,a,a,\n"),
        ("Sales, north, 2024\nid;text\n1;a\n", "Sales, north, 2024\nid;text;answer;error\n1;a;a;\n"),
        ("sep=;\nid;text\n1;a\n", "sep=;\nid;text;answer;error\n1;a;a;\n"),
        ("id,text\n\n1,a\n,\n2,\n", "id,text,answer,error\n,,,\n1,a,a,\n,,,\n2,,,\n"),
        ("text,note\na\n", "text,note,answer,error\na,,a,\n"),
        ("id,text\n1,a,\n2,b,\n", "id,text,answer,error\n1,a,a,\n2,b,b,\n"),
        ("text\na, b\n", 'text;answer;error\na, b;"a, b";\n'),
        ('text\n"a, b"\ntext\n', 'text,answer,error\n"a, b","a, b",\ntext,text,\n'),
        ("text,answer,Error\na,b,c\n", "text,answer,Error,reame_answer,reame_error\na,b,c,a,\n"),
    ],
)
def test_rows_come_back_as_they_were_saved(job, given, expected):
    job.table(given)
    assert job.run() == 0
    assert job.text == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "is empty"),
        ("id,text\n", "no rows to answer"),
        ("Report\nid;test\n1;a\n", "line 2: there is no column 'text', which --prompt names. The columns are 'id', "),
        ("id,kind\n1,text\n2,image\n", "the rows above it look like data"),
        ("text,text\na,b\n", "columns 1 and 2 are both named"),
        ('id,text\n1,"a\nb"\n2,c, d\n', "line 4: 3 cells under a header of 2"),
        ("id,text,note\n1,a,\n2,b, c,\n", "line 3: 4 cells"),
        ("id,text,note\n1,b, c,\n2,a,\n", "line 2: 4 cells"),
        ('id,text\n1,a\n2,"b\n3,c\n', "line 3: unexpected end of data"),
        ("id,text\n1,a\n2,é\n".encode("cp1252"), "line 3: the byte 0xE9 is not utf-8 text"),
        ("id,text\n1,a\n".encode("utf-16"), "--encoding"),
    ],
)
def test_a_bad_table_is_named_before_anything_is_made(job, given, message):
    job.table(given)
    assert message in job.refuses("--limit", 1)
    assert not job.journal.exists()


def test_the_layout_can_be_given(job):
    job.table("made:today\nid:text\n1:a:\n")
    assert job.run("--delimiter", ":", "--header-line", 2) == 0
    assert job.text == "made:today\nid:text:answer:error\n1:a:a:\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_give_marked_utf8(job, encoding):
    job.table("text\né\n".encode(encoding))
    job.answer = lambda prompt: "日本"
    assert job.run("--encoding", encoding) == 0
    assert job.text == "\ufefftext,answer,error\né,日本,\n"


def test_formulas_stay_text_but_only_in_answers(job):
    cells = ["=1+1", "+44 20", "-2+3", "@SUM(A1)", " =A1", "-5.5", "a=b"]
    job.table("\n".join(["text", *cells]))
    assert job.run() == 0
    assert [row["text"] for row in job.rows] == cells
    assert [row["answer"] for row in job.rows] == ["'=1+1", "'+44 20", "'-2+3", "'@SUM(A1)", "'=A1", "-5.5", "a=b"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{a} and { a }", "{b} and {b}"),
        ("{{a}} {a}", "{a} {b}"),
        ('{"x": {"y": 1}} {a}', '{"x": {"y": 1}} {b}'),
        ('{{"x": {{"y": {a}}}}}', '{"x": {"y": {b}}}'),
        ('{"x": {a}}', '{"x": {b}}'),
        ("{} } {a} {", "{} } {b} {"),
        ("{unit price (€): net}", "3"),
    ],
)
def test_braces(source, expected):
    assert "".join(Prompt(source).of_cells(["{b}", "3"], {"a": 0, "unit price (€): net": 1})) == expected


def test_a_prompt_must_name_a_column(job):
    job.table("text\na\n", prompt="{{text}}")
    assert "names no column" in job.refuses()


def test_each_field_has_a_column(job):
    job.table("text\na 1.5\n")
    job.answer = lambda prompt: '{"text": "=x", "price": 1.50, "tags": ["é"], "error": null, "ok": true}'
    fields = {"text": STRING, "price": {"type": "number"}, "tags": {}, "error": {}, "ok": {}, "optional": STRING}
    assert job.run(*job.schema(properties=fields), "--best-of", 3, "--vote-on", "price", "--system", "Be brief.") == 0
    header, row = job.text.splitlines()
    assert header == "text,reame_text,price,tags,reame_error,ok,optional,consensus,confidence,answered_by,error"
    assert row.startswith('a 1.5,\'=x,1.50,"[""é""]",,true,,2,') and row.endswith(",model,")
    [body] = job.bodies
    assert (body["temperature"], body["messages"][0]["content"]) == (0, "Be brief.")


def test_a_schema_without_fixed_fields_keeps_the_whole_answer(job):
    job.table("text\na\n")
    job.answer = lambda prompt: '{"a": "x", "b": "y"}'
    assert job.run(*job.schema(type="object", properties={"a": STRING}, additionalProperties=True)) == 0
    assert (job.rows[0]["a"], json.loads(job.rows[0]["answer"])["b"]) == ("x", "y")

    job.output.unlink()
    job.answer = lambda prompt: '"no"'
    assert job.run(*job.schema(enum=["yes", "no"])) == 0
    assert (list(job.rows[0]), job.rows[0]["answer"]) == (
        ["text", "answer", "confidence", "answered_by", "error"],
        "no",
    )


def test_a_required_field_needs_no_description(job):
    job.table("text\na\n")
    job.answer = lambda prompt: '{"a": "x", "b": 1}'
    assert job.run(*job.schema(properties={"a": STRING}, required=["a", "b"])) == 0
    assert (job.rows[0]["a"], json.loads(job.rows[0]["answer"])["b"]) == ("x", 1)


def test_a_bad_schema_or_vote_is_refused(job):
    job.table("text\na\n")
    assert "schema" in job.refuses(*job.schema(type="string", minLength=2, maxLength=1))
    assert "fields are a" in job.refuses(*job.schema(properties={"a": STRING}), "--best-of", 3, "--vote-on", "b")


def test_a_cut_off_record_fails_until_the_limit_is_raised(job):
    job.table("text\na\nmuch longer\n")
    job.answer = lambda prompt: '{"a": "much longer"}' if "much" in prompt else '{"a": ""}'
    schema = job.schema(properties={"a": STRING})
    assert job.run(*schema, "--max-tokens", 12) == 1
    assert [(row["a"], "cut off" in row["error"]) for row in job.rows] == [("", False), ("", True)]
    assert job.run(*schema, "--max-tokens", 40) == 0
    assert (job.asked, job.rows[1]["a"]) == (["much longer"], "much longer")


def test_cut_off_text_is_kept_counted_and_redone_under_a_higher_limit(job):
    job.table("text\nlonger\na\n")
    assert job.run("--max-tokens", 3) == 0
    assert (job.rows[0]["answer"], "cut off at the token limit: 1" in job.said) == ("lon", True)
    assert (job.run("--max-tokens", 3), job.asked) == (0, [])
    assert (job.run(), job.asked, job.rows[0]["answer"]) == (0, ["longer"], "longer")


def test_trying_a_higher_limit_on_a_few_rows_keeps_the_other_cut_off_answers(job):
    job.table("text\nlonger\na\nlongest\nb\n")
    job.run("--max-tokens", 3)
    assert job.run("--limit", 1) == 0
    assert [row["answer"] for row in job.rows] == ["longer", "a", "lon", "b"]
    assert (job.run(), job.asked, job.rows[2]["answer"]) == (0, ["longest"], "longest")
