"""The labels' names as an answerer, on an embedder that knows a few words."""

import re

import numpy as np
import pytest

from reame.learning import calibration, names
from reame.learning.classifier import train

MEANINGS = {"money": 0, "banking": 0, "tyre": 1, "car": 1, "soup": 2, "food": 2, "good": 3, "bad": 3, "moon": 4}
TOPICS = dict.fromkeys(["banking", "car", "food"], "")


def embed(texts):
    vectors = np.zeros((len(texts), 8), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in re.findall(r"\w+", text.lower()):
            vector[MEANINGS.get(word, 7)] += 1 if word in MEANINGS else 0.05
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def labels_given(found, *texts):
    return [scored.label for scored in found.score(embed(texts))]


@pytest.mark.parametrize(
    ("labels", "choice"),
    [
        (TOPICS, "both"),
        ({"good": "", "bad": ""}, "model"),
        ({"car": "", "food": ""}, "both"),
        (dict.fromkeys("ABCDE", ""), "model"),
        ({"A": "money", "B": "car", "C": "food"}, "both"),
        ({f"topic_{number}": "" for number in range(21)}, "names"),
        ({f"C{number}": "" for number in range(21)}, "model"),
        (dict.fromkeys("銀車食旅", ""), "both"),
    ],
)
def test_the_labels_alone_decide_who_answers(labels, choice):
    assert names.choose(labels, embed)[0] == choice


@pytest.mark.parametrize(
    ("label", "description", "phrase"),
    [
        ("card_lost", "", "card lost"),
        ("BookTable", "", "Book Table"),
        ("A1", "cars", "cars"),
        ("tax", "VAT", "tax VAT"),
    ],
)
def test_a_name_is_read_as_words(label, description, phrase):
    assert names.phrase_of(label, description) == phrase


def test_a_text_gets_the_label_that_it_is_like_and_a_torn_one_is_unsure():
    clear, torn = names.embed_names(TOPICS, embed).score(embed(["a flat tyre", "soup in the car"]))
    assert (clear.label, clear.is_sure, torn.is_sure) == (1, True, False)
    assert clear.confidence > 0.85 and torn.confidence < 0.5


def test_a_text_like_no_name_gets_the_catch_all_label():
    assert labels_given(names.embed_names(TOPICS | {"Other": ""}, embed), "moon", "the soup") == [3, 2]


def test_the_model_decides_where_the_names_are_torn_and_not_where_they_are_clear():
    found = names.embed_names(TOPICS, embed)
    torn, clear = found.score(embed(["soup in the car", "soup"]))
    for_car = np.array([0.01, 0.9, 0.09], np.float32)
    assert (found.with_model(torn, for_car)[0], found.with_model(clear, for_car)[0]) == (1, 2)
    assert found.with_model(clear, for_car)[1] < found.with_model(clear, for_car[[0, 2, 1]])[1]


def test_a_few_examples_teach_their_own_kind_and_leave_the_other_labels_alone():
    found = names.embed_names(TOPICS, embed).taught(embed(["moon"] * 3), np.array([1, 1, 1]))
    assert labels_given(found, "the moon", "money", "soup", "tyre") == [1, 0, 2, 1]


def test_a_label_with_no_examples_keeps_its_texts_beside_labels_with_many():
    rng = np.random.default_rng(0)

    def texts(labels):
        vectors = 0.3 * np.eye(4, 16)[labels] + np.eye(16)[-1] * 0.3 + rng.normal(0, 0.05, (len(labels), 16))
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)

    vectors = np.eye(4, 16, dtype=np.float32)
    found = names.embed_names(dict.fromkeys("abcd", ""), lambda _: vectors.repeat(len(names.WORDINGS), axis=0))
    taught, unseen = np.arange(100) % 2, np.arange(100) % 2 + 2
    classifier = train(texts(taught), taught, vectors, prior=found.classifier).classifier
    assert (classifier.predict(texts(unseen)).labels == unseen).mean() > 0.95


def test_the_model_is_trusted_less_with_more_labels_and_in_another_language():
    assert calibration.of_model(0.999, 2) > 0.9 > calibration.of_model(1.0, 77)
    assert calibration.of_model(1.0, 2, foreign=True) < 0.75
    assert calibration.of_model(0.6, 2) < calibration.of_model(0.7, 2)
