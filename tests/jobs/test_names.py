"""The labels' names as an answerer of jobs. To the fake embedder, a text is like a name that shares its words."""

import json

import numpy as np
import pytest

from reame.errors import InvalidRequest, ReameError
from reame.jobs.fit import fit
from reame.jobs.parsing import spec_of
from reame.service.events import Caller
from tests.fake_embedder import FakeEmbedder
from tests.fakes import ASSISTANT, VOCAB, VOCAB_SIZE, FakeBackend, replying
from tests.harness import fake_service, make_config
from tests.jobs.test_labels import answers, ask

TREES = "oak ash elm fir yew box bay fig lime pine beech birch cedar hazel holly larch maple olive plane rowan teak"
MANY = TREES.split()
FEW = ["oak", "pine", "teak", "yew", "fig"]


def answer(job, text):
    return job.one(job.row_of(text, "the text", "text"), Caller())


def leaning_to(letter):
    """A model that slightly prefers the label with this first letter, for a text that ends in "!"."""

    def mind(tokens, fingerprint):
        logits = np.zeros(VOCAB_SIZE, np.float32)
        last_turn = VOCAB.text(tokens).rpartition(ASSISTANT)[2]
        logits[ord(letter)] = 3 if '!"' in last_turn else 0
        return logits

    return mind


@pytest.mark.parametrize(
    "examples", [[], [["a tall tree", "pine"]], [[f"{name} {n}", name] for name in MANY for n in "1234"]]
)
def test_many_labels_are_answered_without_loading_the_model(tmp_path, examples):
    with fake_service(FakeBackend(), make_config(tmp_path), lazy=True) as service:
        job = fit(service, spec_of({"labels": MANY, "examples": examples}), Caller())
        found, answerer = answer(job, "one maple"), "classifier" if len(examples) > 40 else "names"
        assert (found.value, found.answered_by, job.report["answered_by"]) == ("maple", answerer, answerer)
        assert not service.runtime.is_loaded


def test_with_few_labels_the_names_and_the_model_each_decide_where_the_other_is_torn(open_fake):
    job = fit(open_fake(leaning_to("p")), spec_of({"labels": FEW}), Caller())
    found = [answer(job, text) for text in ("oak or pine!", "teak from one very old tall dark wet far wood!", "yew")]
    assert [(each.value, each.answered_by) for each in found] == [
        ("pine", "model"),
        ("teak", "names"),
        ("yew", "names"),
    ]
    assert found[1].tokens.prompt > 0 and found[2].tokens.prompt == 0
    assert job.report["answered_by"] == "both" and "answer together" in job.report["notes"][0]


def test_every_front_gives_the_same_answer_and_a_stored_one_is_weighed_alike(open_fake):
    service, text = open_fake(leaning_to("p")), "teak from one very old tall dark wet far wood!"
    [listed] = answers(service, [text], labels=FEW)["data"]
    [choice], _, extras = ask(service, text, labels=FEW)
    assert (choice.text, extras["answered_by"], extras["stored_answer"]) == ("teak", "names", True)
    assert (listed["label"], listed["confidence"]) == ("teak", extras["confidence"])


@pytest.mark.parametrize("fields", [{"answer_with": "model"}, {"logprobs": True}, {"n": 2}, {"shortcut": 0.9}])
def test_some_options_follow_the_model_alone(open_fake, fields):
    choices, _, extras = ask(open_fake(replying("fig"), cells=4096), "maple", labels=MANY, **fields)
    assert (choices[0].text, extras["answered_by"]) == ("fig", "model")
    assert np.max(extras["confidence"]) < 0.9


def test_the_names_can_be_chosen_and_refuse_what_needs_the_model(open_fake):
    service = open_fake(replying("a"))
    assert ask(service, "b", labels=["a", "b"]).choices[0].text == "a"
    assert ask(service, "b", labels=["a", "b"], answer_with="names").choices[0].text == "b"
    with pytest.raises(InvalidRequest, match="`logprobs`"):
        ask(service, "b", labels=["a", "b"], answer_with="names", logprobs=True)


def test_the_prompts_wording_is_not_compared_with_the_names(open_fake):
    spec = spec_of({"labels": MANY, "prompt": "Oak, oak or not oak: {text}"})
    assert answer(fit(open_fake(), spec, Caller()), "elm").value == "elm"


def test_one_example_teaches_its_own_kind_and_leaves_the_other_labels_alone(open_fake):
    job = fit(open_fake(), spec_of({"labels": MANY, "examples": [["green needles all year", "pine"]]}), Caller())
    assert [answer(job, f"green {name}").value for name in MANY] == MANY
    assert answer(job, "needles all year").value == "pine"


def test_a_set_of_labels_is_found_sentence_by_sentence_and_checks_the_models_list(open_fake):
    def listed(service, labels):
        return json.loads(ask(service, "One oak. One pine.", labels=labels, multi=True).choices[0].text)

    def unsure(tokens, at):
        return 0.2 * np.sign(lists_too_many(tokens, at))

    lists_too_many = replying('["oak", "teak", "pine"]')
    assert listed(open_fake(), MANY) == ["oak", "pine"]
    assert listed(open_fake(unsure, cells=4096), FEW) == ["oak", "pine"]


def test_without_the_embedder_the_model_answers_and_the_report_says_why(open_fake):
    def fail(resources):
        raise ReameError("No network.")

    service = open_fake(replying("fig"))
    del service.embedder.identity
    service.embedder._load = fail
    job = fit(service, spec_of({"labels": FEW}), Caller())
    assert answer(job, "oak").value == "fig" and "No network" in job.report["notes"][0]


@pytest.mark.parametrize("is_available", [True, False])
def test_a_foreign_text_goes_to_the_multilingual_embedder_or_is_unsure(open_fake, is_available):
    def fail(resources):
        raise ReameError("No network.")

    service, multilingual = open_fake(), FakeEmbedder(identity=b"multilingual")
    if not is_available:
        del multilingual.identity
        multilingual._load = fail
    service.embedder.suited_to = lambda texts: multilingual if "schöner" in texts[0] else service.embedder
    job = fit(service, spec_of({"labels": MANY}), Caller())
    assert answer(job, "this schöner teak").confidence > 0.5 and multilingual.backend.texts_embedded == 0
    found = answer(job, "schöner teak")
    assert found.value == "teak"
    assert (found.confidence > 0.5, multilingual.backend.texts_embedded > 0) == (is_available, is_available)
