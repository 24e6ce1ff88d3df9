"""What the engine remembers between requests and across restarts. Each part can be off."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from reame.cache import keys
from reame.cache.answers import AnswerStore
from reame.cache.archive_store import ArchiveStore
from reame.cache.blocks import BlockStore
from reame.cache.folder import CacheFolder
from reame.cache.worker import Worker
from reame.config import Config
from reame.engine.job import Job
from reame.engine.request import Answer


class Identity(NamedTuple):
    """What makes stored things fit for one model, and unfit for another."""

    state: bytes  # The weights, the KV type, the RoPE regime and the saved-state layout.
    vocabulary: bytes | None  # None where nothing is drafted.
    lessons: bytes  # The weights and all that decides their speed on this host.
    window: int
    recurrent: bool


@dataclass
class Stores:
    folder: CacheFolder | None = None
    worker: Worker | None = None
    blocks: BlockStore | None = None
    answers: AnswerStore | None = None
    archive: ArchiveStore | None = None
    lessons_name: bytes | None = None  # Of the note that holds what the controller has learnt.

    @classmethod
    def open(cls, config: Config, folder: CacheFolder, model: Identity) -> "Stores":
        cache, worker = config.cache, Worker(folder)
        return cls(
            folder,
            worker,
            BlockStore(folder, worker, model.state, model.window, model.recurrent) if cache.blocks else None,
            AnswerStore(folder, worker, model.state) if cache.answers else None,
            ArchiveStore(folder, worker, model.vocabulary) if cache.archive and model.vocabulary else None,
            model.lessons,
        )

    def look_up(self, job: Job) -> Answer | None:
        """Runs on the thread that asks: a stored answer, or else how much of the prompt is on disk."""
        request = job.request
        if not request.use_cache:
            return None
        if self.answers and request.deterministic and request.max_tokens:
            job.answer_name = self.answers.name(*request.answer_facts())
            if stored := self.answers.get(job.answer_name):
                return msgspec.msgpack.decode(stored, type=Answer)
        if self.blocks:
            job.stored = self.blocks.locate(request.prompt, len(request.prompt) - bool(request.max_tokens))
            self.blocks.note_use(job.stored)
        if self.archive:
            self.archive.look_for_news()
        return None

    def keep_answer(self, job: Job, answer: Answer) -> None:
        if self.answers and job.answer_name:
            self.answers.put(job.answer_name, msgspec.msgpack.encode(answer))

    def keep_generation(self, job: Job, tokens: Sequence[int]) -> None:
        prompt = job.request.prompt
        if self.archive and job.request.use_cache and len(tokens) > len(prompt):
            self.archive.add(prompt, tokens[len(prompt) :])

    def lessons(self) -> bytes | None:
        return keys.read_note(self.folder, self.lessons_name) if self.folder and self.lessons_name else None

    def keep_lessons(self, lessons: bytes) -> None:
        folder, name = self.folder, self.lessons_name
        if self.worker and folder and name:
            self.worker.submit(lambda: keys.write_note(folder, name, lessons))

    def close(self, timeout: float) -> None:
        # A worker that is stuck on the disk still holds its connections.
        if self.worker and self.worker.close(timeout):
            for store in (self.blocks, self.answers, self.archive):
                if store:
                    store.close()
