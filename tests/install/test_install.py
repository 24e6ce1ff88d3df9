"""The committed tree, installed as users install it, outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import Client

CHECKOUT = Path(__file__).parents[2]


def wheel(folder):
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, folder / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, folder / "clone"], check=True)
    [built] = folder.glob("reame-*-py3-none-any.whl")
    return built


@pytest.mark.parametrize("source", [wheel, lambda folder: f"git+file://{CHECKOUT}"], ids=["wheel", "git"])
def test_a_new_environment_runs_a_one_shot_and_the_server(source, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", source(tmp_path)], check=True)
    reame = [tmp_path / "venv/bin/reame", "run", "smollm2-135m", "--cache-dir", "cache"]
    elsewhere = {"cwd": tmp_path, "stdin": subprocess.DEVNULL, "text": True}

    done = subprocess.run([*reame, "What is the capital of France?"], capture_output=True, check=True, **elsewhere)
    assert "Paris" in done.stdout
    assert "did not compile" not in done.stderr

    with subprocess.Popen([*reame, "--serve", "--port", "0"], stderr=subprocess.PIPE, **elsewhere) as server:
        try:
            client = Client(next(line.split()[-1] for line in server.stderr if "listening on" in line))
            assert [client.chat(max_tokens=2).status, client.get("/").status] == [200, 200]
        finally:
            server.terminate()
    assert server.returncode == 0
