"""Every way of not computing a token gives the logits of a plain run, on the real library and the real engine."""

import random
from contextlib import closing, contextmanager

import numpy as np
import pytest

from reame.engine.request import Request
from reame.engine.runtime import running
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model
from reame.jobs.service import open_service
from reame.protocols import prompts
from reame.sampling.sampler import Sampling
from reame.service import bodies
from reame.service.events import Caller
from tests.harness import call, make_config
from tests.tiny_models import FAMILIES, VOCABULARY_SIZE, write_tiny_model

END = VOCABULARY_SIZE - 1
# The mean difference of logits. Batches of other sizes round differently, and that can send a token to another expert.
ROUNDING = 0.06


def text(seed, length):
    return random.Random(seed).choices(range(256), k=length)


SYSTEM = [*text(0, 299), END]


class Family:
    def __init__(self, name, path, kernels, folder):
        self.name, self.folder = name, folder
        self._settings = [f"model.path={path}", f"model.kernels={kernels}", "model.threads=1", "cache.answers=false"]
        self.model = Model(path, use_kernels=kernels)

    def config(self, *settings):
        return make_config(self.folder, "model.context_length=1024", *self._settings, *settings)

    @contextmanager
    def engine(self, *settings):
        with running(self.config(*settings)) as runtime:
            yield runtime.engine

    def distance(self, prompt, choice):
        """From the logits of a new context that reads the prompt and the answer, with no engine."""
        tokens, logits = [*prompt, *(step.token for step in choice.logprobs[:-1])], []
        with closing(Context(self.model, cells=1024, slots=1)) as context:
            for start in range(0, len(tokens), 64):
                rows = tokens[start : start + 64]
                logits += [*context.run(Batch.of([Run(0, start, rows, len(rows))])).copy()]
        gaps = []
        for step, plain in zip(choice.logprobs, logits[len(prompt) - 1 :], strict=True):
            gap = np.array([logprob - plain[token] for token, logprob in step.top])
            gaps.append(np.abs(gap - gap.mean()).mean())
        return np.mean(gaps)

    def check(self, job):
        outcome = job.result()
        for choice in outcome.answer.choices:
            assert self.distance(job.request.prompt, choice) < ROUNDING
        return outcome


@pytest.fixture(params=[True, False], ids=["ours", "stock"])
def kernels(request):
    return request.param


@pytest.fixture(params=FAMILIES)
def family(request, kernels, tiny_paths, tmp_path):
    made = Family(request.param, tiny_paths[request.param], kernels, tmp_path)
    with closing(made.model):
        yield made


def submit(engine, prompt, max_tokens=8, **fields):
    return engine.submit(Request(prompt, max_tokens, logprobs=VOCABULARY_SIZE, **fields))


def test_a_resident_system_prompt_is_not_computed_again(family):
    with family.engine("cache.blocks=false") as engine:
        outcomes = [family.check(submit(engine, SYSTEM + text(seed, 40))) for seed in (1, 2, 3)]
    assert [outcome.cached_tokens for outcome in outcomes] == [0, 300, 300]

    # The control: one wrong block of the prefix would be seen, even far outside a sliding window.
    wrong = [*SYSTEM[:128], *text(9, 64), *SYSTEM[192:], *text(3, 40)]
    assert family.distance(wrong, outcomes[-1].answer.choices[0]) > 2 * ROUNDING


def test_nor_is_it_after_a_restart(family):
    with family.engine() as engine:
        submit(engine, SYSTEM + text(1, 40)).result()
    with family.engine() as engine:
        assert [family.check(submit(engine, SYSTEM + text(seed, 40))).cached_tokens for seed in (2, 3)] == [300, 300]
        assert engine.scheduler.stats.tokens_from_disk == 300
        # Only a recurrent state cannot be had at any position.
        parting = family.check(submit(engine, SYSTEM[:150] + text(4, 20)))
        assert parting.cached_tokens == (0 if family.model.recurrent else 150)


def test_rejected_drafts_leave_no_trace(family, steady_costs):
    with family.engine() as engine:
        answer = [step.token for step in submit(engine, text(1, 50), 70).result().answer.choices[0].logprobs]
        flawed = [token ^ (at % 7 == 6) for at, token in enumerate(answer)]
        outcome = family.check(submit(engine, text(1, 50), 70, prediction=tuple(flawed)))
    assert outcome.rejected_drafts > 0 and outcome.accepted_drafts > 0


