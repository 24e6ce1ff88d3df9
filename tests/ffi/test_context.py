"""The facts about libllama that the engine leans on, and the inputs that must never reach it."""

from contextlib import closing

import numpy as np
import pytest

from reame.errors import BackendError, InvalidRequest, ReameError
from reame.ffi import vocabulary
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model


@pytest.fixture
def context(model):
    with closing(Context(model, cells=256, slots=4)) as made:
        yield made


def run(context, *runs):
    return context.run(Batch.of(runs)).copy()


@pytest.mark.parametrize("token", [-1, 49152, 2**31 - 1])
def test_a_token_outside_the_vocabulary_is_refused(model, context, token):
    for ask in (model.vocab.piece, model.vocab.is_control, model.vocab.is_end):
        with pytest.raises(InvalidRequest, match="outside"):
            ask(token)
    with pytest.raises(BackendError, match="out of range"):
        run(context, Run(0, 0, [token], 1))
    assert run(context, Run(0, 0, [5], 1)).shape == (1, 49152)


@pytest.mark.parametrize("slot", [-1, 4, 300])
def test_a_slot_out_of_range_is_refused(context, slot):
    for misuse in (
        lambda: run(context, Run(slot, 0, [5])),
        lambda: context.copy(0, slot, 0, 1),
        lambda: context.truncate(slot, 0),
        lambda: context.lowest_position(slot),
        lambda: context.save(slot, 0, 1),
        lambda: context.restore(slot, b"", 0, 1),
    ):
        with pytest.raises(BackendError):
            misuse()


def test_too_many_rows_outputs_or_slots_are_refused(model, context):
    for too_much in (Run(0, 0, [5] * 257), Run(0, 0, [5] * 65, 65)):
        with pytest.raises(BackendError, match="limits"):
            run(context, too_much)
    with pytest.raises(ReameError, match="slots"):
        Context(model, cells=256, slots=256)


def test_copies_share_cells_and_a_full_pool_changes_nothing(context):
    run(context, Run(0, 0, [7] * 250))
    context.copy(0, 1, 0, 250)
    with pytest.raises(BackendError, match="full"):
        run(context, Run(1, 250, [7] * 7))
    assert len(run(context, Run(1, 250, [7] * 6, 1))) == 1


def test_logits_come_in_row_order_for_just_the_rows_that_want_them(context):
    alone = run(context, Run(0, 0, [504, 3575, 282, 4649], 4))
    mixed = run(context, Run(2, 0, [504, 3575, 282, 4649], 3, without_logits=(1,)), Run(1, 0, [504], 1))
    assert np.abs(mixed[:, None] - alone).mean(axis=2).argmin(axis=1).tolist() == [1, 3, 0]


def test_a_damaged_state_is_refused_and_leaves_the_slot_empty(context):
    run(context, Run(0, 0, [7] * 10))
    state = context.save(0, 0, 10)
    assert not context.restore(1, state[:-9], 0, 10)
    assert not context.restore(1, state, 0, 11)
    assert context.lowest_position(1) == -1


def test_a_file_that_is_no_model_is_named(llama, tmp_path):
    (tmp_path / "notes.gguf").write_text("not a model")
    with pytest.raises(ReameError, match=r"notes\.gguf"):
        Model(tmp_path / "notes.gguf")


def test_cutting_a_long_text_does_not_change_its_tokens(model, monkeypatch):
    text = "It's 12 o'clock,  and\n\n the naïve bell rings 3 times. " * 40
    whole = model.vocab.tokenize(text)
    monkeypatch.setattr(vocabulary, "LONG_TEXT", 37)
    assert model.vocab.tokenize(text) == whole
