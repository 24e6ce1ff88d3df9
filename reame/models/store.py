"""Turns what the user typed into the path of a GGUF file. Every start passes through here, so it imports little."""

import os
from collections.abc import Callable
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.ffi import split_files
from reame.models import catalog, hub_models
from reame.models.hub_models import HubName


def models_directory() -> Path:
    return host.home() / "models"


def model_file(entry: catalog.Entry) -> Path:
    """Where a catalog model lives. Only whole, verified files ever get this name."""
    return models_directory() / f"{entry.name}.gguf"


def resolve(name_or_path: str, on_download: Callable[[], None] = lambda: None) -> Path:
    """The GGUF file for a path, a catalog name or a name on the hub. A named model is fetched on first use.

    `on_download` is called as a download begins, and must return at once.
    """
    try:
        if _is_path(name_or_path):
            return _checked(Path(os.path.expanduser(name_or_path)))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    except OSError as error:
        raise ReameError(f"Cannot read the model file {name_or_path}: {error.strerror}.") from error
    model = hub_models.parse(name_or_path) if hub_models.is_hub_name(name_or_path) else catalog.find(name_or_path)
    try:
        return _from_hub(model, on_download) if isinstance(model, HubName) else _from_catalog(model, on_download)
    except OSError as error:
        name = model if isinstance(model, HubName) else model.name
        raise ReameError(
            f"Cannot store {name} in {models_directory()}: {error}. REAME_HOME chooses another place."
        ) from error


def stored_hub_models() -> dict[str, Path]:
    """Each model from the hub that is on disk, by the shortest name that means it."""
    found = {}
    for folder in sorted((models_directory() / hub_models.FOLDER).glob("*/*")):
        for file in hub_models.stored_models(folder):
            name = HubName(f"{folder.parent.name}/{folder.name}", hub_models.quantization(file))
            is_enough = name.tag and hub_models.find_stored(folder, name) == folder / file
            found[str(name if is_enough else name._replace(tag=file))] = folder / file
    return found


def _from_catalog(entry: catalog.Entry, on_download: Callable[[], None]) -> Path:
    target = model_file(entry)
    if not target.is_file():
        from reame.models.install import install

        install(entry, target, on_download)
    return target


def _from_hub(name: HubName, on_download: Callable[[], None]) -> Path:
    folder = hub_models.folder(models_directory(), name)
    if not (target := hub_models.find_stored(folder, name)):
        from reame.models.install import install_from_hub

        target = install_from_hub(name, folder, on_download)
    return _checked(target)


def _is_path(text: str) -> bool:
    if hub_models.is_hub_name(text):
        return Path(text).exists()
    if os.sep in text or text.lower().endswith(".gguf"):
        return True
    # A name must mean the same model in every working directory, so it outranks a file of that name.
    return bool(text) and not catalog.matching(text) and Path(text).exists()


def _checked(path: Path) -> Path:
    if path.is_dir():
        inside = min(path.glob("*.gguf"), default=None)
        hint = f" Did you mean {inside}?" if inside else ""
        raise ReameError(f"{path} is a directory, not a GGUF file.{hint}")
    if not path.is_file():
        raise ReameError(
            f"There is no model file at {path}. "
            "Give the path of a GGUF file, a name from `reame list`, or hf.co/ORG/REPO for a model on Hugging Face."
        )
    parts = split_files.parts(path)
    for part in parts:
        if not part.is_file():
            raise ReameError(f"{path} is one of {len(parts)} parts, and {part.name} is not beside it.")
        with part.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ReameError(f"{part} is not a GGUF file.")
    return parts[0]  # libllama opens a split model by its first part only.
