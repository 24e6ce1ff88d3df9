"""Prompt logprobs, and the bounds on an answer's and a thought's length."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from reame.engine.request import Request
from reame.sampling.sampler import logprob_of
from reame.text.reply import ReplyFormat
from tests.engine.test_scheduling import letters, text
from tests.fakes import ASSISTANT, END, VOCAB, FakeBackend, babbling, plain_run, replying
from tests.harness import make_config, make_engine, run_all

QUESTION = VOCAB.tokenize("?" + ASSISTANT, parse_special=True)


def by_last_tokens(tokens, fingerprint):
    return babbling(tokens, 0)


@pytest.mark.parametrize("memory", [{}, {"recurrent": True}, {"window": 24}])
@pytest.mark.parametrize(("max_tokens", "n"), [(0, 1), (5, 3)])
def test_every_prompt_token_is_scored_even_if_the_prompt_is_cached(memory, max_tokens, n, tmp_path):
    prompt = letters(150)
    with closing(make_engine(FakeBackend(by_last_tokens, **memory), make_config(tmp_path))) as engine:
        run_all(engine, Request(prompt, 5))
        scored = Request(prompt, max_tokens, n=n, prompt_logprobs=2)
        _, *outcomes = run_all(engine, Request(prompt[:90], 50), scored, replace(scored, scope="other"))
    expected = [logprob_of(by_last_tokens(prompt[:at], 0), prompt[at], 2) for at in range(1, 150)]
    for outcome in outcomes:
        assert outcome.answer.prompt_logprobs == expected
        assert [choice.text for choice in outcome.answer.choices] == [plain_run(prompt, max_tokens, by_last_tokens)] * n


def test_min_tokens_and_ignore_eos_hold_back_the_end_and_are_stored_apart(tmp_path):
    with closing(make_engine(FakeBackend(replying("ok")), make_config(tmp_path))) as engine:
        options = [{}, {"min_tokens": 2}, {"min_tokens": 4}, {"ignore_eos": True}]
        texts = [text(run_all(engine, Request(QUESTION, 6, **option))[0]) for option in options]
    assert texts == ["ok", "ok", "ok]]", "ok]]]]"]


def thinker(opening):
    """Thinks for twenty tokens, or until the thought is closed for it, and then says yes."""

    def mind(tokens, fingerprint):
        said = VOCAB.text(tokens[len(QUESTION) :])
        _, closed, answer = said.partition("</think>")
        rest = "yes"[len(answer) :] if closed else f"{opening}{'m' * 20}</think>"[len(said) :]
        return np.eye(VOCAB.size, dtype=np.float32)[ord(rest[0]) if rest else END]

    return mind


@pytest.mark.parametrize("logprobs", [None, 0])
@pytest.mark.parametrize(("thinking", "opening"), [("open", ""), ("optional", "<think>")])
@pytest.mark.parametrize(("bound", "thought"), [(0, "\n"), (5, "mmmmm\n"), (50, "m" * 20)])
def test_reasoning_is_closed_at_its_bound(bound, thought, thinking, opening, logprobs):
    request = Request(QUESTION, 99, form=ReplyFormat(thinking), max_reasoning_tokens=bound, logprobs=logprobs)
    [outcome] = run_all(make_engine(FakeBackend(thinker(opening))), request)
    assert text(outcome) == f"{opening}{thought}</think>yes"


def test_an_answer_without_reasoning_is_not_bounded():
    request = Request(QUESTION, 99, form=ReplyFormat("optional"), max_reasoning_tokens=1)
    assert text(run_all(make_engine(FakeBackend(replying("<b>plain</b>"))), request)[0]) == "<b>plain</b>"
