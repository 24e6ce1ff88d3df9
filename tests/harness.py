"""Engines, services and servers over the fake backend."""

import http.client
import json
import threading
import time
from contextlib import closing, contextmanager, nullcontext
from typing import NamedTuple

from reame import config as configuration
from reame.cache.folder import cache_folder
from reame.drafting.controller import Controller
from reame.drafting.costs import StepCosts
from reame.engine.engine import Engine
from reame.engine.loading import LoadedModel
from reame.engine.runtime import Runtime
from reame.engine.stores import Identity, Stores
from reame.jobs.service import JobService
from reame.server.http import HttpServer, bind
from reame.service.events import Caller
from reame.text.template import ChatTemplate
from tests.fake_embedder import FakeEmbedder
from tests.fake_reader import FakeReader
from tests.fakes import CHATML, VOCAB


def make_config(cache=None, *settings):
    """Without a cache folder, nothing is stored."""
    where = [f"cache.directory={cache}"] if cache else ["cache.max_size_mb=0"]
    return configuration.load(None, ["server.port=0", *where, *settings])


def make_engine(backend, config=None, draft_model=None, model=b"fake"):
    """Not started: a test either starts it, or steps its scheduler by hand."""
    config = config or make_config()
    drafts = config.speculative.enabled and (backend.rollback or not backend.recurrent)
    identity = Identity(
        model.ljust(32), b"bytes" if drafts else None, b"calibration", backend.window, backend.recurrent
    )
    stores = Stores.open(config, cache_folder(config), identity) if config.cache.max_size_mb else Stores()
    costs = StepCosts(0.01)
    return Engine(
        backend,
        VOCAB,
        parallel=min(config.server.parallel, backend.slots - 2),
        context_limit=backend.cells,
        costs=costs,
        controller=Controller(VOCAB, costs, draft_model) if drafts else None,
        stores=stores,
        clock=backend.clock,
    )


def drain(engine):
    """Step an engine that was not started, until every job has ended."""
    scheduler = engine.scheduler
    wait_until(
        lambda: not any(scheduler.step() for _ in range(2)) and not scheduler.submissions and not len(scheduler.ring)
    )


def run_all(engine, *requests):
    jobs = [engine.submit(request) for request in requests]
    drain(engine)
    return [job.result() for job in jobs]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.0002)


class FakeRuntime(Runtime):
    """Its model is an engine that the test has made."""

    def __init__(self, engine, config, template=CHATML, trained_context=None, model=b"fake"):
        super().__init__(config)
        self.name, self.model_digest, self.identity = "fake", model.ljust(32), model.hex()
        self.model_bytes = 0
        self._fake = LoadedModel(engine, "none", template and ChatTemplate(template), trained_context)

    def _loading(self):
        return nullcontext(self._fake)


@contextmanager
def fake_service(backend, config=None, template=CHATML, lazy=False):
    config = config or make_config()
    with closing(make_engine(backend, config)) as engine, closing(FakeRuntime(engine, config, template)) as runtime:
        engine.start()
        with closing(JobService(runtime, config)) as service:
            service.embedder, service.reader = FakeEmbedder(), FakeReader()
            if not lazy:
                service.load()
            yield service


@contextmanager
def serving(service, config):
    """A real waitress server on loopback."""
    server = HttpServer(service, config.server, bind(config.server))
    try:
        yield Client(server.url)
    finally:
        hurry = threading.Event()
        hurry.set()
        server.stop(hurry)


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        return [json.loads(line[6:]) for line in self.text.split("\n") if line.startswith("data: {")]


class Client:
    def __init__(self, url):
        self.url = url

    def send(self, method, path, body=None, headers=None):
        """The open connection, for a test that reads slowly or hangs up."""
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=60)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, path, data, headers or {})
        return connection

    def request(self, method, path, body=None, headers=None):
        with closing(self.send(method, path, body, headers)) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def get(self, path, **headers):
        return self.request("GET", path, headers=headers)

    def post(self, path, **body):
        return self.request("POST", path, body)

    def chat(self, text="hi", **body):
        return self.post("/v1/chat/completions", **chat_body(text, **body))


def chat_body(text="hi", **fields):
    return {"messages": [{"role": "user", "content": text}], "temperature": 0, **fields}


def call(handler, service, **fields):
    """What a route's handler replies, without HTTP."""
    answer = handler(service, fields, Caller())
    return answer if isinstance(answer, dict) else answer.finish()


def as_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
