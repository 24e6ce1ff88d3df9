"""Answers to a schema from a model that knows nothing: a random walk through its grammar."""

import numpy as np

from reame.engine.request import Request
from reame.service import bodies, structured
from reame.service.answer_check import AnswerCheck
from reame.text.reply import ReplyFormat
from tests.fakes import END, VOCAB
from tests.harness import as_format

GRAMMARS = structured.Grammars(VOCAB)
# Plain characters, and a wish to end.
WEIGHTS = np.full(VOCAB.size, 1e-6)
WEIGHTS[32:127] = 1
WEIGHTS[[*b'"]}', END]] = 30
WEIGHTS[[*b",@.:/<> "]] = 10
WEIGHTS[[*b"\\eE"]] = 1e-3


def body_of(schema):
    return bodies.parse({"prompt": "", "response_format": as_format(schema)}, bodies.Completion)


def allows(schema, text):
    matcher = GRAMMARS.of(body_of(schema), ReplyFormat()).matcher()
    for token in text.encode():
        if not matcher.permits(token):
            return False
        matcher.consume(token)
    return matcher.permits(END)


def checked(schema, text):
    return AnswerCheck(body_of(schema), Request([0])).content(text)


def walk(schema, seed, longest=1500):
    """None if the answer does not end."""
    rng, tokens = np.random.default_rng(seed), []
    matcher = GRAMMARS.of(body_of(schema), ReplyFormat()).matcher()
    while not matcher.finished and len(tokens) < longest:
        weights = WEIGHTS * matcher.allowed()
        if (token := int(rng.choice(VOCAB.size, p=weights / weights.sum()))) == END:
            return VOCAB.text(tokens)
        matcher.consume(token)
        tokens.append(token)
    return VOCAB.text(tokens) if matcher.finished else None
