"""The bytes of one stored block. It carries its own tokens, so no index has to be trusted."""

import struct
from collections.abc import Iterator

import numpy as np
import zstandard

from reame.cache import frame
from reame.cache.chain import TOKEN, Chain

VERSION = 1
# The key of the tokens before the block, its first position, and its number of tokens.
_HEADER = struct.Struct("<32sII")
# Slices stay in the CPU's cache, and need no fresh pages.
_SLICE = 1 << 17


def encode(chain: Chain, start: int, stop: int, state: bytes) -> bytes:
    # Floats hold no repeats, so the match finder is set to give up at once; the gain is all from entropy coding.
    settings = zstandard.ZstdCompressionParameters(
        strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, window_log=17, write_content_size=True
    )
    compressor = zstandard.ZstdCompressor(compression_params=settings).compressobj(len(state))
    packed = [*map(compressor.compress, _planes(state)), compressor.flush()]
    header = _HEADER.pack(chain.key(start), start, stop - start)
    return frame.seal(chain.key(stop), VERSION, header, chain.tokens(start, stop), *packed)


def _planes(state: bytes) -> Iterator[bytes | memoryview]:
    """The even bytes, then the odd: an f16's low byte is noise, and its high byte compresses better alone."""
    words = np.frombuffer(state, "<u2", len(state) // 2)
    slices = [words[at : at + _SLICE] for at in range(0, len(words), _SLICE)]
    yield from (part.astype(np.uint8).data for part in slices)
    yield state[words.nbytes :]
    yield from ((part >> 8).astype(np.uint8).data for part in slices)


def decode(sealed: bytes, name: bytes, chain: Chain, stop: int) -> bytes:
    """The saved state, if the block really is of `chain`'s tokens up to `stop`. It may go on beyond."""
    payload = frame.unseal(name, VERSION, sealed)
    try:
        anchor, start, count = _HEADER.unpack_from(payload)
        end = _HEADER.size + count * TOKEN.itemsize
        ours = start < stop <= start + count and anchor == chain.key(start)
        if not ours or not bytes(payload[_HEADER.size : end]).startswith(chain.tokens(start, stop)):
            raise frame.Damaged
        planes = np.frombuffer(zstandard.decompress(payload[end:]), np.uint8)
    except (struct.error, zstandard.ZstdError) as error:
        raise frame.Damaged from error
    state, half = np.empty_like(planes), (len(planes) + 1) // 2
    state[0::2], state[1::2] = planes[:half], planes[half:]
    return state.tobytes()
