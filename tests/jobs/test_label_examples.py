"""What a label job learns from its examples, what it keeps, and how sure it is."""

import random

import numpy as np
import pytest

from reame.errors import BackendError, ReameError
from reame.jobs.fit import fit
from reame.jobs.spec import Example, JobSpec
from reame.learning import agreement
from reame.service.events import Caller
from tests.fakes import ASSISTANT, VOCAB, last_user_message, replying
from tests.harness import wait_until
from tests.jobs.test_labels import WORDS, ask, knows_pets, pets

PARITY = [(f"{number}x", ["is even", "is odd"][number % 2]) for number in range(100, 160)]
knows_parity = replying(lambda prompt: ["is even", "is odd"][last_user_message(prompt)[9:10] in "13579"])


def job_of(service, pairs=(), **options):
    examples = tuple(Example(*pair, f"line {line}") for line, pair in enumerate(pairs, 2))
    return fit(service, JobSpec(examples=examples, **options), Caller())


def answer(job, text):
    return job.one(["", text, ""], Caller())


def test_the_models_errors_are_no_measurement_and_the_token_limit_is_in_the_name(open_fake):
    service = open_fake(knows_parity)
    report = job_of(service, PARITY, max_tokens=1).report
    assert report["comparison"] == {"examples": 0, "classifier_right": 0, "model_right": 0, "model_failed": 6}
    assert "The token limit cut the label off" in report["notes"][0]
    assert job_of(service, PARITY).report["answered_by"] == "model"


def test_a_verdict_from_a_passing_failure_is_not_kept(open_fake):
    def fail(batch):
        raise BackendError("Not now.")

    service = open_fake(knows_parity)
    service.backend.before_run = fail
    assert "Not now." in job_of(service, PARITY).report["notes"][0]
    service.backend.before_run = lambda batch: None
    assert job_of(service, PARITY).report["comparison"]["model_failed"] == 0


def test_copies_in_another_case_do_not_flatter_the_classifier(open_fake):
    rng = random.Random(0)
    pairs = [("".join(rng.choices("abcdefgh ", k=30)).strip(), rng.choice("ab")) for _ in range(60)]
    copies = [(text.upper(), label) for text, label in pairs]
    assert job_of(open_fake(), pairs + copies, answer_with="classifier").report["classifier"]["accuracy"] < 0.7


def test_a_label_whose_texts_all_fill_in_one_form_is_still_measured(open_fake):
    forms = {
        "a": "purr and claw, it says of order",
        "b": "the bark and the bone came with",
        "c": "hay for a mule in box",
    }
    pairs = [(f"{form} {number}", label) for label, form in forms.items() for number in range(100, 108)]
    assert job_of(open_fake(), pairs, answer_with="classifier").report["classifier"]["accuracy"] == 1


@pytest.mark.parametrize("count", [4, 60])
def test_a_text_with_two_labels_is_named_and_is_not_sure(open_fake, count):
    job = job_of(open_fake(replying(knows_pets)), [("purr claw", "dog"), ("purr  claw", "cat"), *pets(count)])
    assert "'purr claw' has different labels: 'dog' (line 2) and 'cat' (line 3)" in job.report["notes"][-1]
    assert answer(job, "purr claw").confidence <= 0.5


def test_examples_too_long_for_the_embedder_and_for_the_model_still_teach(open_fake):
    job = job_of(open_fake(cells=512), [(f"{text} " * 40, label) for text, label in pets(45)])
    assert job.report["classifier"]["accuracy"] == 1
    assert answer(job, "bark bone " * 300).label == "dog"


@pytest.mark.parametrize("options", [{}, {"answer_with": "model"}])
def test_a_text_unlike_any_example_gets_a_low_confidence(open_fake, options):
    for _ in "fitted", "stored":
        job = job_of(open_fake(replying(knows_pets)), pets(60), **options)
        assert answer(job, "quarterly tax returns are due in april unless the cat has a claw").confidence < 0.3
        assert min(answer(job, text).confidence for text, _ in pets(5, seed=1)) > 0.6


def test_with_few_examples_a_sure_classifier_overrules_an_unsure_model(open_fake):
    job = job_of(open_fake(lambda tokens, at: 0 * replying("")(tokens, at)), pets(20))
    assert [answer(job, text).label for text in ("purr claw 1", "bark bone 1")] == [*WORDS]
    assert job.report["answered_by"] == "both"


def test_a_job_that_needs_no_classifier_runs_without_the_embedder(open_fake):
    def fail(resources):
        raise ReameError("No network.")

    service = open_fake(replying(knows_pets))
    del service.embedder.identity
    service.embedder._load = fail
    job = job_of(service, pets(20))
    assert answer(job, "purr").label == "cat" and "No network." in job.report["notes"][0]
    with pytest.raises(ReameError, match="No network"):
        job_of(service, pets(60))


class ParityLayer:
    dimensions = 2

    def embed(self, texts, abandoned):
        return np.eye(2, dtype=np.float32)[[int(text[2]) % 2 for text in texts]]

    def close(self):
        pass


def test_the_shortcut_chooses_the_middle_layer_and_keeps_its_answers(open_fake, monkeypatch):
    def notes_and_asked():
        service, notes = open_fake(knows_parity), []
        service.middle_layer = ParityLayer()
        job = job_of(service, labels={"even": "", "odd": ""}, shortcut=0.9)
        list(job.run([["", f"{number}x", ""] for number in range(100, 500)], Caller(), say=notes.append))
        return " ".join(notes), service.rows_answered["model"]

    knows_parity = replying(lambda prompt: ["even", "odd"][last_user_message(prompt)[9:10] in "13579"])
    monkeypatch.setattr(agreement, "training_size", lambda label_count: 40)
    monkeypatch.setattr(agreement, "DISAGREEMENTS_ALLOWED_FOR", 5)
    notes, asked = notes_and_asked()
    assert "middle layer" in notes and asked == 40 + 50
    assert notes_and_asked()[1] == 50


def test_the_text_is_in_the_models_turn_unless_there_are_examples(open_fake):
    job = job_of(open_fake(), labels=dict.fromkeys(WORDS, ""))
    assert VOCAB.text(job.tokens_of(["hi"], Caller())).endswith(f'{ASSISTANT}Text: "hi"\nLabel:')
    assert VOCAB.text(job_of(open_fake(), pets(4)).tokens_of(["hi"], Caller())).endswith(f"{ASSISTANT}Label:")


@pytest.mark.parametrize("recurrent", [False, True])
def test_without_the_cache_the_probes_share_the_prompt_and_leave_nothing(open_fake, tmp_path, recurrent):
    service = open_fake(recurrent=recurrent, slots=32)
    labels = {f"label {letter}": "a long description " * 3 for letter in "abcdefgh"}
    usage = ask(service, labels=labels, cache_prompt=False).usage
    assert usage.cached == 0
    # Here a token is a byte, so the sixteen probes are nearly as long as the prompt.
    assert service.engine.snapshot().stats.prompt_tokens_computed < 2 * usage.prompt
    wait_until(lambda: service.backend.used == 0)
    assert not list(tmp_path.rglob("*.job"))
    assert ask(service, labels=labels).usage.cached < usage.prompt
