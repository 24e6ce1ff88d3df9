"""The builder, on invented files in the data sets' formats."""

import json

import pytest

from benchmarks.race import turns, workloads

PARAGRAPH = {
    "context": "The miller counted twelve sacks before sunrise.",
    "qas": [{"question": f"How many sacks? ({n})", "answers": [{"text": "twelve"}]} for n in range(4)],
}
FILES = {
    workloads.E2E: "mr,ref\n" + "".join(f'"name[Inn {n // 2}], customer rating[low]",Text {n}\n' for n in range(20)),
    workloads.BANKING77: 'text,category\n"Two\nlines",late_card\nAgain,fees\nAgain,fees\n',
    workloads.XQUAD: json.dumps({"data": [{"paragraphs": [PARAGRAPH]}]}),
    workloads.GSM8K: json.dumps({"question": "Two and two?", "answer": "2+2\n#### 4"}),
}


@pytest.fixture
def build(tmp_path):
    for (repository, file), content in FILES.items():
        (path := tmp_path / repository.partition("/")[2] / file).parent.mkdir(parents=True)
        path.write_text(content)

    def build(*options):
        assert workloads.main([str(tmp_path), str(tmp_path / "out"), *options]) == 0
        return {path.stem: turns.read_requests(path, None, None) for path in (tmp_path / "out").iterdir()}

    return build


def question(request):
    return request.body["messages"][-1]["content"]


def test_no_question_comes_twice_and_each_expects_its_own_answer(build):
    jobs = build()
    sizes = {"extract": 10, "extract-schema": 10, "describe": 10, "classify": 2, "docqa": 2, "docqa-restart": 2}
    assert {job: len({*map(question, each)}) for job, each in jobs.items()} == sizes | {
        "rewrite": 1,
        "word-problems": 1,
    }
    assert not {*map(question, jobs["docqa"])} & {*map(question, jobs["docqa-restart"])}
    assert all(each.expect == [f"Inn {int(question(each).split()[1]) // 2}"] for each in jobs["extract"])
    assert {question(each): each.expect for each in jobs["classify"]}["Two\nlines"] == ["late_card"]
    assert jobs["word-problems"][0].expect == ["4"]
    [rewrite] = jobs["rewrite"]
    assert rewrite.expect[0] in PARAGRAPH["context"] and rewrite.expect[0] not in question(rewrite)


def test_the_seed_decides_the_inputs(build):
    assert build() == build() != build("--seed", "1")
    assert build("--requests", "3")["extract"] == build()["extract"][:3]


def test_a_missing_clone_says_how_to_get_it(tmp_path, capsys):
    assert workloads.main([str(tmp_path), str(tmp_path / "out")]) == 1
    assert "git clone https://github.com/google-deepmind/xquad" in capsys.readouterr().err
