"""The committed tree, installed as users install it, outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from reame.models.store import resolve


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[2], folder], check=True)
    return folder


@pytest.fixture(scope="session")
def build_wheel(clone, tmp_path_factory):
    def build(machine):
        folder = tmp_path_factory.mktemp("dist")
        environment = {**os.environ, "PYTHON": sys.executable}
        subprocess.run([clone / "build_wheel.sh", folder, machine], env=environment, check=True)
        [wheel] = folder.iterdir()
        return wheel

    return build


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    def install(source):
        """The new environment's bin/."""
        venv = tmp_path_factory.mktemp("venv")
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/python", "-I", "-m", "pip", "install", "--quiet", source], check=True)
        return venv / "bin"

    return install


@pytest.fixture
def bare_host(tmp_path):
    """Arguments of subprocess.run for a host with a model on disk, no programs and no library."""
    (tmp_path / "models").mkdir()
    (tmp_path / "models/smollm2-135m.gguf").symlink_to(resolve("smollm2-135m"))
    environment = {"PATH": str(tmp_path), "REAME_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    return {"env": environment, "cwd": tmp_path, "stdin": subprocess.DEVNULL, "text": True}
