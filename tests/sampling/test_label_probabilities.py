import pytest

from reame.sampling.labels import LabelSet
from tests.fakes import VOCAB


def test_each_label_gets_its_share_of_the_tokens_that_lead_to_it():
    labels = LabelSet(VOCAB, ["ab", "ac", "de", "df"], multi=False)
    a, b, c, d = (VOCAB.tokenize(letter)[0] for letter in "abcd")
    found = labels.probabilities("ac", [{a: 0.8, d: 0.2}, {b: 0.25, c: 0.75}])
    assert found == pytest.approx([0.2, 0.6, 0.1, 0.1])
