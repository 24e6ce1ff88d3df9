"""Stored responses: chats that never change. They have their own room, so that they push out no session."""

import json
import threading

import cachetools

from reame.cache.saved_sessions import Messages
from reame.cache.sessions import check_size

ENTRY_BYTES = 512  # What a response weighs beside its history.


class Responses:
    """In memory. The least recently used go first. A response's name comes from `session_name`."""

    def __init__(self, idle_seconds: float, max_bytes: int) -> None:
        self._lock = threading.Lock()
        self._kept: cachetools.TTLCache[str, bytes] = cachetools.TTLCache(
            max_bytes, idle_seconds, getsizeof=lambda history: len(history) + ENTRY_BYTES
        )

    def __len__(self) -> int:
        with self._lock:
            return len(self._kept)

    def put(self, name: str, messages: Messages) -> None:
        history = check_size(messages)
        with self._lock:
            self._kept[name] = history

    def get(self, name: str) -> Messages | None:
        with self._lock:
            if (history := self._kept.get(name)) is None:
                return None
            self._kept[name] = history  # Its time starts again.
        messages: Messages = json.loads(history)
        return messages

    def delete(self, name: str) -> bool:
        """Returns whether there was such a response."""
        with self._lock:
            return self._kept.pop(name, None) is not None
