"""Sorted n-gram tables: for each archived token, a key of the tokens before it. 12 bytes a token.

A key packs hashes of ever older tokens, the nearest in the highest bits:

    | 1 back | 2 back | 3 back | 4-5 back | 6-8 back | 9-12 back |
       18       12       10        9          8           6        bits

So the entries that match the last k tokens are one range, and one binary search serves every match length.
"""

import mmap
import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.cache import frame

VERSION = 1
LENGTHS = (1, 2, 3, 5, 8, 12)
CONTEXT = LENGTHS[-1]
BYTES_PER_TOKEN = 12
_BITS = (18, 12, 10, 9, 8, 6)
_SHIFTS = tuple(sum(_BITS[level + 1 :]) for level in range(len(_BITS)))
HEADER = struct.Struct("<4sIQ")
_MERGE_CHUNK = 1 << 18


def _key(back: Sequence[Any]) -> Any:
    """`back[j]` is the token j + 1 places back: one number, or an array for many positions at once."""
    key = back[0] & 0x3FFFF
    for (start, stop), bits in zip(pairwise(LENGTHS), _BITS[1:], strict=True):
        mixed = 0
        for token in back[start:stop]:
            mixed = (mixed + token + 1) * 2654435761 & 0xFFFFFFFF
        key = key << bits | mixed >> (32 - bits)
    return key


def bounds(context: Sequence[int]) -> NDArray[np.uint64]:
    """The start of each match length's range, shortest first, then their ends, longest first: sorted."""
    back = [*context[: -CONTEXT - 1 : -1], *[0] * (CONTEXT - len(context))]
    key = _key(back)
    starts = [key >> shift << shift for shift in _SHIFTS]
    return np.array(starts + [(key >> shift) + 1 << shift for shift in reversed(_SHIFTS)], np.uint64)


class NgramTable(NamedTuple):
    keys: NDArray[np.uint64]
    tokens: NDArray[np.uint32]

    @classmethod
    def of(cls, texts: Sequence[NDArray[np.uint32]]) -> "NgramTable":
        """Each text begins with CONTEXT tokens that are context only."""
        joined = np.concatenate([np.zeros(0, np.uint64), *texts])
        offsets = np.concatenate([np.zeros(0, np.intp), *(np.arange(len(text)) for text in texts)])
        positions = np.flatnonzero(offsets >= CONTEXT)
        keys = _key([joined[positions - 1 - back] for back in range(CONTEXT)])
        order = np.argsort(keys)
        return cls(keys[order], joined[positions][order].astype(np.uint32))

    def merged(self, other: "NgramTable") -> "NgramTable":
        places = self.keys.searchsorted(other.keys)
        return NgramTable(np.insert(self.keys, places, other.keys), np.insert(self.tokens, places, other.tokens))

    @classmethod
    def open(cls, path: Path) -> "NgramTable":
        """Map a file. Its entries are not checksummed: they are only ever guesses, which the model verifies."""
        with path.open("rb") as file:
            magic, version, count = HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size))
            if magic == frame.MAGIC and version > VERSION:
                raise frame.LaterVersion
            if (magic, version, file.seek(0, 2)) != (frame.MAGIC, VERSION, HEADER.size + BYTES_PER_TOKEN * count):
                raise frame.Damaged
            mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        mapped.madvise(mmap.MADV_WILLNEED)
        keys = np.frombuffer(mapped, np.uint64, count, HEADER.size)
        return cls(keys, np.frombuffer(mapped, np.uint32, count, HEADER.size + keys.nbytes))


def merged_file(tables: Sequence[NgramTable]) -> Iterator[bytes]:
    """The bytes of one file that holds all the tables, made a slice at a time so that memory stays flat."""
    yield HEADER.pack(frame.MAGIC, VERSION, sum(len(table.keys) for table in tables))
    pivots = np.sort(np.concatenate([table.keys[_MERGE_CHUNK::_MERGE_CHUNK] for table in tables]))
    cuts = [[0, *np.sort(table.keys.searchsorted(pivots)), len(table.keys)] for table in tables]
    for column in range(2):
        for part in range(len(pivots) + 1):
            slices = [slice(cut[part], cut[part + 1]) for cut in cuts]
            keys = np.concatenate([table.keys[span] for table, span in zip(tables, slices, strict=True)])
            values = np.concatenate([table[column][span] for table, span in zip(tables, slices, strict=True)])
            yield values[np.argsort(keys, kind="stable")].tobytes()
