import pytest

from tests.kernels.variants import VARIANTS, runner


# i8mm differs from NEON only in its products, so only their tests pay for its emulation.
@pytest.fixture(scope="session", params=[name for name in VARIANTS if name != "i8mm"])
def run_kernel(request):
    return runner(request.param)
