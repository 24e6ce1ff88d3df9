import pytest

from reame.ffi import source
from tests.conftest import _or_skip
from tests.tiny_models import FAMILIES, write_tiny_model


@pytest.fixture(scope="session")
def tiny_paths(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return {family: write_tiny_model(family, folder / f"{family}.gguf") for family in FAMILIES}


@pytest.fixture(scope="session")
def pinned_models(llama, tmp_path_factory):
    """The pinned source's folder of vocabulary-only GGUFs and chat templates."""
    folder = tmp_path_factory.mktemp("source")
    return _or_skip(lambda: source.unpack(folder, skip=("docs/", "ggml/", "tools/", "ui/"))) / "models"
