import json
import random

import numpy as np
import pytest

from reame.sampling.answer_grammar import answer_grammar, json_rule
from reame.sampling.grammar import GrammarCompiler
from reame.sampling.quotes import Quotes
from reame.sampling.runs import Runs
from reame.text.reply import ReplyFormat
from tests.fakes import VOCAB

TEXT = 'Ada "the Countess" King,\nof C:\\Leeds, paid £4.20 at 東京駅.'
QUOTE = {"type": ["string", "null"]}
SCHEMA = {
    "type": "object",
    "properties": {
        "name": QUOTE,
        "free": {"type": "string", "maxLength": 4},
        "places": {
            "type": "array",
            "maxItems": 2,
            "items": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 3}, "city": QUOTE}},
        },
    },
    "required": ["name", "free", "places"],
    "additionalProperties": False,
}
SCHEMA["properties"]["places"]["items"]["additionalProperties"] = False


def quotes(vocab, texts):
    grammar = GrammarCompiler(vocab).compile(answer_grammar(vocab, ReplyFormat(), json_rule(SCHEMA), {}, False))
    return Quotes(vocab, grammar, dict.fromkeys(["name", "places.city"], Runs("\0".join(texts))), ReplyFormat())


def accepts(constraint, **record):
    matcher = constraint.matcher()
    for token in json.dumps({"name": None, "free": "", "places": []} | record, ensure_ascii=False).encode():
        logits = (np.arange(VOCAB.size) == token).astype(np.float32)
        assert matcher.permits(token) == (matcher.constrain(logits)[token] > -np.inf)
        if not matcher.permits(token):
            return False
        matcher.consume(token)
    return matcher.finished


@pytest.mark.parametrize("value", [None, "Ada", '"the Countess" King,\nof', "C:\\Leeds", "£4.20", "東京", "second"])
def test_whole_words_of_the_input_are_allowed(value):
    assert accepts(quotes(VOCAB, [TEXT, "second"]), name=value, free="zz", places=[{"name": "zz", "city": value}])


@pytest.mark.parametrize("value", ["", "Ad", "da", " King", "Ada King", ".second"])
def test_nothing_else_is(value):
    constraint = quotes(VOCAB, [TEXT, "second"])
    assert not accepts(constraint, name=value)
    assert not accepts(constraint, places=[{"city": value}])


@pytest.mark.parametrize(
    ("text", "written", "found"),
    [
        (
            "To:\n14 Mill Lane\nNorth Quay, Hull\nTotal",
            "14 Mill Lane, North Quay Hull.",
            "14 Mill Lane\nNorth Quay, Hull",
        ),
        ("OJC MARKETING SDN. BHD.", "Ojc Marketing Sdn Bhd", "OJC MARKETING SDN. BHD"),
        ("ada met Ada", "Ada", "Ada"),
        ("O’Neill’s — Café", "O'Neill's Café", "O’Neill’s — Café"),
        ("회의는 부산에서 열립니다.", "부산", "부산"),
        ("東京駅で", "東京", "東京"),
        ("Hullabaloo", "Hull", None),
        ("12345", "123", None),
    ],
)
def test_case_spacing_and_punctuation_may_differ_and_the_text_has_the_last_word(text, written, found):
    span = Runs(text).locate(written)
    assert (span and text[span[0] : span[1]]) == found


def test_a_run_can_be_held_to_some_spans():
    runs = Runs("é 47,90 of 12", [(2, 7), (11, 13)])
    assert [runs.locate(each) for each in ("47.90", "12", "47", "of")] == [(2, 7), (11, 13), None, None]
    assert runs.begins(b"47") and not runs.begins(b"47,90 o")


def test_any_walk_through_a_real_vocabulary_quotes_the_input(model):
    vocab, rng = model.vocab, random.Random(0)
    constraint, quoted = quotes(vocab, [TEXT]), 0
    for _ in range(10):
        matcher, tokens = constraint.matcher(), []
        while not matcher.finished:
            allowed = np.flatnonzero(
                matcher.constrain(np.random.default_rng(rng.randrange(99)).random(vocab.size, np.float32)) > -np.inf
            ).tolist()
            with matcher.trying([rng.choice(allowed)]):
                pass
            tokens.append(rng.choice(allowed))
            matcher.consume(tokens[-1])
        record = json.loads(b"".join(map(vocab.piece, tokens)))
        values = [record["name"], *(place.get("city") for place in record["places"])]
        assert all(value is None or Runs(TEXT).locate(value) for value in values)
        quoted += any(values)
    assert quoted
