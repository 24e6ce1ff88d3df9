import json
import random

import numpy as np
import pytest

from reame.sampling.answer_grammar import answer_grammar, json_rule
from reame.sampling.grammar import GrammarCompiler
from reame.sampling.quotes import Quotes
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
    return Quotes(vocab, grammar, ["name", "places.city"], texts, ReplyFormat())


def accepts(constraint, **record):
    matcher = constraint.matcher()
    for token in json.dumps({"name": None, "free": "", "places": []} | record, ensure_ascii=False).encode():
        assert matcher.permits(token) == matcher.allowed()[token]
        if not matcher.permits(token):
            return False
        matcher.consume(token)
    return matcher.finished


@pytest.mark.parametrize("value", [None, "Ada", '"the Countess" King,\nof', "C:\\Leeds", "£4.20", "東京", "second"])
def test_whole_words_of_the_input_are_allowed(value):
    assert accepts(quotes(VOCAB, [TEXT, "second"]), name=value, free="zz", places=[{"name": "zz", "city": value}])


@pytest.mark.parametrize("value", ["", "ada", "Ad", "da", " King", "Ada ", "Ada King", ".second"])
def test_nothing_else_is(value):
    constraint = quotes(VOCAB, [TEXT, "second"])
    assert not accepts(constraint, name=value)
    assert not accepts(constraint, places=[{"city": value}])


def test_any_walk_through_a_real_vocabulary_quotes_the_input(model):
    vocab, rng = model.vocab, random.Random(0)
    constraint, quoted = quotes(vocab, [TEXT]), 0
    for _ in range(25):
        matcher, tokens = constraint.matcher(), []
        while not matcher.finished:
            allowed = np.flatnonzero(matcher.constrain(np.zeros(vocab.size, np.float32)) > -np.inf).tolist()
            with matcher.trying([rng.choice(allowed)]):
                pass
            tokens.append(rng.choice(allowed))
            matcher.consume(tokens[-1])
        record = json.loads(b"".join(map(vocab.piece, tokens)))
        values = [record["name"], *(place.get("city") for place in record["places"])]
        assert all(value is None or (value and value in TEXT) for value in values)
        quoted += any(values)
    assert quoted
