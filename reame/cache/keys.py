"""Names for stored things, and a model's identity. It imports no numpy, since a stored answer is found without."""

import json
from contextlib import suppress
from pathlib import Path

from blake3 import blake3

from reame.cache import frame
from reame.cache.folder import CacheFolder
from reame.ffi import split_files

BLOCK_TOKENS = 64
# Raise this when a new llama.cpp pin saves sequence state differently.
STATE_LAYOUT = 1
NOTE_VERSION = 1
SCOPE_TAG_BYTES = 16


def digest(*facts: object) -> bytes:
    return blake3(json.dumps(facts).encode()).digest()


def scope_tag(scope: str) -> bytes:
    """What marks a scope's entries on disk, so that they can be removed together."""
    return digest("scope", scope)[:SCOPE_TAG_BYTES]


def read_note(folder: CacheFolder, name: bytes) -> bytes | None:
    """A small stored fact, if it is there and whole."""
    with suppress(OSError, frame.Damaged, frame.LaterVersion):
        return bytes(frame.unseal(name, NOTE_VERSION, (notes_folder(folder) / name.hex()).read_bytes()))
    return None


def write_note(folder: CacheFolder, name: bytes, payload: bytes) -> None:
    path = notes_folder(folder) / name.hex()
    with folder.tolerant(), folder.locked(path.parent):
        folder.write(path, [frame.seal(name, NOTE_VERSION, payload)])


def notes_folder(folder: CacheFolder) -> Path:
    return folder.root / f"notes-v{NOTE_VERSION}"


def model_digest(path: Path, folder: CacheFolder) -> bytes:
    """A hash of the model's content. A file is read once, and again only if it has changed."""
    parts = split_files.parts(path)
    statuses = [part.stat() for part in parts]
    name = digest("model", [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses])
    if known := read_note(folder, name):
        return known
    content = blake3()
    for part in parts:
        with part.open("rb") as file:
            while chunk := file.read(1 << 20):
                content.update(chunk)
    write_note(folder, name, content.digest())
    return content.digest()
