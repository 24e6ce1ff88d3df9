"""The envelope of all that is stored: `REAM`, a version, a checksum, then the payload.

The envelope itself never changes, so any release can tell a later format from a damaged one.
"""

import struct

from blake3 import blake3

MAGIC = b"REAM"
_HEADER = struct.Struct("<4sI32s")


class Damaged(Exception):
    """Cut, flipped, or stored under another name."""


class LaterVersion(Exception):
    """Written by a later release. It is not ours to read or to remove."""


def _checksum(name: bytes, version: int, *payload: bytes | memoryview) -> bytes:
    checksum = blake3(struct.pack("<II", version, len(name)) + name)
    for part in payload:
        checksum.update(part)
    return checksum.digest()


def seal(name: bytes, version: int, *payload: bytes) -> bytes:
    """The payload may come in parts, so that a large one is copied only once."""
    return b"".join([_HEADER.pack(MAGIC, version, _checksum(name, version, *payload)), *payload])


def unseal(name: bytes, version: int, sealed: object) -> memoryview:
    if not isinstance(sealed, bytes) or len(sealed) < _HEADER.size:
        raise Damaged
    magic, found, checksum = _HEADER.unpack_from(sealed)
    payload = memoryview(sealed)[_HEADER.size :]
    if magic != MAGIC or checksum != _checksum(name, found, payload) or found < version:
        raise Damaged
    if found > version:
        raise LaterVersion
    return payload
