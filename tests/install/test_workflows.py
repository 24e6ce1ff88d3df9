import shutil
import subprocess

import pytest


def test_actionlint_passes_the_workflows(clone, tmp_path):
    if shutil.which("actionlint"):
        subprocess.run(["actionlint"], cwd=clone, check=True)
    elif shutil.which("micromamba"):
        subprocess.run(
            ["micromamba", "create", "-qyp", tmp_path / "env", "-c", "conda-forge", "actionlint"], check=True
        )
        subprocess.run([tmp_path / "env/bin/actionlint"], cwd=clone, check=True)
    else:
        pytest.skip("needs actionlint, or micromamba to install it")
