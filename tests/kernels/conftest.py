import pytest

from tests.kernels.variants import VARIANTS, runner


@pytest.fixture(scope="session", params=VARIANTS)
def run_kernel(request):
    return runner(request.param)
