"""A trained extractor as bytes: a version, a digest, and then compressed JSON. Nothing is pickled."""

import json
import zlib

import msgspec
from blake3 import blake3

from reame.learning.extraction.training import Trained

# Raise this when features, words or the layout change: stored weights would then mean something else.
VERSION = 1
_HEADER = b"reame extractor %d\n" % VERSION
_DIGEST_BYTES = 32


def dump(trained: Trained) -> bytes:
    # Unlike msgspec's encoders, this one takes any string and any integer.
    body = zlib.compress(json.dumps(msgspec.to_builtins(trained)).encode(), 1)
    return _HEADER + blake3(body).digest() + body


def load(data: bytes) -> Trained:
    if not data.startswith(_HEADER):
        raise ValueError(f"This is not a stored extractor of version {VERSION}.")
    digest, body = data[len(_HEADER) : len(_HEADER) + _DIGEST_BYTES], data[len(_HEADER) + _DIGEST_BYTES :]
    if blake3(body).digest() != digest:
        raise ValueError("The stored extractor is damaged.")
    try:
        return msgspec.convert(json.loads(zlib.decompress(body)), Trained, str_keys=True)
    except (zlib.error, msgspec.ValidationError) as error:
        raise ValueError(f"The stored extractor is damaged: {error}") from None
