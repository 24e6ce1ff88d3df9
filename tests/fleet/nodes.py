"""Nodes over the fake backend, each with its own cache folder."""

import random
from contextlib import ExitStack, closing
from functools import cached_property

from reame.cache.folder import cache_folder
from reame.drafting.controller import Controller
from reame.drafting.costs import StepCosts
from reame.engine.engine import Engine
from reame.engine.stores import Identity, Stores
from reame.fleet.remote import ModelFacts, Remote
from reame.jobs.service import JobService
from reame.protocols import completions
from tests.fakes import VOCAB, FakeBackend, plain_run
from tests.harness import FakeRuntime, call, serving

LARGEST_STATE = 1 << 20


def document(length, seed=0):
    return random.Random(seed).choices(range(97, 123), k=length)


class BulkyBackend(FakeBackend):
    """Its blocks are large enough to time a link with."""

    NOISE = random.Random(0).randbytes(128 << 10)

    def save(self, slot, start, stop):
        return self.NOISE + super().save(slot, start, stop)

    def restore(self, slot, state, start, stop):
        return super().restore(slot, state.removeprefix(self.NOISE), start, stop)


class Node:
    """`row_seconds` is what the node believes that computing a token costs."""

    def __init__(self, config, backend=None, model=b"fake", row_seconds=1.0):
        self.config, self.backend, self.row_seconds = config, backend or FakeBackend(), row_seconds
        backend, folder, costs = self.backend, cache_folder(config), StepCosts(0.01)
        self._stack = ExitStack()
        self.remote = self._stack.enter_context(closing(Remote(config.arca, folder)))
        self.link, self.counts = self.remote.link, self.remote.link.counts
        self.link.wait_for_first_contact()
        drafts = not backend.recurrent
        identity = Identity(model.ljust(32), b"bytes" if drafts else None, b"", backend.window, backend.recurrent)
        facts = ModelFacts(VOCAB.size, 0, LARGEST_STATE, lambda rows, *_: rows * self.row_seconds)
        self.stores = stores = Stores.open_shared(config, folder, identity, self.remote, facts)
        self.engine = Engine(
            backend,
            VOCAB,
            parallel=4,
            context_limit=backend.cells,
            costs=costs,
            controller=Controller(VOCAB, costs, None) if drafts else None,
            stores=stores,
            clock=backend.clock,
        )
        self._stack.enter_context(closing(self.engine)).start()
        runtime = self._stack.enter_context(closing(FakeRuntime(self.engine, config, model=model)))
        self.service = JobService(runtime, config)
        self.service.load()
        self._stack.callback(self.service.close)

    @cached_property
    def http(self):
        return self._stack.enter_context(serving(self.service, self.config))

    def complete(self, prompt, max_tokens=3, **fields):
        body = {"prompt": prompt, "max_tokens": max_tokens, "temperature": 0, **fields}
        return call(completions.create, self.service, **body)

    def reused(self, prompt, **fields):
        """How many tokens were not computed, once the answer has proved right."""
        reply = self.complete(prompt, **fields)
        assert reply["choices"][0]["text"] == plain_run(prompt, 3)
        self.settle()
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    def settle(self):
        assert self.stores.worker.flush(30)
        assert self.remote.outbox.flush(30)

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"reame_arca_{name} "))

    def close(self):
        self._stack.close()
