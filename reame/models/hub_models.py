"""Models named as `hf.co/ORG/REPO[:QUANT]`: which of a repository's files that means, and where it is stored."""

import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from reame.errors import ReameError
from reame.ffi.split_files import part_names, stem

FOLDER = "hf.co"
# With no QUANT: the first of these widths that the repository has, and within it the first of these forms.
PREFERRED_BITS = ("4", "5", "6", "8", "16")
PREFERRED = ("Q4_K_M", "Q4_K_S", "Q4_K", "Q4_K_XL", "Q4_0", "Q5_K_M", "Q5_K_S", "Q5_0", "Q6_K", "Q8_0", "F16", "BF16")
DEFAULT_VERSION = 1

_HOST = re.compile(r"(https?://)?(www\.)?(hf|huggingface)\.co/", re.IGNORECASE)
_NAME = re.compile(
    r"(?P<repository>\w[\w.-]{0,95}/\w[\w.-]{0,95})"
    r"(:(?P<tag>\w[^:]*)|(/(blob|resolve|tree)/main(/(?P<path>[^?#]+?))?)?/?([?#].*)?)",
    re.ASCII,
)
_QUANTIZATION = re.compile(r"(?<![A-Z\d])(UD-)?([IT]?Q\d(_[A-Z\d]{1,3})*|B?FP?16|FP?32|[A-Z]{2}FP4(_MOE)?)(?![A-Z\d])")
# GGUF files that come with a model, but are none: vision projectors, importance matrices and draft heads.
_DRAFT_HEAD = "mtp|eagle3|dflash|dspark"
_COMPANION = re.compile(rf"mmproj|^imatrix|\.imatrix\.gguf$|^({_DRAFT_HEAD})[-_.]", re.IGNORECASE)
# Elsewhere in a path such a word marks a companion too, or a whole model that holds one or was made with one.
_MAYBE_HEAD = re.compile(rf"(?<![a-z])({_DRAFT_HEAD}|draft)(?![a-z])", re.IGNORECASE)


class HubName(NamedTuple):
    repository: str
    tag: str  # A quantization, a file's name, or nothing.

    def __str__(self) -> str:
        return f"hf.co/{self.repository}{self.tag and ':'}{self.tag}"


def is_hub_name(text: str) -> bool:
    return bool(_HOST.match(text))


def parse(text: str) -> HubName:
    name = _NAME.fullmatch(_HOST.sub("", text, count=1))
    if not name:
        raise ReameError(f"{text!r} is not of the form hf.co/ORG/REPO or hf.co/ORG/REPO:QUANT, and is no local file.")
    tag = name["tag"] or unquote(name["path"] or "")
    return HubName(name["repository"], "" if tag.lower() == "latest" else tag)


def quantization(file: str) -> str:
    """As the file's name or its folder's states it, or nothing."""
    found = [match[0] for match in _QUANTIZATION.finditer(file.upper())]
    return found[-1] if found else ""


def choose(name: HubName, files: Iterable[str]) -> list[str]:
    """The parts of the model that `name` means, among all of a repository's files."""
    files = set(files)
    models = _models(files)
    if not models:
        raise ReameError(f"{name.repository} has no GGUF model. Look for a repository whose name ends in -GGUF.")
    matches = _matching(models, name.tag) if name.tag else _default(models)
    if not matches:
        offered = ", ".join(sorted({quantization(model) or model for model in _likeliest(models)}))
        raise ReameError(f"{name.repository} has no {name.tag}. It has: {offered}.")
    if len(matches) > 1:
        example = name._replace(tag=matches[0])
        raise ReameError(f"{name} could mean any of {', '.join(matches)}. Name one, as in {example}")
    parts = part_names(matches[0])
    if missing := [part for part in parts if part not in files]:
        raise ReameError(f"{name.repository} lacks {missing[0]}, which is a part of {name}.")
    return parts


def _models(files: Iterable[str]) -> list[str]:
    """The first part of each model. A name with a hidden or empty step could lead out of our folder."""
    safe = [file for file in files if all(step and step[0] != "." for step in file.split("/"))]
    gguf = [file for file in safe if file.lower().endswith(".gguf") and not _COMPANION.search(PurePosixPath(file).name)]
    return sorted({part_names(file)[0] for file in gguf if quantization(file) or "imatrix" not in file.lower()})


def _likeliest(models: list[str]) -> list[str]:
    """Without the files that may be companions, unless there are no others."""
    marked = [model for model in models if "imatrix" in model.lower()]
    matrix = marked if len(marked) == 1 else []  # Several are the models that were quantised with one.
    return [model for model in models if model not in matrix and not _MAYBE_HEAD.search(model)] or models


def _matching(models: list[str], tag: str) -> list[str]:
    wanted = tag.upper()
    first_part, likely = part_names(tag)[0].upper(), _likeliest(models)
    matches = (
        [model for model in models if model.upper() == first_part]
        or [model for model in models if PurePosixPath(model).name.upper() in (first_part, f"{wanted}.GGUF")]
        or [model for model in likely if quantization(model) == wanted]
        or [model for model in likely if quantization(model) == f"UD-{wanted}"]
        or [model for model in likely if model.upper().startswith(f"{wanted}/")]
    )
    # A file whose name only adds to another's is a special build of it, as in …-Q4_K_M-hip-optimized.gguf.
    plain = tuple(f"{stem(model)}{mark}" for model in matches for mark in "-_.")
    matches = [model for model in matches if not stem(model).startswith(plain)]
    # Some repositories hold one model twice, whole and in parts.
    whole = [model for model in matches if part_names(model) == [model]]
    stems = {stem(PurePosixPath(model).name) for model in matches}
    return whole if len(stems) == len(whole) == 1 else matches


def _default(models: list[str]) -> list[str]:
    def place(value: str, order: tuple[str, ...]) -> int:
        return order.index(value) if value in order else len(order)

    def rank(tag: str) -> tuple[int, int, bool]:
        bits = re.search(r"\d+", tag)
        return place(bits[0] if bits else "", PREFERRED_BITS), place(tag.removeprefix("UD-"), PREFERRED), "UD-" in tag

    return _matching(models, min(map(quantization, _likeliest(models)), key=rank))


def folder(models_directory: Path, name: HubName) -> Path:
    """In lower case, since the hub ignores case."""
    return models_directory / FOLDER / name.repository.lower()


def stored_models(repository_folder: Path) -> list[str]:
    """Those whose parts are all there."""
    files = {file.relative_to(repository_folder).as_posix() for file in repository_folder.rglob("*") if file.is_file()}
    return [model for model in _models(files) if files.issuperset(part_names(model))]


def find_stored(repository_folder: Path, name: HubName) -> Path | None:
    """The model's first part, if it is on disk. Asks nothing of the hub."""
    tag = name.tag or _read_default(repository_folder)
    matches = _matching(stored_models(repository_folder), tag) if tag else []
    return repository_folder / matches[0] if len(matches) == 1 else None


def write_default(repository_folder: Path, file: str) -> None:
    """Notes the file that a name with no QUANT has meant, so that fetching another does not change it."""
    (repository_folder / "default.json").write_text(json.dumps({"version": DEFAULT_VERSION, "file": file}))


def _read_default(repository_folder: Path) -> str:
    try:
        note = json.loads((repository_folder / "default.json").read_text())
        return str(note["file"]) if note["version"] == DEFAULT_VERSION else ""
    except (OSError, ValueError, LookupError, TypeError):
        return ""
