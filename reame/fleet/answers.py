"""Stored answers with Redis behind them."""

from collections.abc import Callable

from reame.cache import frame
from reame.cache.answers import AnswerStore
from reame.cache.folder import CacheFolder
from reame.cache.worker import Worker
from reame.fleet.link import Unreachable
from reame.fleet.remote import SLOWEST_BYTES_PER_SECOND, ModelFacts, Remote

VERSION = 1
MAX_BYTES = 1 << 20
# How long an answer is cannot be known before it is found.
TYPICAL_STEPS = 32


class SharedAnswers(AnswerStore):
    def __init__(
        self,
        folder: CacheFolder,
        worker: Worker,
        root: bytes,
        remote: Remote,
        model: ModelFacts,
        is_sound: Callable[[bytes], bool],
    ) -> None:
        super().__init__(folder, worker, root)
        self._remote = remote
        self._model = model
        self._is_sound = is_sound

    def get(self, name: bytes, scope: str = "") -> bytes | None:
        if answer := super().get(name):
            self._share(name, answer)
        elif answer := self._fetch(name):
            self._remote.link.count("answers_fetched")
            self.put(name, answer, scope)
        return answer

    def _fetch(self, name: bytes) -> bytes | None:
        remote = self._remote
        if not remote.worth_asking(TYPICAL_STEPS * self._model.seconds_to_compute(0, 1)):
            return None
        try:
            # MGET takes a key of the wrong type for a missing one.
            [sealed] = remote.link.call(lambda client: client.mget([remote.key("answer", VERSION, name)]))
            if sealed is None:
                return None
            remote.link.count("bytes_received", len(sealed))
            answer = bytes(frame.unseal(name, VERSION, sealed))
            if len(answer) > MAX_BYTES or not self._is_sound(answer):
                raise frame.Damaged
            return answer
        except frame.Damaged:
            remote.link.count("values_damaged")
        except (Unreachable, frame.LaterVersion):
            pass
        return None

    def put(self, name: bytes, answer: bytes, scope: str = "") -> None:
        super().put(name, answer, scope)
        self._share(name, answer)

    def _share(self, name: bytes, answer: bytes) -> None:
        """Send an answer to Redis. This is done after a hit too, to renew its expiry."""
        remote = self._remote

        def store() -> None:
            key, sealed = remote.key("answer", VERSION, name), frame.seal(name, VERSION, answer)
            remote.link.call(
                lambda client: client.set(key, sealed, ex=remote.expiry), len(sealed) / SLOWEST_BYTES_PER_SECOND
            )
            remote.link.count("bytes_sent", len(sealed))

        if len(answer) <= MAX_BYTES:
            remote.send(store, len(answer))
