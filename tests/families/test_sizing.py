"""What each family needs of memory and of time."""

from contextlib import closing

import gguf
import pytest

from reame.engine import sizing
from reame.engine.request import Request
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model
from tests.fakes import FakeBackend
from tests.harness import make_engine, run_all
from tests.tiny_models import FAMILIES

GB = 1 << 30
OLMOE = sizing.Appetite(weight_bytes=4_200_000_000, values_per_token=65536, bytes_per_slot=0, trained_context=4096)
QWEN35 = sizing.Appetite(5_700_000_000, values_per_token=16384, bytes_per_slot=50 << 20, trained_context=262144)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_estimates_are_what_the_library_really_holds(tiny_paths, family):
    with closing(Model(tiny_paths[family])) as model, closing(Context(model, cells=256, slots=1)) as context:
        saved = []
        for start in (0, 16):
            context.run(Batch.of([Run(0, start, range(16))]))
            saved.append(len(context.save(0, 0, start + 16)))
        per_token = (saved[1] - saved[0]) / 16
        # A saved state has a few bytes of bookkeeping too.
        assert per_token == pytest.approx(2 * model.kv_values_per_token, abs=32)
        assert saved[0] - 16 * per_token == pytest.approx(model.state_bytes_per_sequence, abs=256)
        assert bool(model.state_bytes_per_sequence) == model.recurrent == (family == "qwen35")


@pytest.mark.parametrize("kernels", [True, False])
def test_every_expert_counts_once_for_memory_and_only_the_active_ones_for_time(tiny_paths, kernels):
    stored = sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(tiny_paths["olmoe"]).tensors)
    with closing(Model(tiny_paths["olmoe"], use_kernels=kernels)) as model:
        assert model.weight_bytes == stored
        assert model.active_weight_bytes == stored // 2


@pytest.mark.parametrize("needs", [OLMOE, QWEN35], ids=["olmoe", "qwen3.5"])
@pytest.mark.parametrize("spare", [0.7, 0.9, 1.2, 2, 4, 32])
def test_the_pool_and_the_states_leave_room_for_all_the_weights(needs, spare):
    """Any token may call on any expert, so a pool that pushed some out would have every step read the disk."""
    memory = needs.weight_bytes + int(spare * GB)
    sizes = sizing.choose(needs, memory, None, "auto", parallel=8, users=4)
    pool = sizes.cells * needs.values_per_token * sizing.BYTES_PER_VALUE[sizes.kv_type]
    assert needs.weight_bytes + pool + (sizes.slots + 1) * needs.bytes_per_slot + sizing.OVERHEAD <= memory
    assert sizes.slots >= sizes.parallel + 2
    assert sizes.cells >= (4096 if spare > 1 else 2048)


def test_weights_that_do_not_fit_are_paged_and_leave_a_usable_pool():
    sizes = sizing.choose(OLMOE, 3 * GB, None, "auto", parallel=8, users=4)
    assert sizes.cells >= 2048
    assert sizes.cells * OLMOE.values_per_token * sizing.BYTES_PER_VALUE[sizes.kv_type] < GB / 2


def test_the_controller_learns_that_a_mixtures_rows_cost_more():
    def dense(rows):
        return 0.01 + 0.0003 * rows

    def mixture(rows):
        """Each row reads 8 of 64 experts, and few rows have any in common."""
        return 0.0103 * 8 * (1 - (7 / 8) ** rows)

    drafted, seconds = {}, {}
    for cost in (dense, mixture):
        backend = FakeBackend()
        backend.seconds = cost
        with closing(make_engine(backend)) as engine:
            for seeds in (range(4), range(4, 8)):  # The first round is for learning.
                began = backend.now
                outcomes = [run_all(engine, Request([seed], max_tokens=100))[0] for seed in seeds]
        drafted[cost] = sum(outcome.accepted_drafts + outcome.rejected_drafts for outcome in outcomes)
        seconds[cost] = (backend.now - began) / (4 * 100 * cost(1))
    assert drafted[mixture] < drafted[dense] / 4
    assert seconds[dense] < 0.8
    assert seconds[mixture] < 1.03
