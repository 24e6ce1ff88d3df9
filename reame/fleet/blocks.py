"""The prefix cache with Redis behind it. What the disk lacks is fetched, and what Redis lacks is sent."""

import struct
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import zstandard

from reame.cache import block_format, block_index, frame
from reame.cache.block_index import BlockRef
from reame.cache.blocks import MIN_TOKENS, BlockStore, StoredPrefix
from reame.cache.chain import TOKEN, Chain
from reame.cache.folder import CacheFolder
from reame.cache.worker import Worker
from reame.fleet.block_index import CheckpointIndex, TreeIndex
from reame.fleet.download import Download, TransferCost
from reame.fleet.link import Unreachable
from reame.fleet.remote import ModelFacts, Remote


class RemoteRef(BlockRef):
    """A block that is not on this disk, and its place in the download that brings it."""

    download: Download
    number: int

    @property
    def remote(self) -> bool:
        return True


class BlockHeader(NamedTuple):
    start: int
    tokens: bytes
    state_bytes: int


def read_header(sealed: bytes) -> BlockHeader:
    """What a block says of itself, before anything is decompressed."""
    payload, header = memoryview(sealed)[frame._HEADER.size :], block_format._HEADER
    try:
        _, start, count = header.unpack_from(payload)
        end = header.size + count * TOKEN.itemsize
        return BlockHeader(start, bytes(payload[header.size : end]), zstandard.frame_content_size(payload[end:]))
    except (struct.error, zstandard.ZstdError) as error:
        raise frame.Damaged from error


class SharedBlocks(BlockStore):
    def __init__(
        self,
        folder: CacheFolder,
        worker: Worker,
        root: bytes,
        window: int,
        checkpoints: bool,
        remote: Remote,
        model: ModelFacts,
    ) -> None:
        super().__init__(folder, worker, root, window, checkpoints)
        self._remote = remote
        self._model = model
        self._shared = CheckpointIndex(remote) if checkpoints else TreeIndex(remote)
        self._cost = TransferCost(remote, model)

    def locate(self, tokens: list[int], limit: int | None = None, scope: str = "") -> StoredPrefix:
        """`length` stays what the disk holds, so what is fetched beyond it is written there like anything new."""
        prefix = super().locate(tokens, limit, scope)
        have = prefix.blocks[-1].stop if prefix.blocks else 0
        stop = limit if self._checkpoints and limit is not None else len(tokens)
        if stop - have >= MIN_TOKENS and self._remote.worth_asking(self._model.seconds_to_compute(have, stop)):
            with suppress(Unreachable):
                prefix.blocks += self._beyond(prefix.chain, have, stop)
        return prefix

    def _beyond(self, chain: Chain, have: int, stop: int) -> list[BlockRef]:
        found = [block for block in self._shared.find(chain, have, stop) if block.ref.stop > have]
        while found and found[-1].ref.stop < stop and found[-1].ref.stop - max(have, found[-1].ref.start) < MIN_TOKENS:
            found.pop()
        if found and self._cost.saving(found, have) <= 0:
            self._remote.link.count("fetches_declined")
            return []
        download, refs = Download(self._remote, self._model, self._cost, found, have), list[BlockRef]()
        for number, block in enumerate(found):
            ref = RemoteRef(*block.ref)
            ref.download, ref.number = download, number
            refs.append(ref)
        return refs

    def read(self, chain: Chain, ref: BlockRef) -> bytes | None:
        if not isinstance(ref, RemoteRef):
            return super().read(chain, ref)
        if (sealed := ref.download.take(ref.number)) is None or (state := self._unpack(chain, ref, sealed)) is None:
            return None
        self._remote.link.count("blocks_fetched")
        self._remote.link.count("tokens_fetched", ref.stop - ref.start)
        # Blocks reach the disk from the pool, but the pool keeps no checkpoint that it was only given.
        if self._checkpoints and self.worker.has_room:
            super().offer(StoredPrefix(chain, [], 0, time.time(), 0), 0, ref.stop, state, False)
        return state

    def _unpack(self, chain: Chain, ref: RemoteRef, sealed: bytes) -> bytes | None:
        try:
            start, _, size = read_header(sealed)
            most = self._model.largest_state(ref.stop if self._checkpoints else chain.block)
            if not 0 < size <= most or not (self._checkpoints or chain.block_start(ref.start) <= start <= ref.start):
                raise frame.Damaged
            return block_format.decode(sealed, ref.name, chain, ref.stop)
        except frame.Damaged:
            self._remote.link.count("values_damaged")
            # The blocks after it may be damaged too, and this node is about to compute and send the rest anyway.
            keys = ref.download.keys[ref.number :]
            self._remote.send(lambda: self._remote.link.call(lambda client: client.unlink(*keys)))
        except frame.LaterVersion:
            pass
        return None

    def audit(self, chain: Chain, refs: list[BlockRef]) -> None:
        super().audit(chain, [ref for ref in refs if not isinstance(ref, RemoteRef)])

    def note_use(self, prefix: StoredPrefix) -> None:
        super().note_use(prefix)
        if prefix.length:
            self._remote.send(partial(self._replenish, prefix.chain, prefix.length))

    def _replenish(self, chain: Chain, length: int) -> None:
        """A hit on disk renews the chain in Redis, and refills what Redis has lost or never had."""
        with self._lookups.transaction(write=False) as db:
            if self._checkpoints:
                refs = block_index.latest_checkpoint(db, chain, length)
            else:
                refs = block_index.walk(db, chain, 0, length)
        reach = 0 if self._checkpoints else self._reach(chain, 0, length)
        for ref in refs:
            if ref.stop > reach:
                self._share(chain, ref, None)

    def offer(self, prefix: StoredPrefix, start: int, stop: int, state: bytes, force: bool) -> None:
        super().offer(prefix, start, stop, state, force)
        ref = BlockRef(prefix.chain.key(stop), start, stop)

        def send() -> None:
            # Where the disk took the block, its file is sent: it is compressed once, and waits in no memory.
            held = None if (self._files / ref.name.hex()).exists() else state
            self._remote.send(partial(self._share, prefix.chain, ref, held), len(held or b""))

        if self._remote.link.writable:
            self.worker.submit(send)

    def _reach(self, chain: Chain, start: int, stop: int) -> int:
        """How far Redis covers the chain, from the boundary before `start`."""
        found = self._shared.find(chain, start, stop)
        return found[-1].ref.stop if found else chain.block_start(start)

    def _share(self, chain: Chain, ref: BlockRef, state: bytes | None) -> None:
        start = chain.block_start(ref.stop - 1) if self._checkpoints else ref.start
        reach = self._reach(chain, ref.stop - 1, ref.stop)
        if not start <= reach < ref.stop:
            return
        with suppress(FileNotFoundError, frame.Damaged, frame.LaterVersion):
            if state:
                sealed = block_format.encode(chain, start, ref.stop, state)
            else:
                sealed = (self._files / ref.name.hex()).read_bytes()
                frame.unseal(ref.name, block_format.VERSION, sealed)
            first, tokens, _ = read_header(sealed)
            if first <= reach:
                self._shared.add(chain, ref.name, sealed, reach, chain.tokens(chain.block_start(reach), first) + tokens)
