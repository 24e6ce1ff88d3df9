import ctypes
from contextlib import closing

import numpy as np
import pytest

from reame.bench import steps
from reame.bench.stopwatch import SLOTS, Stopwatch, best_of_rounds
from reame.bench.weights import token_work
from reame.errors import InvalidRequest
from reame.ffi import peaks
from reame.ffi.model import Model
from tests.fakes import VOCAB_SIZE, FakeBackend
from tests.tiny_models import FEED_FORWARD, LAYERS, WIDTH, write_tiny_model


@pytest.mark.parametrize("recurrent", [False, True])
def test_the_stopwatch_times_steps_after_its_prefix_and_leaves_no_cell_behind(recurrent):
    backend = FakeBackend(cells=400, slots=SLOTS, recurrent=recurrent)
    backend.seconds = lambda rows: 1 + rows / 100
    watch = Stopwatch(backend, VOCAB_SIZE, backend.clock)
    watch.prefill_to(20)
    watch.prefill_to(300)
    assert watch.prefill_seconds == pytest.approx(3 + 3)  # Pieces of 20, 256 and 24 tokens.
    for rows, outputs in ((8, 8), (100, 1)):
        backend.batches.clear()
        assert watch.step_seconds(rows) == pytest.approx(1 + rows / 100)
        seen = [(batch.positions[0], batch.wants_logits.sum()) for batch in backend.batches]
        assert seen == [(300, outputs)]
        assert backend.used == 300


def test_a_slow_spell_of_the_host_moves_no_figure():
    backend = FakeBackend(slots=SLOTS)
    watch = Stopwatch(backend, VOCAB_SIZE, backend.clock)
    backend.seconds = lambda rows: rows / 100 * (20 if 0.1 < backend.now < 3 else 1)
    times = best_of_rounds(lambda: [watch.step_seconds(rows) for rows in (1, 2, 4)])
    assert times == pytest.approx([0.01, 0.02, 0.04])


def test_thread_counts():
    assert steps.thread_counts(1, 1, 1) == [1]
    assert steps.thread_counts(6, 6, 12) == [1, 2, 4, 5, 6, 12]
    assert steps.thread_counts(3, 1, 64) == [1, 2, 3]  # A quota of one core on a large host.


@pytest.mark.parametrize(
    ("one_thread", "best"), [((0.8, 8.0), 1), ((0.98, 9.8), 2), ((0.8, 20.0), 2)], ids=["faster", "noise", "mixed"]
)
def test_another_thread_count_must_clearly_win(one_thread, best):
    assert steps.best_threads([steps.ThreadTrial(1, *one_thread), steps.ThreadTrial(2, 1.0, 10.0)], 2) == best


def test_only_the_usual_contexts_shrink_to_fit():
    assert steps.lengths_to_try([], 1792) == [512, 1792]
    assert steps.lengths_to_try([], 256) == [256]
    assert steps.lengths_to_try([64, 8, 64], 256) == [8, 64]
    with pytest.raises(InvalidRequest, match="room for 256 tokens"):
        steps.lengths_to_try([257], 256)


def test_a_token_s_work_on_the_real_model(model):
    work = token_work(model)
    assert work.multiply_adds == 30 * 576 * (2 * 576 + 2 * 192 + 3 * 1536 + 2)
    assert work.bytes_read == pytest.approx(model.weight_bytes, rel=0.01)  # Its embeddings are its output matrix.


def test_only_the_experts_in_use_count(llama, tmp_path):
    with closing(Model(write_tiny_model("olmoe", tmp_path / "a[1].gguf"))) as model:
        expected = LAYERS * WIDTH * (4 * WIDTH + 2 * 3 * FEED_FORWARD)
        assert token_work(model).multiply_adds == pytest.approx(expected, rel=0.01)


def test_the_probes_do_their_work(llama):
    words = np.random.default_rng(0).integers(2**32, size=5 * peaks.READ_UNIT // 4, dtype=np.uint32)
    probes = peaks.probes()
    assert probes.reame_read_memory(words.ctypes.data, words.nbytes) == words.sum(dtype=np.uint32)
    once, thrice = (probes.reame_multiply_bytes(rounds, ctypes.c_int32()) for rounds in (1, 3))
    assert thrice == 3 * once > 0
