import argparse
import subprocess
import sys

import pytest

from reame.cli import list_models
from reame.errors import ReameError
from reame.models import catalog
from reame.models.store import resolve


def put(path, size=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"GGUF".ljust(size))
    return path


@pytest.mark.parametrize(
    ("typed", "name"),
    [("olmoe", "olmoe"), ("SmolLM2-135M", "smollm2-135m"), ("TINY", "tinyllama"), ("qwen2.5-1", "qwen2.5-1.5b")],
)
def test_names_ignore_case_and_a_unique_prefix_is_enough(home, typed, name):
    stored = put(home / "models" / f"{name}.gguf")
    assert resolve(typed) == stored


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("smollm2-1", "ambiguous: it could be smollm2-135m or smollm2-1.7b"),
        ("tinylama", "Unknown model 'tinylama'. Did you mean tinyllama?"),
        ("qwen2.5:1.5b", "Did you mean qwen2.5-1.5b"),
        ("360m", "Did you mean smollm2-360m?"),
        ("zzz", "Unknown model 'zzz'. Give a name from `reame list`"),
        ("", "Unknown model ''"),
        ("missing.gguf", "no model file at missing.gguf"),
        ("./olmoe", "no model file at"),
        ("~no-such-user/model.gguf", "no model file at"),
        ("x" * 5000, "xxx"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_name_gets_a_helpful_error(home, typed, message):
    with pytest.raises(ReameError) as raised:
        resolve(typed)
    assert message in str(raised.value)
    assert not home.exists()


def test_any_gguf_path_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    mine, bare = put(tmp_path / "my model.GGUF"), put(tmp_path / "weights")
    for typed in (str(mine), "my model.GGUF", "~/my model.GGUF"):
        assert resolve(typed).samefile(mine)
    assert resolve("weights").samefile(bare)


def test_a_directory_or_another_kind_of_file_is_refused(tmp_path):
    inside = put(tmp_path / "inside.gguf")
    with pytest.raises(ReameError, match=f"is a directory.*Did you mean {inside}"):
        resolve(str(tmp_path))
    inside.write_text("<html>Sign in</html>")
    with pytest.raises(ReameError, match="is not a GGUF file"):
        resolve(str(inside))


def test_the_working_directory_does_not_shadow_a_name(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "olmoe").mkdir()
    stored = put(home / "models" / "olmoe.gguf")
    assert resolve("olmoe") == stored


def test_a_model_on_disk_is_found_silently_and_without_heavy_imports(home):
    put(home / "models" / "olmoe.gguf")
    script = (
        "import sys; from reame.models.store import resolve; resolve('olmoe');"
        "print([name for name in ('huggingface_hub', 'gguf', 'numpy', 'tqdm') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_the_list_shows_the_catalog_and_what_is_on_disk(home, capsys):
    put(home / "models" / "tinyllama.gguf", size=3_000_000)
    own = put(home / "models" / "own.gguf", size=1_000_000)
    assert list_models.run(argparse.Namespace()) == 0
    output = capsys.readouterr().out
    rows = {line.split()[0]: line.split()[1:5] for line in output.splitlines() if line}
    assert {entry.name for entry in catalog.CATALOG} <= set(rows)
    assert rows["tinyllama"] == ["3", "MB", "Q4_K_M", "yes"]
    assert rows["olmoe"] == ["~4.2", "GB", "Q4_K_M", "no"]
    assert f"{own} (1 MB)" in output
    assert "Recommended: reame run qwen2.5-1.5b" in output
