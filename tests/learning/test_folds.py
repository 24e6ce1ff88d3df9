import random

import numpy as np

from reame.learning.folds import folds, near_copies


def sentences(count):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(3, 8))) for _ in range(300)]
    return [" ".join(rng.choices(words, k=rng.randint(5, 30))) for _ in range(count)]


def test_near_copies_share_a_fold_and_other_texts_stay_apart():
    texts = sentences(200)
    shouted = [f" {text.upper().replace(' ', '  ')}!" for text in texts]
    mistyped = [f"x{text[1:-1]}y" for text in texts]
    every = texts + shouted + mistyped
    first, second, third = folds(every, 5).reshape(3, -1)
    assert first.tolist() == second.tolist() == third.tolist()
    assert np.bincount(first).tolist() == [40] * 5
    assert len(set(near_copies(every))) == 200


def test_each_label_is_spread_over_the_folds():
    labels = ["rare" if row % 5 == 0 else "common" for row in range(25)]
    result = folds(sentences(25), 5, labels)
    assert sorted(result[::5]) == [0, 1, 2, 3, 4]
    assert np.bincount(result).tolist() == [5] * 5


def test_texts_that_all_fill_in_one_form_are_still_split():
    assert np.bincount(folds([f"Your order number {row} has shipped" for row in range(50)], 5)).tolist() == [10] * 5


def test_few_texts_give_few_folds():
    assert folds([], 5).tolist() == []
    assert folds(["", "👍", "Yes", "yes", "\ud800" * 9], 9).tolist() == [1, 2, 0, 0, 3]
