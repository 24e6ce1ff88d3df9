"""Turns what the user typed into the path of a GGUF file. Every start passes through here, so it imports little."""

import os
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.models import catalog


def models_directory() -> Path:
    return host.home() / "models"


def model_file(entry: catalog.Entry) -> Path:
    """Where a catalog model lives. Only whole, verified files ever get this name."""
    return models_directory() / f"{entry.name}.gguf"


def resolve(name_or_path: str) -> Path:
    """The GGUF file for a path or a catalog name. A catalog model is fetched on first use."""
    try:
        if _is_path(name_or_path):
            return _checked(Path(os.path.expanduser(name_or_path)))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    except OSError as error:
        raise ReameError(f"Cannot read the model file {name_or_path}: {error.strerror}.") from error

    entry = catalog.find(name_or_path)
    target = model_file(entry)
    try:
        if not target.is_file():
            from reame.models.install import install

            install(entry, target)
    except OSError as error:
        raise ReameError(
            f"Cannot store {entry.name} in {target.parent}: {error}. REAME_HOME chooses another place."
        ) from error
    return target


def _is_path(text: str) -> bool:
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
        raise ReameError(f"There is no model file at {path}. Give the path of a GGUF file or a name from `reame list`.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ReameError(f"{path} is not a GGUF file.")
    return path
