import random

from reame.learning import codec, locator
from tests.fake_embedder import FakeEmbedder

DESCRIPTIONS = {"tenant": "Who rents the flat", "deposit": "The deposit"}
WORDS = ["keys", "garden", "noise", "repairs", "heating", "stairs", "windows", "notice", "pets", "waste"]


def lease(number):
    """The tenant is introduced once, in words that the description lacks, and mentioned again in passing."""
    rng, name = random.Random(number), f"Person{number}"
    clauses = [" ".join(rng.choices(WORDS, k=50)) + "." for _ in range(10)]
    clauses[0] += f" Hereinafter the lessee, {name}."
    clauses[1] += f" Ask {name}."
    clauses[2] += " Whoever rents the flat keeps it clean."
    clauses[3] += " The deposit is 900."
    rng.shuffle(clauses)
    text = "\n\n".join(clauses)
    return text, [(start, start + len(name)) for start in (text.index(name), text.rindex(name))]


def trained(count=8):
    texts, spans = zip(*map(lease, range(count)), strict=True)
    return locator.train(texts, {"tenant": spans, "deposit": [[]] * count}, DESCRIPTIONS)


def test_examples_teach_where_a_field_stands_and_other_fields_go_by_description():
    learnt, embed = trained(), FakeEmbedder().embed
    for number in range(100, 110):
        text, _ = lease(number)
        best = learnt.best(text, ["tenant", "deposit"], 1, embed)
        assert f"Person{number}" in text[slice(*best["tenant"][0])]
        assert "900" in text[slice(*best["deposit"][0])]


def test_training_is_deterministic_and_survives_storage():
    assert codec.load(codec.dump(trained()), locator.Locator) == trained()


def test_short_and_empty_texts_teach_nothing_and_break_nothing():
    assert locator.train(["Ann rents.", ""], {"tenant": [[(0, 3)], []]}, DESCRIPTIONS).weights == {}
    assert trained().best("", ["tenant", "deposit"], 2, None) == {"tenant": [], "deposit": []}
