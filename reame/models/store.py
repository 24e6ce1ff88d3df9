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
    if stored := find_stored(name_or_path):
        return stored
    from reame.models.install import install, install_from_hub

    model = _named(name_or_path)
    try:
        if isinstance(model, HubName):
            return _checked(install_from_hub(model, hub_models.folder(models_directory(), model), on_download))
        install(model, model_file(model), on_download)
        return model_file(model)
    except OSError as error:
        name = model if isinstance(model, HubName) else model.name
        raise ReameError(
            f"Cannot store {name} in {models_directory()}: {error}. REAME_HOME chooses another place."
        ) from error


def find_stored(name_or_path: str) -> Path | None:
    """Like `resolve`, but None for a model that would have to be fetched."""
    try:
        if _is_path(name_or_path):
            return _checked(Path(os.path.expanduser(name_or_path)))  # noqa: PTH111 (pathlib raises on an unknown ~user)
        model = _named(name_or_path)
        if isinstance(model, HubName):
            stored = hub_models.find_stored(hub_models.folder(models_directory(), model), model)
            return stored and _checked(stored)
        return model_file(model) if model_file(model).is_file() else None
    except OSError as error:
        raise ReameError(f"Cannot read the model file {name_or_path}: {error.strerror}.") from error


def known_size(name_or_path: str) -> int | None:
    """A model's size in bytes, if that can be told without fetching it."""
    if stored := find_stored(name_or_path):
        return split_files.total_size(stored)
    model = _named(name_or_path)
    return None if isinstance(model, HubName) else model.approximate_size


def full_name(name_or_path: str) -> str | None:
    """The one spelling of a model's name. None for a path."""
    if _is_path(name_or_path):
        return None
    model = _named(name_or_path)
    return str(model) if isinstance(model, HubName) else model.name


def stored_hub_models() -> dict[str, Path]:
    """Each model from the hub that is on disk, by the shortest name that means it."""
    found = {}
    for folder in sorted((models_directory() / hub_models.FOLDER).glob("*/*")):
        for file in hub_models.stored_models(folder):
            name = HubName(f"{folder.parent.name}/{folder.name}", hub_models.quantization(file))
            is_enough = name.tag and hub_models.find_stored(folder, name) == folder / file
            found[str(name if is_enough else name._replace(tag=file))] = folder / file
    return found


def _named(name: str) -> HubName | catalog.Entry:
    return hub_models.parse(name) if hub_models.is_hub_name(name) else catalog.find(name)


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
