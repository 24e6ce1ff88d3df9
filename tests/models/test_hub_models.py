"""Models named as hf.co/ORG/REPO[:QUANT], and `reame pull`."""

import pytest

from reame.cli import main
from reame.errors import ReameError
from reame.models.hub_models import HubName, choose, parse
from reame.models.store import resolve

REPOSITORY = "Org/Model-GGUF"
NAME = f"hf.co/{REPOSITORY}"
SPLIT = [f"Q8_0/model-Q8_0-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
FILES = [
    *("README.md", "mmproj-model-F16.gguf", "imatrix.gguf", "model-BF16.gguf", "model-IQ4_XS.gguf"),
    *("model-Q2_K.gguf", "model-Q2_K_L.gguf", "model-Q4_K_M.gguf", "model-UD-Q4_K_M.gguf", "model-UD-Q4_K_XL.gguf"),
    *("model.q5_0.gguf", "model.q5_0-00001-of-00002.gguf", "model.q5_0-00002-of-00002.gguf", *SPLIT),
]
LFM2 = [f"LFM2-1.2B-{ending}.gguf" for ending in ("F16", "Q4_K_M-hip-optimized", "Q4_K_M", "Q4_0", "Q8_0")]


def content(name):
    return b"GGUF" + name.encode()


@pytest.fixture
def folder(hub, home):
    for name in FILES:
        hub.publish(REPOSITORY, name, content(name))
    return home / "models/hf.co/org/model-gguf"


def fetched(hub):
    return [name for name, _ in hub.transfers]


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        (NAME, ""),
        (f"{NAME}:latest", ""),
        (f"HF.CO/{REPOSITORY}:q8_0", "q8_0"),
        (f"https://huggingface.co/{REPOSITORY}/", ""),
        (f"https://huggingface.co/{REPOSITORY}/resolve/main/a/b.gguf?download=true", "a/b.gguf"),
        (f"https://huggingface.co/{REPOSITORY}/blob/main/a%20b.gguf", "a b.gguf"),
        (f"https://huggingface.co/{REPOSITORY}/tree/main", ""),
        (f"www.huggingface.co/{REPOSITORY}/tree/main/?not-for-all-audiences=true", ""),
        (f"https://huggingface.co/{REPOSITORY}/tree/main/Q8_0/", "Q8_0"),
        (f"https://huggingface.co/{REPOSITORY}#how-to-run", ""),
    ],
)
def test_the_ways_to_write_a_name(text, tag):
    assert parse(text) == HubName(REPOSITORY, tag)


@pytest.mark.parametrize("rest", ["", "org", "org/repo:", "org/repo/more", "../repo", "org/..", "org/re po", "o/r:a:b"])
def test_a_malformed_name_is_refused(home, rest):
    with pytest.raises(ReameError, match=r"not of the form hf\.co/ORG/REPO"):
        resolve(f"hf.co/{rest}")
    assert not home.exists()


@pytest.mark.parametrize(
    ("files", "tag", "parts"),
    [
        (FILES, "", ["model-Q4_K_M.gguf"]),
        (FILES, "q2_k", ["model-Q2_K.gguf"]),
        (FILES, "Q4_K_XL", ["model-UD-Q4_K_XL.gguf"]),
        (FILES, "UD-Q4_K_M", ["model-UD-Q4_K_M.gguf"]),
        (FILES, "Q5_0", ["model.q5_0.gguf"]),
        (FILES, "Q8_0", SPLIT),
        (FILES, "model-iq4_xs.gguf", ["model-IQ4_XS.gguf"]),
        (FILES, "model-Q8_0-00002-of-00003.gguf", SPLIT),
        (["a-f16.gguf", "a-q8_0.gguf"], "", ["a-q8_0.gguf"]),
        (["a-IQ2_M.gguf", "a-IQ3_M.gguf"], "", ["a-IQ2_M.gguf"]),
        (["Q4_0/model.gguf", "Q8_0/model.gguf"], "q8_0", ["Q8_0/model.gguf"]),
        (["a-bf16-q4_0.gguf", "a-bf16.gguf"], "bf16", ["a-bf16.gguf"]),
        (["model.gguf", "mmproj.gguf"], "", ["model.gguf"]),
        (["old/a-Q4_0.gguf", "a-Q4_0.gguf"], "old", ["old/a-Q4_0.gguf"]),
        (
            ["Phi-3-mini-4k-instruct-fp16.gguf", "Phi-3-mini-4k-instruct-q4.gguf"],
            "",
            ["Phi-3-mini-4k-instruct-q4.gguf"],
        ),
        (["a-BF16.gguf", "a-IQ4_XS.gguf", "a-Q8_0.gguf"], "", ["a-IQ4_XS.gguf"]),
        (LFM2, "", ["LFM2-1.2B-Q4_K_M.gguf"]),
        (LFM2, "q4_k_m", ["LFM2-1.2B-Q4_K_M.gguf"]),
        (LFM2, LFM2[1], [LFM2[1]]),
        (["a-MTP-Q4_K_M.gguf", "a-MTP-Q8_0.gguf"], "", ["a-MTP-Q4_K_M.gguf"]),
        (["a-F16.gguf", "a-Q4_K_M-imatrix.gguf", "a-Q6_K-imatrix.gguf"], "", ["a-Q4_K_M-imatrix.gguf"]),
    ],
)
def test_which_file_a_tag_means(files, tag, parts):
    assert choose(HubName(REPOSITORY, tag), files) == parts


