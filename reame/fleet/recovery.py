"""Rebuild the fleet's sessions after Redis has lost data, and tell when every node has offered its own again.

Redis holds a hash of the nodes that keep sessions, named after the Redis process, so a flush or a restart loses it.
A node that misses itself there lists all nodes that it knows as pending. Each pending node offers its saves and
deletions again. Until all have, a history in Redis may lack turns that only a pending node holds.
"""

import logging
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable

from reame.cache import keys
from reame.cache.data import DataFile, DataFolder
from reame.fleet.link import Client, Unreachable
from reame.fleet.remote import Remote

log = logging.getLogger(__name__)

VERSION = 1
SCHEMA = """
CREATE TABLE nodes (id TEXT PRIMARY KEY, seen INTEGER, own INTEGER);
CREATE TABLE deleted (name TEXT PRIMARY KEY)
"""
POLL_SECONDS = 0.5
SETTLE_SECONDS = 1.0  # Time for a running node that we have not met to notice a loss.
WAIT_SECONDS = 4.0  # How long after a loss requests wait for pending nodes.
RENEW_SECONDS = 3600

# A node's value is the time at which it was last seen, and is negative while the node is pending.
Nodes = dict[str, int]


class Recovery:
    def __init__(self, remote: Remote, folder: DataFolder, offer_all: Callable[[], None]) -> None:
        self._remote = remote
        self._folder = folder
        self._offer_all = offer_all
        self._database = DataFile(folder, "fleet.sqlite", VERSION, SCHEMA)
        self._id = secrets.token_hex(8)
        self._known: Nodes = {}
        self._lost_at = -WAIT_SECONDS
        self._losses = 0
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closed = self._pending = self._unoffered = False
        self._thread = threading.Thread(target=self._follow, name="reame-arca-recovery", daemon=True)
        for node, seen, own in self._select("SELECT id, seen, own FROM nodes"):
            self._known[str(node)] = int(seen)
            if own:
                self._id = str(node)
        # A node that has never held a session stays out of the hash, so that nobody waits for it.
        if self._known:
            self._thread.start()

    def _select(self, query: str, *values: object) -> list[sqlite3.Row]:
        if self._database.exists():
            with self._folder.tolerant(), self._database.transaction(write=False) as db:
                return db.execute(query, values).fetchall()
        return []

    def note_deleted(self, name: str, shared: bool) -> None:
        with self._folder.tolerant(), self._database.transaction() as db:
            db.execute("INSERT OR IGNORE INTO deleted VALUES (?)", (name,))
        if not shared:
            self._unoffered = True

    def is_deleted(self, name: str) -> bool:
        return bool(self._select("SELECT 1 FROM deleted WHERE name = ?", name))

    def deleted(self) -> list[str]:
        return [name for [name] in self._select("SELECT name FROM deleted")]

    def complete(self, lost: bool = False) -> bool:
        """Whether every node has offered what it has. Waits for that, just after a loss. Raises Unreachable.

        `lost` reports a session that Redis should have had.
        """
        _, nodes = self._check_in(lost)
        while (since := time.monotonic() - self._lost_at) < WAIT_SECONDS:
            if since >= SETTLE_SECONDS and min(nodes.values()) > 0:
                break
            time.sleep(POLL_SECONDS / 10)
            _, nodes = self._check_in()
        return min(nodes.values()) > 0

    def _check_in(self, lost: bool = False) -> tuple[str, Nodes]:
        """The hash's key and its nodes, once this node is among them."""
        key, nodes = self._remote.link.call(self._read)
        now = int(time.time())
        if self._id not in nodes or (lost and nodes[self._id] > 0):
            if self._known:
                pending = {node: -abs(seen) for node, seen in self._recent({**self._known, **nodes}).items()}
                # Without `lost`, the nodes that are already there came after the loss.
                pending = {node: seen for node, seen in pending.items() if lost or node not in nodes}
                nodes |= self._write(key, {**pending, self._id: -now})
                self._lost_at, self._losses = time.monotonic(), self._losses + 1
            else:
                nodes |= self._write(key, {self._id: now})
        elif nodes[self._id] < 0 and not self._pending:  # Another node has noticed a loss.
            self._lost_at = time.monotonic()
        self._pending = nodes[self._id] < 0
        if self._pending:
            self._wake.set()
        self._remember(nodes := self._recent(nodes))
        return key, nodes

    def _recent(self, nodes: Nodes) -> Nodes:
        """A node that has been away for as long as cache entries live is taken to be gone for good."""
        oldest = time.time() - max(self._remote.expiry, 2 * RENEW_SECONDS)
        return {node: seen for node, seen in nodes.items() if abs(seen) > oldest or node == self._id}

    def _read(self, client: Client) -> tuple[str, Nodes]:
        # Where INFO is forbidden, a restart shows only by what is missing.
        [info] = client.pipeline(transaction=False).info("server").execute(raise_on_error=False)
        key = self._remote.key("nodes", VERSION, keys.digest(info.get("run_id") if isinstance(info, dict) else None))
        return key, {node.decode(): int(seen) for node, seen in client.hgetall(key).items()}

    def _write(self, key: str, nodes: Nodes) -> Nodes:
        expiry = max(self._remote.expiry, 2 * RENEW_SECONDS)
        self._remote.link.call(lambda client: client.pipeline().hset(key, mapping=nodes).expire(key, expiry).execute())
        return nodes

    def _remember(self, nodes: Nodes) -> None:
        known = {node: abs(seen) for node, seen in nodes.items()}
        with self._lock:
            if known != self._known:
                self._known = known
                with self._folder.tolerant(), self._database.transaction() as db:
                    db.execute("DELETE FROM nodes")
                    rows = [(node, seen, node == self._id) for node, seen in known.items()]
                    db.executemany("INSERT INTO nodes VALUES (?, ?, ?)", rows)
            if not self._thread.ident:
                self._thread.start()

    def _follow(self) -> None:
        while not self._closed:
            try:
                self._offer_if_due()
            except Unreachable:
                pass
            except Exception:
                log.exception("this node's sessions could not be offered to the fleet")
            self._wake.clear()
            self._wake.wait(POLL_SECONDS)

    def _offer_if_due(self) -> None:
        key, nodes = self._check_in()
        losses = self._losses
        if nodes[self._id] < 0 or self._unoffered:
            self._offer_all()
            self._unoffered = False
        if time.time() - nodes[self._id] > RENEW_SECONDS:
            self._check_in()
            if losses == self._losses:  # Or a second loss has taken some of what was offered.
                self._write(key, {self._id: int(time.time())})

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._database.close()
