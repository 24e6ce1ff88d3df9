"""On SmolLM2-135M, every way of getting to a token gives the logits of a plain run, bit for bit."""

from contextlib import closing

import pytest

from reame import config, host
from reame.engine.request import Request
from reame.engine.runtime import running
from reame.errors import ReameError
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.sampling.sampler import Sampling, logprob_of
from tests.tiny_models import write_tiny_model

STORY = "Marta keeps bees in Trieste. Her brother Luca repairs boats, and their dog is called Pepe. "
ENDINGS = ["Marta keeps", "The dog is called", "Luca's work is to", "1. Marta\n2. Luca\n"]


def start(model_path, *settings):
    return running(config.load(None, [f"model.path={model_path}", "cache.max_size_mb=0", *settings]))


@pytest.fixture(scope="module")
def agrees(model):
    """Whether a choice's logprobs are exactly those of one sequence in an empty pool, with no engine."""
    if not (model.choice.packed and model.choice.attention):
        pytest.skip("the stock kernels won the race on this host, and their rounding depends on the step")
    with closing(Context(model, cells=512, slots=1, threads=host.thread_count())) as context:

        def compare(prompt, choice):
            answer = [one.token for one in choice.logprobs]
            context.truncate(0, 0)
            logits = context.run(Batch.of([Run(0, 0, prompt + answer[:-1], len(answer))]))
            return choice.logprobs == [logprob_of(row, token, 5) for row, token in zip(logits, answer, strict=True)]

        yield compare


@pytest.mark.usefixtures("steady_costs")
def test_interleaved_cloned_reused_and_drafted_sequences_agree_with_a_plain_run(model, model_path, agrees):
    prompts = [model.vocab.tokenize(STORY * 2 + ending) for ending in ENDINGS]
    with start(model_path, "model.context_length=1024") as runtime:
        engine = runtime.engine
        jobs = [engine.submit(Request(prompt, 24, logprobs=5)) for prompt in prompts[:3]]
        interleaved = [job.result() for job in jobs]
        cloned = engine.submit(Request(prompts[3], 24, Sampling(1.0, seed=1), n=3, logprobs=5)).result()
        stats = engine.scheduler.stats

    assert cloned.cached_tokens >= len(model.vocab.tokenize(STORY * 2)) - 1
    assert sum(stats.drafts_accepted.values()) > 0
    assert sum(stats.drafts_rejected.values()) > 0
    assert len({choice.text for choice in cloned.answer.choices}) > 1
    for prompt, outcome in zip(prompts, [*interleaved, cloned], strict=True):
        for choice in outcome.answer.choices:
            assert agrees(prompt, choice)
    other_story = model.vocab.tokenize(STORY.replace("bees", "pigs").replace("Pepe", "Rex") * 2 + ENDINGS[0])
    assert not agrees(other_story, interleaved[0].answer.choices[0])


def test_parked_sequences_agree_with_a_plain_run(model, model_path, agrees):
    prompts = [model.vocab.tokenize(f"{ending}. {STORY}") for ending in ENDINGS[:3]]
    endless = Sampling(logit_bias=((0, -100), (2, -100)))
    with start(model_path, "model.context_length=160") as runtime:
        jobs = [runtime.engine.submit(Request(prompt, 60, endless, logprobs=5)) for prompt in prompts]
        outcomes = [job.result() for job in jobs]
        assert runtime.engine.scheduler.stats.preempted
    for prompt, outcome in zip(prompts, outcomes, strict=True):
        assert agrees(prompt, outcome.answer.choices[0])


def test_a_draft_model_changes_no_logits(model, model_path, agrees):
    prompt = model.vocab.tokenize(STORY + "One day")
    drafting = ["speculative.mode=model", f"speculative.draft_model_path={model_path}", "model.context_length=512"]
    with start(model_path, *drafting) as runtime:
        outcome = runtime.engine.submit(Request(prompt, 40, Sampling(0.8), logprobs=5)).result()
    assert agrees(prompt, outcome.answer.choices[0])


def test_a_draft_model_with_another_vocabulary_is_refused(model_path, tmp_path):
    foreign = write_tiny_model("qwen2", tmp_path / "foreign.gguf")
    settings = "speculative.mode=model", f"speculative.draft_model_path={foreign}"
    with pytest.raises(ReameError, match=r"foreign\.gguf cannot draft .* vocabularies"), start(model_path, *settings):
        pass
