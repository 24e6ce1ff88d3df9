"""The archive with Redis behind it: one stream of answers, which every node adds to and follows."""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from reame.cache import frame, keys, ngrams
from reame.cache.archive_store import VERSION, ArchiveStore, journal_text
from reame.cache.chain import TOKEN
from reame.cache.folder import CacheFolder
from reame.cache.keys import SCOPE_TAG_BYTES
from reame.cache.worker import Worker
from reame.fleet.link import Client, Unreachable
from reame.fleet.remote import ModelFacts, Remote

STREAM_ANSWERS = 20_000
MAX_TEXT_BYTES = 8192 * TOKEN.itemsize
PAGE = 256
PAGE_SECONDS = 5.0
POLL_SECONDS = 0.5

_ADD = """
if redis.call('TYPE', KEYS[1]).ok ~= 'stream' then redis.call('DEL', KEYS[1]) end
redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[1], '*', 'node', ARGV[3], 'text', ARGV[4])
redis.call('EXPIRE', KEYS[1], ARGV[2])
"""


class SharedArchive(ArchiveStore):
    def __init__(
        self, folder: CacheFolder, worker: Worker, vocabulary: bytes, remote: Remote, model: ModelFacts
    ) -> None:
        super().__init__(folder, worker, vocabulary)
        self._remote = remote
        self._vocab_size = model.vocab_size
        self._stream = remote.key("archive", VERSION, vocabulary)
        # Who this folder is and how far it has read, so that a restart takes no answer twice.
        self._cursor_note = keys.digest("arca bookmark", remote.link.name, self._stream)
        self._node, _, self._read_up_to = (keys.read_note(folder, self._cursor_note) or b"").partition(b" ")
        if not self._node:
            self._node, self._read_up_to = secrets.token_hex(8).encode(), b"0-0"
            worker.submit(partial(self._absorb, [], self._read_up_to))
        threading.Thread(target=self._follow, name="reame-arca-archive", daemon=True).start()

    def add(self, prompt: Sequence[int], answer: Sequence[int], scope: str = "") -> None:
        super().add(prompt, answer, scope)
        text = journal_text(prompt, answer)[:MAX_TEXT_BYTES]
        self._remote.send(partial(self._publish, text, scope), len(text))

    def _publish(self, text: bytes, scope: str) -> None:
        remote, sealed = self._remote, frame.seal(self._stream.encode(), VERSION, keys.scope_tag(scope), text)
        remote.link.call(
            lambda client: client.eval(_ADD, 1, self._stream, STREAM_ANSWERS, remote.expiry, self._node, sealed)
        )
        remote.link.count("bytes_sent", len(sealed))

    def _follow(self) -> None:
        while not self._remote.closed:
            entries = []
            with suppress(Unreachable):
                if self._worker.has_room:
                    entries = self._remote.link.call(self._next_page, PAGE_SECONDS)
            if entries:
                self._read_up_to = entries[-1][0]
                theirs = [fields.get(b"text") for _, fields in entries if fields.get(b"node") != self._node]
                answers = [answer for sealed in theirs if (answer := self._checked(sealed))]
                self._remote.link.count("archive_answers_fetched", len(answers))
                size = sum(len(text) for _, text in answers)
                self._worker.submit(partial(self._absorb, answers, self._read_up_to), size)
            # A backlog comes a page at a time, so that the disk's queue stays short for blocks.
            time.sleep(POLL_SECONDS if len(entries) < PAGE else POLL_SECONDS / 10)

    def _next_page(self, client: Client) -> list[tuple[bytes, dict[bytes, bytes]]]:
        pipeline = client.pipeline(transaction=False).xrange(self._stream, b"(" + self._read_up_to, count=PAGE)
        [page] = pipeline.execute(raise_on_error=False)
        return page if isinstance(page, list) else []

    def _checked(self, sealed: bytes | None) -> tuple[bytes, bytes] | None:
        """The tag of the answer's scope, and its tokens. None if the entry is damaged."""
        self._remote.link.count("bytes_received", len(sealed or b""))
        try:
            payload = bytes(frame.unseal(self._stream.encode(), VERSION, sealed))
            tag, text = payload[:SCOPE_TAG_BYTES], payload[SCOPE_TAG_BYTES:]
            whole = ngrams.CONTEXT * TOKEN.itemsize < len(text) <= MAX_TEXT_BYTES and not len(text) % TOKEN.itemsize
            if not whole or np.frombuffer(text, TOKEN).max() >= self._vocab_size:
                raise frame.Damaged
            return tag, text
        except frame.Damaged:
            self._remote.link.count("values_damaged")
        except frame.LaterVersion:
            pass
        return None

    def _absorb(self, answers: list[tuple[bytes, bytes]], read_up_to: bytes) -> None:
        texts_by_tag = defaultdict(list)
        for tag, text in answers:
            texts_by_tag[tag].append(text)
        for tag, texts in texts_by_tag.items():
            self._tagged(tag)._append(*texts)
        keys.write_note(self._folder, self._cursor_note, self._node + b" " + read_up_to)
