"""A banned token that would end a value counts toward ending it the allowed way."""

import json

import numpy as np
import pytest

from reame.service import structured
from reame.text.reply import ReplyFormat
from tests.schema_walk import body_of

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


@pytest.fixture(scope="module")
def grammars(model):
    return structured.Grammars(model.vocab)


@pytest.mark.parametrize(
    ("schema", "written", "wanted", "second", "chosen"),
    [
        (record(a=TEXT), '{"a": "hinges', '",', ",", ('"}', '"')),
        (record(a=TEXT), '{"a": "hinges', '.",', ",", ('."', '."}')),
        (record(a=TEXT, b=TEXT), '{"a": "hinges', '"}', " and", ('",', '"')),
        (record(a=NUMBER), '{"a": 4', ",", "0", ("}",)),
        (record(a=NUMBER, b=NUMBER), '{"a": 4', "}", "0", (",",)),
        (record(a={"type": "array", "items": NUMBER}), '{"a": [4', "],", ",", ("]", "]}")),
        (record(a={"type": "array", "items": TEXT}), '{"a": ["x', '"],', '",', ('"]', '"]}')),
        (record(a={"type": "array", "items": NUMBER}), '{"a": [4', "\n", "0", ("]", "]}")),
        # Here a line break ends nothing.
        (record(a=TEXT), '{"a": "4', "\n", " and", (" and",)),
        (record(a={"type": "array", "items": NUMBER}), '{"a": [', "\n", "4", ("4",)),
    ],
    ids=lambda value: "" if isinstance(value, dict) else json.dumps(value),
)
def test_the_wish_to_end_a_value_is_kept(model, grammars, schema, written, wanted, second, chosen):
    vocab, matcher = model.vocab, grammars.of(body_of(schema), ReplyFormat()).matcher()
    for token in vocab.tokenize(written):
        matcher.consume(token)
    logits = np.zeros(vocab.size, np.float32)
    [[first], [other]] = vocab.tokenize(wanted), vocab.tokenize(second)
    logits[[first, other]] = 20, 18
    assert not matcher.permits(first)
    assert vocab.piece(int(matcher.constrain(logits).argmax())).decode() in chosen
