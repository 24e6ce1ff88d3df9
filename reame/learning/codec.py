"""What a job has learnt, as bytes: compressed JSON, with its arrays beside it in numpy's .npz format. No pickles."""

import io
import json
import zipfile
import zlib
from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def dump(learnt: object) -> bytes:
    """Serialise what was learnt. It may be made of structs, dataclasses, named tuples, plain values and arrays."""
    arrays: list[Any] = []

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{type(value).__name__} cannot be stored")
        arrays.append(value)
        return len(arrays) - 1

    # Unlike msgspec's encoders, this one takes any string, any integer and infinity.
    tree = json.dumps(msgspec.to_builtins(learnt, enc_hook=set_aside)).encode()
    file = io.BytesIO()
    np.savez(file, *arrays, tree=np.frombuffer(zlib.compress(tree, 1), np.uint8))
    return file.getvalue()


def load(data: bytes, kind: type[T]) -> T:
    """Raises ValueError if the data is damaged, or holds something else."""
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            tree = json.loads(zlib.decompress(arrays["tree"].tobytes()))
            return msgspec.convert(tree, kind, str_keys=True, dec_hook=lambda _, number: arrays[f"arr_{number}"])
    except (EOFError, KeyError, zipfile.BadZipFile, zlib.error, msgspec.ValidationError) as error:
        raise ValueError(f"What was stored cannot be read: {error}") from error
