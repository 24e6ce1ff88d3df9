import os
import shutil
from contextlib import ExitStack, closing

import pytest

from reame.fleet import archive, link, recovery
from tests.fleet.nodes import Node
from tests.fleet.servers import RedisServer, SlowWay
from tests.harness import make_config


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(link, "FIRST_BACK_OFF_SECONDS", 0.02)
    monkeypatch.setattr(link, "MAX_BACK_OFF_SECONDS", 0.05)
    monkeypatch.setattr(link, "PING_SECONDS", 0.05)
    monkeypatch.setattr(archive, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(recovery, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(recovery, "SETTLE_SECONDS", 0.3)


@pytest.fixture
def start_redis(tmp_path):
    if not shutil.which("redis-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("redis-server is not on the PATH")
    with ExitStack() as stack:

        def start(*options, **settings):
            server = RedisServer(tmp_path, *options, **settings)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def store(start_redis):
    return start_redis()


@pytest.fixture
def slow_way(store):
    with closing(SlowWay(store)) as way:
        yield way


@pytest.fixture
def node(store, tmp_path_factory):
    """Starts a node. Its timeout is long, so that a busy machine does not pass for a frozen Redis."""
    with ExitStack() as stack:

        def start(*settings, folder=None, **options):
            fleet = f"arca.remote={store.address}", "arca.timeout_ms=10000", "server.queue=0"
            config = make_config(folder or tmp_path_factory.mktemp("node"), *fleet, *settings)
            return stack.enter_context(closing(Node(config, **options)))

        yield start