def test_a_sequence_that_has_rolled_back_goes_on_beside_others(family, steady_costs):
    with family.engine() as engine:
        answer = [step.token for step in submit(engine, text(1, 50), 70).result().answer.choices[0].logprobs]
        flawed = tuple(token ^ (at % 3 == 2) for at, token in enumerate(answer))
        drafting = submit(engine, text(1, 50), 70, prediction=flawed)
        for seed in range(2, 6):
            family.check(submit(engine, text(seed, 20), 3))
        family.check(drafting)
        family.check(submit(engine, [*text(1, 50), *answer[:-1], *text(7, 5)]))


def test_clones_share_a_prompt_and_go_their_own_ways(family):
    with family.engine() as engine:
        sampling = Sampling(temperature=1, seed=1, logit_bias=((END, -100), (END - 2, -100)))
        outcome = family.check(submit(engine, text(1, 90), 40, n=3, sampling=sampling))
        assert engine.scheduler.stats.prompt_tokens_computed == 90
    assert len({choice.text for choice in outcome.answer.choices}) == 3


def test_parked_sequences_go_on_where_they_were(family):
    with family.engine("model.context_length=256") as engine:
        for job in [submit(engine, text(seed, 50), 90) for seed in (1, 2, 3)]:
            assert family.check(job).answer.completion_tokens == 90
        assert engine.scheduler.stats.preempted


def test_a_pool_that_is_used_over_and_over_stays_right(family):
    """Only here does the library take back the cells behind a sliding window."""
    rng = random.Random(0)
    stems = [[*text(seed, 100), END] for seed in (1, 2)]
    with family.engine("model.context_length=384") as engine:
        for turn in range(3):
            for job in [submit(engine, rng.choice(stems) + text(turn * 9 + user, 30), 24) for user in range(3)]:
                family.check(job)


def test_a_session_goes_on_after_a_restart(family):
    def turn(service, words):
        user = {"role": "user", "content": words}
        history = service.session_service.get(name, Caller()).messages
        prompt = call(prompts.tokenize, service, messages=[*history, user])["tokens"]
        body = {"session_id": name, "messages": [user], "max_tokens": 8, "logprobs": True, "top_logprobs": 20}
        with closing(service.chat(bodies.parse({**body, "temperature": 0}, bodies.Chat))) as reply:
            reply.result()
        assert family.distance(prompt, reply.outcomes[0].answer.choices[0]) < ROUNDING
        return reply.outcomes[0]

    with open_service(family.config()) as service:
        name = service.session_service.create([{"role": "system", "content": "Answer in one word. " * 5}], Caller()).id
        first, second = turn(service, "What is the capital of Italy?"), turn(service, "And that of Spain?")
        assert second.cached_tokens >= first.prompt_tokens - 1
        service.session_service.save(name, Caller())
    with open_service(family.config()) as service:
        assert turn(service, "And of France?").cached_tokens >= second.prompt_tokens - 1


def test_blocks_of_another_kv_type_or_other_weights_are_never_loaded(tiny_paths, tmp_path):
    def reused(path, kv_type):
        settings = [f"model.path={path}", f"memory.kv_cache_type={kv_type}", "model.context_length=512"]
        with running(make_config(tmp_path / "cache", "model.threads=1", "cache.answers=false", *settings)) as runtime:
            return submit(runtime.engine, text(1, 100), 1).result().cached_tokens

    original, renamed = tiny_paths["qwen2"], tmp_path / "renamed.gguf"
    renamed.write_bytes(original.read_bytes())
    tuned = write_tiny_model("qwen2", tmp_path / "tuned.gguf", seed=1)
    runs = [(original, "f16"), (original, "q8_0"), (tuned, "f16"), (renamed, "f16"), (renamed, "q8_0")]
    assert [reused(*run) for run in runs] == [0, 0, 0, 99, 99]


def test_restored_logits_equal_those_from_before_the_save_on_a_real_model(model_path, tmp_path):
    config = make_config(
        tmp_path, f"model.path={model_path}", "model.context_length=512", "cache.answers=false", "speculative.enabled=0"
    )

    def answer(engine):
        outcome = engine.submit(Request(prompt, 4, logprobs=1000)).result()
        assert outcome.cached_tokens == len(prompt) - 1
        return outcome.answer.choices[0].logprobs

    with running(config) as runtime:
        prompt = runtime.engine.vocab.tokenize(" ".join(f"Room {n} is on floor {n % 7}." for n in range(14)))
        assert len(prompt) > 128
        runtime.engine.submit(Request(prompt[:-1], kind="warm")).result()
        before = answer(runtime.engine)
    with running(config) as runtime:
        assert answer(runtime.engine) == before
        assert runtime.engine.scheduler.stats.tokens_from_disk == len(prompt) - 1
