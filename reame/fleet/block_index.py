"""Find a prompt's blocks in Redis, in one round trip however long the prompt.

As on disk, blocks form a tree. Each whole-block boundary has a sorted set of the blocks up to the next one:

    | the offset at which it takes over (1 byte) | tokens from the boundary to its end | its name, in hex |

In byte order, the longest match at an offset is next to where the wanted tokens would stand.
"""

from functools import partial
from typing import NamedTuple

from reame.cache import block_format
from reame.cache.block_index import BlockRef
from reame.cache.chain import TOKEN, Chain
from reame.fleet.link import Client
from reame.fleet.remote import SLOWEST_BYTES_PER_SECOND, Remote

VERSION = 1
Command = tuple[object, ...]

# KEYS are the sets. ARGV holds the blocks' key prefix, the expiry, and the wanted tokens of each set.
_WALK = """
local found = {}
for number, set in ipairs(KEYS) do
  if redis.call('TYPE', set).ok ~= 'zset' then return found end
  local tokens, offset, dead = ARGV[number + 2], 0, 0
  while offset * 4 < #tokens do
    local wanted = string.char(offset) .. tokens
    local best, reach = nil, offset
    for _, member in ipairs{
      redis.call('ZRANGEBYLEX', set, '[' .. wanted, '+', 'LIMIT', 0, 1)[1] or '',
      redis.call('ZREVRANGEBYLEX', set, '(' .. wanted, '-', 'LIMIT', 0, 1)[1] or '',
    } do
      local same, most = 0, math.min(#wanted, #member - 64)
      if member:sub(1, most) == wanted:sub(1, most) then same = most end
      while same < most and member:byte(same + 1) == wanted:byte(same + 1) do same = same + 1 end
      if math.floor((same - 1) / 4) > reach then best, reach = member, math.floor((same - 1) / 4) end
    end
    if not best then return found end
    local block = ARGV[1] .. best:sub(-64)
    local size = redis.pcall('STRLEN', block)
    if type(size) == 'number' and size > 0 and best:sub(-64):match('^%x+$') then
      found[#found + 1] = {best:sub(-64), reach - offset, size}
      offset = reach
      redis.pcall('EXPIRE', block, ARGV[2])
    else
      redis.pcall('ZREM', set, best)
      dead = dead + 1
      if dead == 32 then return found end
    end
  end
  redis.pcall('EXPIRE', set, ARGV[2])
end
return found
"""
# A busy set never expires, so each addition looks at two members, and drops those whose block has gone.
_ADD = """
if redis.call('TYPE', KEYS[1]).ok ~= 'zset' then redis.call('DEL', KEYS[1]) end
for _, member in ipairs(redis.call('ZRANDMEMBER', KEYS[1], 2)) do
  if redis.call('EXISTS', ARGV[1] .. member:sub(-64)) == 0 then redis.call('ZREM', KEYS[1], member) end
end
redis.call('ZADD', KEYS[1], 0, ARGV[3])
redis.call('EXPIRE', KEYS[1], ARGV[2])
"""
_ADD_END = """
if redis.call('TYPE', KEYS[1]).ok ~= 'set' then redis.call('DEL', KEYS[1]) end
redis.call('SADD', KEYS[1], ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[1])
"""


class Found(NamedTuple):
    ref: BlockRef
    size: int


def block_key(remote: Remote, name: bytes) -> str:
    return remote.key("block", block_format.VERSION, name)


class TreeIndex:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._settings = block_key(remote, b""), remote.expiry

    def find(self, chain: Chain, start: int, stop: int) -> list[Found]:
        """The blocks from the boundary before `start`, as far as there is no gap. Finding one renews it."""
        start = chain.block_start(start)
        boundaries = range(start, stop, chain.block)
        sets = [self._remote.key("tree", VERSION, chain.key(at)) for at in boundaries]
        wanted = [chain.tokens(at, min(stop, at + chain.block)) for at in boundaries]
        found = []
        for name, length, size in self._remote.link.call(
            lambda client: client.eval(_WALK, len(sets), *sets, *self._settings, *wanted)
        ):
            found.append(Found(BlockRef(bytes.fromhex(name.decode()), start, start + length), size))
            start += length
        return found

    def add(self, chain: Chain, name: bytes, sealed: bytes, at: int, tokens: bytes) -> None:
        """The block takes over at position `at`. `tokens` run from the boundary before that to the block's end."""
        boundary = chain.block_start(at)
        member = bytes([at - boundary]) + tokens + name.hex().encode()
        tree = self._remote.key("tree", VERSION, chain.key(boundary))
        _store(self._remote, name, sealed, ("EVAL", _ADD, 1, tree, *self._settings, member))


class CheckpointIndex:
    """A recurrent state serves its exact prefix only, so a boundary just lists the lengths at which some end."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def find(self, chain: Chain, start: int, stop: int) -> list[Found]:
        """The longest checkpoint that ends after `start`, in two round trips."""
        remote, boundaries = self._remote, range(chain.block_start(start), stop, chain.block)
        sets = [remote.key("ends", VERSION, chain.key(at)) for at in boundaries]
        lengths = zip(boundaries, self._ask([("SMEMBERS", key) for key in sets]), strict=True)
        ends = {at + one[0] for at, listed in lengths if isinstance(listed, list | set) for one in listed if one}
        refs = [BlockRef(chain.key(end), 0, end) for end in sorted(ends, reverse=True) if start < end <= stop]
        sizes = self._ask([("STRLEN", block_key(remote, ref.name)) for ref in refs])
        found = [Found(ref, size) for ref, size in zip(refs, sizes, strict=True) if isinstance(size, int) and size]
        for ref, _ in found[:1]:
            used = block_key(remote, ref.name), remote.key("ends", VERSION, chain.key(chain.block_start(ref.stop - 1)))
            renewals: list[Command] = [("EXPIRE", key, remote.expiry) for key in used]
            remote.send(partial(self._ask, renewals))
        return found[:1]

    def _ask(self, commands: list[Command]) -> list[object]:
        return self._remote.link.call(lambda client: _run(client, commands, strict=False)) if commands else []

    def add(self, chain: Chain, name: bytes, sealed: bytes, at: int, tokens: bytes) -> None:
        ends = self._remote.key("ends", VERSION, chain.key(chain.block_start(at)))
        length = bytes([len(tokens) // TOKEN.itemsize])
        _store(self._remote, name, sealed, ("EVAL", _ADD_END, 1, ends, self._remote.expiry, length))


def _store(remote: Remote, name: bytes, sealed: bytes, entry: Command) -> None:
    commands = [("SET", block_key(remote, name), sealed, "EX", remote.expiry), entry]
    remote.link.call(lambda client: _run(client, commands, strict=True), len(sealed) / SLOWEST_BYTES_PER_SECOND)
    remote.link.count("bytes_sent", len(sealed))


def _run(client: Client, commands: list[Command], strict: bool) -> list[object]:
    """All in one round trip. Unless `strict`, a command that fails gives its error as its reply."""
    pipeline = client.pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)
    replies: list[object] = pipeline.execute(raise_on_error=False)
    # The client's own error would quote the command, and with it the block.
    if strict and (error := next((reply for reply in replies if isinstance(reply, Exception)), None)):
        raise error
    return replies