@pytest.mark.parametrize(
    "companion",
    [
        *(f"{kind}-a-Q4_K_M.gguf" for kind in ("eagle3", "dflash", "dspark", "mtp", "mmproj", "imatrix")),
        *("a-DFlash-Q4_K_M.gguf", "MTP/a-Q4_K_M.gguf", "a-draft-Q8_0.gguf", "a-imatrix-Q4_K_M.gguf", "a_imatrix.gguf"),
    ],
)
@pytest.mark.parametrize("model", ["z-Q8_0.gguf", "z.gguf"])
def test_what_lies_beside_a_model_is_never_taken_for_it(model, companion):
    assert choose(HubName(REPOSITORY, ""), [model, companion]) == [model]
    with pytest.raises(ReameError, match="has no Q4_K_M"):
        choose(HubName(REPOSITORY, "Q4_K_M"), [model, companion])


@pytest.mark.parametrize(
    ("files", "tag", "message"),
    [
        (FILES, "F16", "has no F16. It has: BF16, IQ4_XS, Q2_K, "),
        (FILES, "Q4_K", "has no Q4_K. "),
        (["model.safetensors"], "", "has no GGUF model"),
        (["../a.gguf", "/b.gguf", "c/../../d.gguf"], "", "has no GGUF model"),
        (["1b-Q4_K_M.gguf", "7b-Q4_K_M.gguf"], "", f"could mean any of .* as in {NAME}:1b-Q4_K_M.gguf"),
        (SPLIT[::2], "", "lacks Q8_0/model-Q8_0-00002-of-00003.gguf"),
    ],
)
def test_a_tag_that_means_no_one_model_is_explained(files, tag, message):
    with pytest.raises(ReameError, match=message):
        choose(HubName(REPOSITORY, tag), files)


def test_a_model_is_fetched_once_and_then_needs_no_hub(hub, folder):
    started = []
    path = resolve(NAME, on_download=lambda: started.append(fetched(hub)))
    assert (path, path.read_bytes()) == (folder / "model-Q4_K_M.gguf", content(path.name))
    hub.close()
    for name in (NAME, NAME.upper(), f"{NAME}:q4_k_m", f"{NAME}:{path.name}"):
        assert resolve(name, on_download=lambda: started.append("again")) == path
    assert started == [[]]


def test_the_default_does_not_depend_on_what_else_was_fetched(hub, folder):
    resolve(f"{NAME}:Q2_K")
    resolve(f"{NAME}:Q4_K_M")
    assert resolve(NAME).name == "model-Q4_K_M.gguf"
    (folder / "default.json").write_text("[")
    assert resolve(NAME).name == "model-Q4_K_M.gguf"
    assert fetched(hub) == ["model-Q2_K.gguf", "model-Q4_K_M.gguf"]


def test_a_split_model_comes_whole_and_only_a_lost_part_is_fetched_again(hub, folder):
    assert resolve(f"{NAME}:Q8_0") == folder / SPLIT[0]
    (folder / SPLIT[1]).unlink()
    with pytest.raises(ReameError, match=r"one of 3 parts, and model-Q8_0-00002-of-00003\.gguf is not beside it"):
        resolve(str(folder / SPLIT[0]))
    resolve(f"{NAME}:Q8_0")
    assert fetched(hub) == [*SPLIT, SPLIT[1]]
    assert [(folder / name).read_bytes() for name in SPLIT] == list(map(content, SPLIT))
    assert [path.name for path in folder.iterdir()] == ["Q8_0"]
    assert resolve(str(folder / SPLIT[2])) == folder / SPLIT[0]


def test_a_damaged_part_leaves_no_model(hub, folder):
    hub.corrupts = True
    with pytest.raises(ReameError, match="arrived damaged"):
        resolve(f"{NAME}:Q8_0")
    assert list(folder.iterdir()) == []


def test_a_file_that_is_no_gguf_is_refused(hub, folder):
    hub.publish("org/page", "model.gguf", b"<html>")
    with pytest.raises(ReameError, match="is not a GGUF file"):
        resolve("hf.co/org/page")


@pytest.mark.parametrize(("name", "message"), [("org/typo", "HTTP 401.*check the name"), ("org/a--b", "org/a--b")])
def test_an_unknown_repository_is_explained(folder, name, message):
    with pytest.raises(ReameError, match=message):
        resolve(f"hf.co/{name}")


def test_an_existing_path_wins(hub, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (local := tmp_path / NAME).parent.mkdir(parents=True)
    local.write_bytes(b"GGUF")
    assert resolve(NAME).samefile(local)
    assert hub.transfers == []


def test_pull_prints_the_path_builds_nothing_and_the_list_shows_the_name(folder, home, capsys):
    assert main(["pull", f"{NAME}:q8_0"]) == 0
    assert capsys.readouterr().out == f"{folder / SPLIT[0]}\n"
    assert not (home / "lib").exists()
    assert main(["list"]) == 0
    assert f"Also there: {NAME.lower()}:Q8_0 (" in capsys.readouterr().out
    assert main(["pull", f"{NAME}:q9"]) == 1
