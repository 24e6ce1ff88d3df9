import pytest

import reame
from reame.documents import support
from reame.errors import OptionError, ReameError
from reame.jobs.files.spec_files import load_spec
from reame.jobs.fit import fit
from reame.jobs.folder import JobFolder
from reame.jobs.parsing import spec_of
from reame.jobs.questions import NOT_TOLD
from reame.service.events import Caller
from reame.service.reader import Reader
from tests.cache.support import files_holding
from tests.fake_reader import FakeReader
from tests.fakes import last_user_message, replying
from tests.harness import serving

RENT = "The rent is 1,450 pounds a month."
SOURCE = {"path": "lease.txt", "page": 2, "text": RENT, "quote": RENT}
QUESTION, UNRELATED = "What is the rent?", "Who wrote Hamlet?"
SCHEMA = {"type": "object", "properties": {"rent": {"type": "string"}}, "required": ["rent"]}


@pytest.fixture
def docs(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "lease.txt").write_text(f"Signed in Leeds.\f{RENT}")
    (folder / "boiler.txt").write_text("Error E4 means low pressure.")
    return str(folder)


def ask(service, question=QUESTION, scope="", **options):
    return fit(service, spec_of(options), Caller(scope)).one(["", question, ""], Caller(scope))


def test_an_answer_comes_with_the_passages_that_the_model_read(open_fake, docs):
    prompts = set()
    service = open_fake(replying(lambda prompt: prompts.add(last_user_message(prompt)) or "1450 pounds"))
    answer = ask(service, docs=docs)
    assert (answer.value, answer.sources) == ("1450 pounds", [SOURCE])
    [prompt] = prompts
    assert RENT in prompt and prompt.endswith(QUESTION) and "E4" not in prompt
    assert len(ask(service, docs=docs, passages=3).sources) == 3


@pytest.mark.parametrize("options", [{}, {"schema": SCHEMA}, {"labels": ["yes", "no"]}])
def test_a_question_on_something_else_needs_no_model(open_fake, docs, options):
    service = open_fake()
    answer = ask(service, UNRELATED, docs=docs, **options)
    assert (answer.value, answer.sources, answer.tokens.prompt) == (None if options else NOT_TOLD, [], 0)
    assert not service.rows_answered


def test_an_answer_that_goes_round_in_circles_ends_soon(open_fake, docs):
    service = open_fake(replying(f"{RENT} " * 200))
    assert ask(service, docs=docs, passages=1).tokens.completion == 170
    assert ask(service, docs=docs, passages=1, max_tokens=200).tokens.completion == 200


def test_an_invented_answer_is_withheld(open_fake, docs):
    answer = ask(open_fake(replying("It is 900 pounds.")), "What is the garage rent a week?", docs=docs)
    assert (answer.value, answer.sources) == (NOT_TOLD, []) and answer.tokens.completion


@pytest.mark.parametrize(
    ("answer", "supported"),
    [
        ("According to the text, you pay 1450 pounds.", True),
        ("No.", True),
        ("1. 1,450 pounds\n2. a month", True),
        ("You pay 1,540 pounds a month.", False),
        ("You pay Mr Smith pounds a month.", False),
        ("That depends on local prices.", False),
    ],
)
def test_a_question_in_other_words_needs_an_answer_from_the_passage(answer, supported):
    assert support.is_supported(answer, "What do I pay?", [RENT]) == supported


@pytest.mark.parametrize(("code", "relevant"), [("e-04", True), ("E9", False), ("E4 or E9", True), ("Q3", True)])
def test_a_passage_on_another_code_is_not_relevant(code, relevant):
    assert support.is_relevant(f"What does {code} mean?", ["Error E4 means low pressure."], 0.9) == relevant


def test_records_and_labels_have_sources_and_quotes_come_only_from_passages(open_fake, docs):
    service = open_fake(replying('{"rent": "1,450 pounds"}'))
    answer = ask(service, docs=docs, schema=SCHEMA, quote=["rent"])
    assert (answer.value, answer.sources) == ({"rent": "1,450 pounds"}, [SOURCE])
    service = open_fake(replying('{"rent": "What is"}'), "cache.answers=false")
    assert (ask(service, docs=docs, schema=SCHEMA, quote=["rent"]).value["rent"] or "") in RENT
    answer = ask(open_fake(replying("no")), docs=docs, labels=["yes", "no"])
    assert (answer.label, answer.sources) == ("no", [SOURCE])


def test_a_job_that_may_not_use_the_cache_leaves_nothing(open_fake, docs, tmp_path):
    service = open_fake(replying("1450"))
    assert ask(service, docs=docs, cache_prompt=False).sources == [SOURCE]
    assert not files_holding(tmp_path / "cache", b"rent")
    for options in {}, {}, {"scope": "other"}, {"cache_salt": "salt"}:
        ask(service, docs=docs, **options)
    assert len(list(tmp_path.glob("cache/indexes-v2/*.sqlite"))) == 3


