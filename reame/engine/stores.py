"""What the engine remembers between requests and across restarts. Each part can be off."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec

from reame.cache import keys, upkeep
from reame.cache.answers import AnswerStore
from reame.cache.archive_store import ArchiveStore
from reame.cache.blocks import BlockStore
from reame.cache.folder import CacheFolder
from reame.cache.worker import Worker
from reame.config import Config
from reame.engine.request import Generated
from reame.engine.submission import Submission
from reame.fleet.answers import SharedAnswers
from reame.fleet.archive import SharedArchive
from reame.fleet.blocks import SharedBlocks
from reame.fleet.remote import ModelFacts, Remote


class Identity(NamedTuple):
    """What makes stored things fit for one model, and unfit for another."""

    state: bytes  # The weights, the KV type, the RoPE regime and the saved-state layout.
    vocabulary: bytes | None  # None where nothing is drafted.
    calibration: bytes  # The weights and all that decides their speed on this host.
    window: int
    recurrent: bool


@dataclass
class Stores:
    folder: CacheFolder | None = None
    worker: Worker | None = None
    blocks: BlockStore | None = None
    answers: AnswerStore | None = None
    archive: ArchiveStore | None = None
    calibration_name: bytes | None = None  # Of the note that holds the draft controller's calibration.
    remote: Remote | None = None

    def __post_init__(self) -> None:
        if self.folder and self.worker:
            self.worker.submit(partial(upkeep.remove_outdated, self.folder))

    @classmethod
    def open(cls, config: Config, folder: CacheFolder, model: Identity) -> "Stores":
        cache, worker = config.cache, Worker(folder)
        return cls(
            folder,
            worker,
            BlockStore(folder, worker, model.state, model.window, model.recurrent) if cache.blocks else None,
            AnswerStore(folder, worker, model.state) if cache.answers else None,
            ArchiveStore(folder, worker, model.vocabulary) if cache.archive and model.vocabulary else None,
            model.calibration,
        )

    @classmethod
    def open_shared(
        cls, config: Config, folder: CacheFolder, model: Identity, remote: Remote, facts: ModelFacts
    ) -> "Stores":
        """The same parts, each with Redis behind it."""
        cache, worker, vocabulary = config.cache, Worker(folder), model.vocabulary
        is_sound = partial(_is_sound, vocab_size=facts.vocab_size)
        return cls(
            folder,
            worker,
            SharedBlocks(folder, worker, model.state, model.window, model.recurrent, remote, facts)
            if cache.blocks
            else None,
            SharedAnswers(folder, worker, model.state, remote, facts, is_sound) if cache.answers else None,
            SharedArchive(folder, worker, vocabulary, remote, facts) if cache.archive and vocabulary else None,
            model.calibration,
            remote,
        )

    def look_up(self, submission: Submission) -> Generated | None:
        """Runs on the thread that asks: a stored answer, or else how much of the prompt is on disk."""
        request = submission.request
        if not request.use_cache:
            return None
        if self.answers and request.deterministic and request.max_tokens:
            submission.answer_name = self.answers.name(*request.answer_facts())
            if stored := self.answers.get(submission.answer_name, request.scope):
                return msgspec.msgpack.decode(stored, type=Generated)
        if self.blocks:
            # An answer needs the logits of the prompt's last token, so that token is always computed.
            reusable = len(request.prompt) - 1 if request.max_tokens else len(request.prompt)
            submission.stored = self.blocks.locate(request.prompt, reusable, request.scope)
            self.blocks.note_use(submission.stored)
        if self.archive:
            submission.archive = self.archive.of_scope(request.scope)
            submission.archive.refresh_soon()
        return None

    def keep_answer(self, submission: Submission, answer: Generated) -> None:
        if self.answers and submission.answer_name:
            self.answers.put(submission.answer_name, msgspec.msgpack.encode(answer), submission.request.scope)

    def keep_generation(self, submission: Submission, tokens: Sequence[int]) -> None:
        prompt = submission.request.prompt
        if self.archive and submission.request.use_cache and len(tokens) > len(prompt):
            self.archive.add(prompt, tokens[len(prompt) :], submission.request.scope)

    def forget(self, scope: str) -> None:
        """Remove all that this node's disk holds of a scope. It waits for the disk."""
        if self.folder and self.worker:
            self.worker.flush()
            upkeep.forget(self.folder, scope)

    def calibration(self) -> bytes | None:
        return keys.read_note(self.folder, self.calibration_name) if self.folder and self.calibration_name else None

    def keep_calibration(self, calibration: bytes) -> None:
        folder, name = self.folder, self.calibration_name
        if self.worker and folder and name:
            self.worker.submit(lambda: keys.write_note(folder, name, calibration))

    def close(self, timeout: float) -> None:
        # A worker that is stuck on the disk still holds its connections.
        written = self.worker and self.worker.close(timeout)
        if self.remote:
            self.remote.close()
        if written:
            for store in (self.blocks, self.answers, self.archive):
                if store:
                    store.close()


def _is_sound(stored: bytes, vocab_size: int) -> bool:
    """Whether another node's answer can be replayed. A token outside the vocabulary would kill the process."""
    try:
        choices = msgspec.msgpack.decode(stored, type=Generated).choices
    except (msgspec.DecodeError, UnicodeError):
        return False
    tokens = [token for choice in choices for one in choice.logprobs for token in (one.token, *dict(one.top))]
    return bool(choices) and all(0 <= token < vocab_size for token in tokens)
