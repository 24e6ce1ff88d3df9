"""Under `ulimit -v` and `ulimit -d`, the context is sized to the limit, and nothing hangs."""

import resource
import subprocess
import sys

import pytest

from reame import host
from reame.engine import sizing
from reame.errors import ReameError

MB = 1 << 20
SMOLLM2 = sizing.Appetite(weight_bytes=370 * MB, values_per_token=20480, bytes_per_slot=0, trained_context=8192)


@pytest.mark.parametrize(("mappable", "cells"), [(420, 2560), (330, 2048), (260, 768)])
def test_the_pool_is_sized_to_what_the_limit_leaves(mappable, cells):
    assert sizing.choose(SMOLLM2, 16000 * MB, None, "auto", parallel=8, users=4, mappable=mappable * MB).cells == cells


@pytest.mark.parametrize(("cells", "mappable"), [(8192, 400 * MB), (None, 100 * MB)])
def test_a_pool_that_cannot_fit_is_refused_with_the_settings_name(cells, mappable):
    with pytest.raises(ReameError, match=r"model\.context_length.*ulimit"):
        sizing.choose(SMOLLM2, 16000 * MB, cells, "auto", parallel=8, users=4, mappable=mappable)


@pytest.mark.skipif(host.MACOS, reason="macOS does not enforce these limits")
@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA], ids=["-v", "-d"])
def test_a_model_answers_under_a_limit_that_its_usual_pool_would_break(model_path, tmp_path, limit):
    command = [sys.executable, "-m", "reame", "run", model_path, "Hi", "--max-tokens", "1", "--cache-dir", tmp_path]
    done = subprocess.run(
        [*command, "--set", "model.threads=1"],
        input="",
        capture_output=True,
        text=True,
        timeout=300,
        preexec_fn=lambda: resource.setrlimit(limit, (520 * MB, 520 * MB)),
    )
    assert (done.returncode, bool(done.stdout.strip())) == (0, True), done.stderr