def test_an_empty_folder_is_noted(open_fake, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    job = fit(open_fake(), spec_of({"docs": str(empty)}), Caller())
    assert "no file" in job.report["notes"][0] and job.one(["", QUESTION, ""], Caller()).value == NOT_TOLD


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"docs": "no such folder"}, "does not exist"),
        ({"docs": __file__}, "is a file"),
        ({"docs": ".", "examples": [("a", "b")]}, "`examples` does not go with `docs`"),
        ({"docs": ".", "schema": SCHEMA, "sources": True}, "`sources` does not go with `docs`"),
        ({"answer_with": "reader"}, "`answer_with` needs"),
        ({"docs": ".", "answer_with": "names"}, "model or reader"),
        ({"docs": ".", "answer_with": "reader", "instructions": "Be brief."}, "reader does not go with `instructions`"),
        ({"passages": 2, "labels": ["a", "b"], "shortcut": 0.9}, "`shortcut` does not go with `passages`"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, said):
    with pytest.raises(OptionError, match=said):
        fit(None, spec_of(options), Caller())


def test_a_served_job_follows_its_folder_and_no_request_may_name_one(open_fake, docs, tmp_path):
    (jobs := tmp_path / "jobs").mkdir()
    (jobs / "flat.yaml").write_text("docs: ../docs")
    service = open_fake(replying("See the lease."))
    service.named.folder = JobFolder(jobs, lambda path, on_read: load_spec({}, path))
    with serving(service, service.config) as client:
        [row] = client.post("/v1/jobs/flat", input=QUESTION).json["data"]
        assert (row["value"], row["sources"]) == ("See the lease.", [SOURCE])
        assert client.chat(QUESTION, model="flat").json["reame"]["sources"] == [SOURCE]
        (tmp_path / "docs/lease.txt").write_text("The rent is nothing.")
        [row] = client.post("/v1/jobs/flat", input=[QUESTION]).json["data"]
        assert row["sources"][0]["text"] == "The rent is nothing."
        assert client.post("/v1/extract", input=QUESTION, schema=SCHEMA, docs=docs).status == 400


def test_passages_shorten_a_rows_longest_cell(open_fake):
    text = "\n\n".join([*(f"Clause {number} is of no use to anyone. " * 9 for number in range(30)), RENT])
    job = fit(open_fake(), spec_of({"prompt": "Q: {question}\n{text}", "passages": 1}), Caller())
    answer = job.one(job.prompt.around([QUESTION, text]), Caller())
    assert answer.value == f"Q: {QUESTION}\n{RENT}"
    with pytest.raises(OptionError, match="needs a question"):
        job.one(["", text, ""], Caller())


def test_the_model_and_the_index_forget_what_leaves_the_folder(open_fake, docs, tmp_path):
    (secret := tmp_path / "docs/safe.txt").write_text("The safe's password is zebrawood.")
    service = open_fake(replying(lambda prompt: "zebrawood" if "zebrawood" in prompt else "1450 pounds"))
    assert ask(service, "What is the safe's password?", docs=docs).value == "zebrawood"
    service.engine.stores.worker.flush()
    assert any(name.startswith("answers") for name in files_holding(tmp_path / "cache", b"zebrawood"))
    secret.unlink()
    assert ask(service, docs=docs).value == "1450 pounds"
    assert not files_holding(tmp_path / "cache", b"zebrawood")


def test_a_link_out_of_the_folder_is_read_only_if_asked(open_fake, docs, tmp_path):
    (tmp_path / "salary.txt").write_text("The salary is 900.")
    (tmp_path / "docs/link.txt").symlink_to(tmp_path / "salary.txt")
    service, question = open_fake(replying("900")), "What is the salary?"
    assert ask(service, question, docs=docs, follow_links=True).sources[0]["path"] == "link.txt"
    assert "salary" not in str(ask(service, question, docs=docs).sources)


def with_reader(service, margin, words="1,450 pounds"):
    service.reader = FakeReader({"": {words: margin}})
    return service


@pytest.mark.parametrize(
    ("margin", "written", "value", "answered_by", "asks_model"),
    [
        (12, "", "1,450 pounds", "reader", False),
        (0, "It is 1450 pounds.", "It is 1450 pounds.", "both", True),
        (0, "It is 900 pounds.", "1,450 pounds", "reader", True),
        (0, "The rent is not 1450 pounds.", "1,450 pounds", "reader", True),
        (-9, "It is 900 pounds.", NOT_TOLD, None, True),
    ],
)
def test_the_reader_and_the_model_check_each_other(open_fake, docs, margin, written, value, answered_by, asks_model):
    answer = ask(with_reader(open_fake(replying(written)), margin), docs=docs)
    assert (answer.value, answer.answered_by, answer.tokens.prompt > 0) == (value, answered_by, asks_model)
    assert answer.sources == ([SOURCE] if answered_by else [])


