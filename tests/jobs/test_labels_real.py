"""Label jobs from end to end, on SmolLM2-135M and MiniLM."""

import random

import pytest

import reame
from reame.learning import agreement

THINGS = {
    "food": ["pizza", "soup", "rice", "cheese", "bread", "pasta", "salad", "cake"],
    "car": ["tyre", "engine", "brake", "clutch", "gearbox", "bumper", "exhaust", "sedan"],
}
FRAMES = ["my {}", "a new {}", "the old {}", "cheap {}", "no {} today", "is it {}?", "bad {}", "her {}", "we got {}"]
NOUNS = ["apple", "river", "stone", "chair", "cloud", "horse", "piano", "glass", "paper", "train", "house", "shirt"]


@pytest.fixture(scope="module")
def loaded(model_path, minilm_path, tmp_path_factory):
    with reame.load("smollm2-135m", cache_dir=tmp_path_factory.mktemp("cache"), progress=False) as model:
        yield model


def things():
    rows = [(frame.format(thing), label) for label in THINGS for thing in THINGS[label] for frame in FRAMES]
    return random.Random(0).sample(rows, len(rows))


def share_right(answers, rows):
    return sum(each.label == label for each, (_, label) in zip(answers, rows, strict=True)) / len(rows)


def test_with_no_examples_the_names_take_a_long_list_and_leave_opposites_to_the_model(loaded):
    found = loaded.classify(["a ripe green fruit", "a stallion in the stable"], [*NOUNS, *THINGS["car"], "other"])
    assert [(each.label, each.answered_by) for each in found] == [("apple", "names"), ("horse", "names")]
    assert loaded.job(labels=["positive", "negative"]).report["answered_by"] == "model"
    assert loaded.job(labels=list(THINGS)).report["answered_by"] == "both"


def test_the_classifier_takes_a_job_that_it_does_well_and_doubts_strangers(loaded):
    examples, rows = things()[:60], things()[60:]
    job = loaded.job(examples=examples)
    answers = job.run([text for text, _ in rows])
    assert {each.answered_by for each in answers} == {"classifier"} and share_right(answers, rows) > 0.95
    assert not job.report["classifier"]["reads_middle_layer"]
    assert job.run(["Parliament voted to postpone the inquiry into electoral fraud."])[0].confidence < 0.3


def test_the_model_keeps_a_job_that_it_does_better(loaded):
    """The label is the first word. Each has too few examples for a classifier to tell it from the others."""
    rng = random.Random(0)
    rows = [(" ".join([noun, *rng.sample(NOUNS, 4)]), noun) for noun in NOUNS * 5]
    job = loaded.job(examples=rows[:48])
    answers = job.run([text for text, _ in rows[48:]])
    assert job.report["answered_by"] == "model", job.report
    assert {each.answered_by for each in answers} == {"model"} and share_right(answers, rows[48:]) > 0.8


def test_the_middle_layer_sees_what_the_embedder_does_not(loaded):
    """Both labels have the same words, in another order."""
    forms = {"praise": "my {} {} was not awful but great", "blame": "my {} {} was not great but awful"}
    rng = random.Random(0)
    rows = [(forms[label].format(*rng.sample(NOUNS + THINGS["car"], 2)), label) for label in [*forms] * 20]
    job = loaded.job(examples=rows[:24], answer_with="classifier")
    assert job.report["classifier"]["reads_middle_layer"], job.report
    assert share_right(job.run([text for text, _ in rows[24:]]), rows[24:]) >= 0.9


def test_the_shortcut_keeps_its_promise(loaded, monkeypatch):
    monkeypatch.setattr(agreement, "training_size", lambda label_count: 24)
    monkeypatch.setattr(agreement, "DISAGREEMENTS_ALLOWED_FOR", 8)
    texts = [text for text, _ in things()]
    quick = loaded.classify(texts, list(THINGS), shortcut=0.8)
    alone = loaded.classify(texts, list(THINGS), answer_with="model")
    assert sum(ours.label == theirs.label for ours, theirs in zip(quick, alone, strict=True)) >= 0.8 * len(texts)
    assert sum(each.answered_by == "classifier" for each in quick) > len(texts) / 4
