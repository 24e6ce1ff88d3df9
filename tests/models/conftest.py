import os
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from reame.models.convert import SOURCE_FILES
from tests.models.mock_hub import MockHub


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("REAME_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A mock hub that this process and its children use in place of the real one."""
    mock = MockHub()
    monkeypatch.setenv("HF_ENDPOINT", mock.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
    monkeypatch.setenv("HF_TOKEN", "hf_mock")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    # huggingface_hub has read the environment already.
    monkeypatch.setattr(constants, "ENDPOINT", mock.url)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", mock.url + "/{repo_id}/resolve/{revision}/{filename}")
    yield mock
    mock.close()


def published_files(repository, names):
    """Their folder, in huggingface_hub's own cache."""
    try:
        paths = [hf_hub_download(repository, name) for name in names]
    except LocalEntryNotFoundError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    return Path(paths[0]).parent


@pytest.fixture(scope="session")
def checkpoint(llama):
    return published_files("HuggingFaceTB/SmolLM2-135M-Instruct", SOURCE_FILES)
