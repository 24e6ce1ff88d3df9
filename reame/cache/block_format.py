"""The bytes of one stored block. It carries its own tokens, so no index has to be trusted."""

import struct

import numpy as np
import zstandard

from reame.cache import frame
from reame.cache.keys import TOKEN, Chain

VERSION = 1
# The key of the tokens before the block, its first position, and its number of tokens.
_HEADER = struct.Struct("<32sII")


def encode(chain: Chain, start: int, stop: int, state: bytes) -> bytes:
    # The two bytes of an f16 are compressed apart: one is noise, and mixing them hides the other's pattern.
    data = np.frombuffer(state, np.uint8)
    # Floats hold no repeats, so the match finder is set to give up at once; the gain is all from entropy coding.
    settings = zstandard.ZstdCompressionParameters(
        strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, window_log=17, write_content_size=True
    )
    planes = np.concatenate([data[0::2], data[1::2]])
    packed = zstandard.ZstdCompressor(compression_params=settings).compress(planes.data)
    header = _HEADER.pack(chain.key(start), start, stop - start)
    return frame.seal(chain.key(stop), VERSION, b"".join([header, chain.tokens(start, stop), packed]))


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
