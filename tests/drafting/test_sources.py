from contextlib import closing

import pytest

from reame.drafting.calibration import Calibration
from reame.drafting.guess import Guess, History, Normalizer
from reame.drafting.lookup import PromptLookup
from reame.drafting.prediction import Prediction
from reame.drafting.similar import AnswerMemory
from reame.drafting.structure import Structure
from reame.engine.request import Request
from tests.fakes import ASSISTANT, VOCAB, FakeBackend, replying
from tests.harness import make_config, make_engine, run_all


def continuation(source, prompt, answer, length, vocab=VOCAB, normalizer=None):
    """What a source proposes if it is right each time, up to `length` tokens."""
    history = History(vocab, normalizer or Normalizer(vocab), vocab.tokenize(prompt), 0)
    for token in vocab.tokenize(answer):
        history.push(token)
    start = len(history.text)
    for _ in range(length):
        if guesses := source.guesses(history):
            history.push(max(guesses, key=lambda guess: guess.prior).token)
    return history.text[start:].decode()


def test_lookup_continues_the_longest_match_in_the_prompt_or_the_answer():
    assert continuation(PromptLookup(), "the cat sat; a hat fell. ", "the ca", 5) == "t sat"
    assert continuation(PromptLookup(), "?", "xyz12 xy", 3) == "z12"
    assert continuation(PromptLookup(), "abc", "z", 3) == ""


def test_lookup_sees_through_case_and_a_leading_space(model):
    assert (
        continuation(PromptLookup(), "We ate at the golden curry house.", 'name: "The', 2, model.vocab)
        == " golden curry"
    )


def test_similar_inputs_choose_between_earlier_answers_within_a_scope():
    normalizer, memory = Normalizer(VOCAB), AnswerMemory(VOCAB)

    def history(text, scope=""):
        return History(VOCAB, normalizer, VOCAB.tokenize(f"{text} The kind of this is: "), 0, scope)

    for text, answer in [("my card was stolen", "theft")] * 5 + [("bank transfer fees?", "price")]:
        earlier = history(text)
        for token in VOCAB.tokenize(answer):
            earlier.push(token)
        memory.add(earlier, len(earlier.tokens))
    for text, answer in ("a stolen card", "theft"), ("fees for a transfer", "price"):
        assert continuation(memory.nearest(history(text)), f"{text} The kind of this is: ", "", 5) == answer
    assert memory.nearest(history("a stolen card", "another")) is None


def test_the_archive_drafts_only_for_its_own_scope(tmp_path):
    def accepted(question, scope):
        [outcome] = run_all(engine, Request(VOCAB.tokenize(question + ASSISTANT), 40, scope=scope))
        engine.stores.worker.flush()
        return outcome.accepted_drafts

    with closing(make_engine(FakeBackend(replying("the quick brown fx jmps")), make_config(tmp_path))) as engine:
        first = accepted("1", "")
        assert accepted("2", "") > first + 10
        assert accepted("3", "other") < first + 5
        assert accepted("4", "other") > first + 10


def test_a_prediction_is_followed_from_the_start_and_after_an_edit():
    normalizer = Normalizer(VOCAB)
    source = Prediction(normalizer, [*b"fix:"], [*b"x = 1; print(x)"])
    assert continuation(source, "fix:", "", 5, normalizer=normalizer) == "x = 1"
    assert continuation(source, "fix:", "x = 22; p", 30, normalizer=normalizer) == "rint(x)"


@pytest.mark.parametrize(
    ("prompt", "answer", "expected"),
    [
        ("?", "1. Figs\n2. Plums\n", "3."),
        ("?", "  9) Figs\n\n", "  10)"),
        ("?", "Step 1: mix\n", "Step 2:"),
        ("?", "- figs\n", "-"),
        ("?", "• figs\n", "•"),
        ("?", "| a | b |\n", "| --- | --- |\n|"),
        ("?", "| a |\n|---|\n| 1 |\n", "|"),
        ("?", '[{"id": 1, "tag": "x"}, {"id": 27', ', "tag":'),
        ("?", '[{"id": 1, "tag": "x"}, {"id": 2, "tag": "never seen"', '}, {"id":'),
        ('Like {"city": "Rome", "open": true}', '{"city": "Oslo', '", "open":'),
        ('Like {"city": "Rome", "open": true}', '{"city": null, "open": false', "}"),
        ("?", '{"a": [{"b": "]"}', "]}"),
        ("?", "Plain prose.\n", ""),
    ],
)
def test_structure_proposes_what_the_form_calls_for(model, prompt, answer, expected):
    if expected.isascii():  # The fake's tokens are bytes, and structure proposes whole characters.
        assert continuation(Structure(VOCAB), prompt, answer, 30) == expected
    assert continuation(Structure(model.vocab), prompt, answer, 30, model.vocab) == expected


def test_the_archive_drafts_an_answer_that_is_nowhere_in_the_prompt_even_after_a_restart(tmp_path):
    steps = []
    for question in ("1", "2"):
        backend = FakeBackend(replying("The quick brown fox jumps over a lazy dog"))
        with closing(make_engine(backend, make_config(tmp_path))) as engine:
            run_all(engine, Request(VOCAB.tokenize(question + ASSISTANT, parse_special=True)))
        steps.append(len(backend.batches))
    assert steps[1] < steps[0] / 3
    assert engine.scheduler.stats.drafts_accepted["archive"] > 25


def test_calibration_learns_each_buckets_true_rate():
    calibration, guesses = Calibration(), [Guess("a", 1, 2.0, ("boastful",)), Guess("b", 2, -2.0, ("modest",))]
    for turn in range(600):
        calibration.learn(calibration.rank(guesses, ()), [2, 2, 1, 2, 2, 9, 2, 2, 9, 2][turn % 10])
    ranked = [(candidate.token, candidate.probability) for candidate in calibration.rank(guesses, ())]
    assert ranked == [(2, pytest.approx(0.7, abs=0.07)), (1, pytest.approx(0.1, abs=0.07))]