def test_confidence_rises_with_the_readers_margin_and_the_models_agreement(open_fake, docs):
    cases = (0, "It is 900."), (0, "1450 pounds"), (15, "")
    answers = [
        ask(with_reader(open_fake(replying(written), "cache.answers=false"), margin), docs=docs)
        for margin, written in cases
    ]
    assert 0.35 < answers[0].confidence < answers[1].confidence < 0.9 < answers[2].confidence


def test_a_hopeless_question_needs_no_model(open_fake, docs):
    answer = ask(with_reader(open_fake(), -12), "What is the garage rent?", docs=docs)
    assert (answer.value, answer.tokens.prompt) == (NOT_TOLD, 0)


@pytest.mark.parametrize(
    ("question", "written", "value"),
    [
        ("Is the rent 1,450 pounds?", "Yes, it is.", "Yes, it is."),
        ("Is the rent 900 pounds?", "No.", "No."),
        ("Is the rent 900 pounds a month?", "Yes.", RENT),
        ("Is the rent 1,450 pounds?", "No, the rent is not 1,450 pounds.", RENT),
    ],
)
def test_a_yes_or_no_that_contradicts_its_quote_gives_way_to_it(open_fake, docs, question, written, value):
    answer = ask(with_reader(open_fake(replying(written)), 8), question, docs=docs)
    assert (answer.value, answer.sources[0]["quote"]) == (value, RENT) and answer.confidence < 0.9


@pytest.mark.parametrize(
    ("question", "options"),
    [("Summarise the rent.", {}), ("How do I pay the rent?", {}), (QUESTION, {"answer_with": "model"})],
)
def test_the_model_alone_answers_what_no_span_can(open_fake, docs, question, options):
    service = with_reader(open_fake(replying("Pay 1450 pounds a month.")), 15)
    answer = ask(service, question, docs=docs, **options)
    assert (answer.value, answer.answered_by, answer.sources) == ("Pay 1450 pounds a month.", "model", [SOURCE])
    assert 0 < answer.confidence < 0.9 and not service.reader.pairs_read


def test_with_instructions_the_model_words_the_answer(open_fake, docs):
    answer = ask(with_reader(open_fake(replying("1450 livres")), 15), docs=docs, instructions="Answer in French.")
    assert answer.value == "1450 livres"


def test_the_reader_alone_never_asks_the_model(open_fake, docs):
    for question, value in (QUESTION, "1,450 pounds"), ("Is the rent high?", RENT):
        answer = ask(with_reader(open_fake(), 8), question, docs=docs, answer_with="reader")
        assert (answer.value, answer.answered_by, answer.tokens.prompt) == (value, "reader", 0)
    with pytest.raises(OptionError, match="only English"):
        ask(open_fake(), docs=docs, answer_with="reader")


def test_a_reader_that_cannot_be_fetched_leaves_the_question_to_the_model(open_fake, docs, monkeypatch, caplog):
    def offline(name):
        raise ReameError("No network.")

    monkeypatch.setattr("reame.service.encoder.resolve", offline)
    service = open_fake(replying("1450 pounds"))
    service.reader = Reader(service.runtime, service.config)
    assert [ask(service, docs=docs).answered_by for _ in range(2)] == ["model", "model"]
    assert caplog.text.count("No network.") == 1


def test_an_answer_holds_until_its_passages_change(open_fake, docs, tmp_path):
    service, row = open_fake(replying("1450")), ["", QUESTION, ""]
    spec = spec_of({"docs": docs, "passages": 1})
    answer = fit(service, spec, Caller()).one(row, Caller())
    (tmp_path / "docs/boiler.txt").write_text("Error E4 means high pressure.")
    assert fit(service, spec, Caller()).still_holds(row, answer, Caller())
    (tmp_path / "docs/lease.txt").write_text("The rent is 1,500 pounds a month.")
    assert not fit(service, spec, Caller()).still_holds(row, answer, Caller())


def test_the_real_models_answer_or_decline(model_path, minilm_path, reader_path, docs, tmp_path):
    (tmp_path / "docs/boiler.txt").write_text("Error E4 means low water pressure. The boiler weighs 31 kg.")
    (tmp_path / "docs/fan.txt").write_text("The fan's default delay is 45 seconds.\nIts timer has 12 steps.")
    questions = ["How much is the rent?", "What is the default delay?", "How much does the pump weigh?", UNRELATED]
    with reame.load(model_path, cache_dir=tmp_path / "cache", settings={"model.threads": 1}) as model:
        rent, delay, pump, unrelated = model.job(docs=docs, max_tokens=24).run(questions)
        assert "1,450" in rent.value and rent.sources == [SOURCE]
        assert (delay.value, delay.sources[0]["quote"]) == ("45 seconds", "The fan's default delay is 45 seconds.")
        assert pump.value == unrelated.value == NOT_TOLD
        [record] = model.job(docs=docs, labels=["cheap", "dear"]).run("What does my flat cost?")
        assert record.sources[0] == SOURCE
