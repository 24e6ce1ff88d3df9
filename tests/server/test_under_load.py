"""Clients that wait, crowd and hang up."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from reame.errors import BackendError
from tests.fakes import babbling, last_user_message, replying
from tests.harness import chat_body, wait_until

CHAT = "/v1/chat/completions"


class Turnstile:
    """Holds the model before each step until a test lets it through."""

    def __init__(self, client):
        self.arrivals = 0
        self._passes = threading.Semaphore(0)
        client.backend.before_run = self._wait

    def _wait(self, batch):
        self.arrivals += 1
        self._passes.acquire(timeout=20)

    def hold_after(self, steps):
        for _ in range(steps):
            self._passes.release()
        wait_until(lambda: self.arrivals == steps + 1)

    def open(self):
        self._passes.release(100_000)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("steps", [1, 10], ids=["in prefill", "in decode"])
def test_hanging_up_stops_work_within_a_step_and_keeps_the_prefill(start, stream, steps):
    client, text = start(), "x" * 1000
    turnstile, scheduler = Turnstile(client), client.engine.scheduler
    with closing(client.send("POST", CHAT, chat_body(text, stream=stream))):
        turnstile.hold_after(steps)
    wait_until(lambda: scheduler.submissions[0].unwanted)
    turnstile.open()
    wait_until(lambda: not scheduler.submissions)
    assert len(client.backend.batches) == steps + 1
    cached = client.chat(text, max_tokens=1).json["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert cached >= min(client.backend.batches[steps].positions[-1], 1018)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_the_queue_costs_nothing(start, stream):
    client = start(babbling, "server.parallel=1")
    turnstile, scheduler = Turnstile(client), client.engine.scheduler
    with closing(client.send("POST", CHAT, chat_body("first", max_tokens=5))) as first:
        turnstile.hold_after(0)
        with closing(client.send("POST", CHAT, chat_body("Z", stream=stream))):
            wait_until(lambda: len(scheduler.ring))
        wait_until(lambda: "reame_requests_in_flight 1.0" in client.get("/metrics").text)
        turnstile.open()
        assert first.getresponse().status == 200
    assert not any(ord("Z") in batch.tokens for batch in client.backend.batches)


@pytest.mark.parametrize("keepalive", [0.02, 0])
def test_a_waiting_stream_gets_headers_at_once_then_keep_alives(start, keepalive):
    client = start(replying("ok"), f"server.keepalive_seconds={keepalive}")
    turnstile = Turnstile(client)
    with closing(client.send("POST", CHAT, chat_body(stream=True))) as connection:
        response = connection.getresponse()
        assert b'"role":"assistant"' in response.readline()
        if keepalive:
            assert [response.readline() for _ in range(4)] == [b"\n", b": keep-alive\n"] * 2
        assert not client.backend.batches
        turnstile.open()
        rest = response.read()
    assert rest.endswith(b"[DONE]\n\n")
    assert keepalive or b"keep-alive" not in rest


def test_a_saturated_server_answers_health_and_refuses_with_429(start):
    client = start(replying("ok"), "server.parallel=2", "server.queue=10")
    turnstile = Turnstile(client)
    waiting = [client.send("POST", CHAT, chat_body(str(user))) for user in range(12)]
    wait_until(lambda: "reame_requests_in_flight 12.0" in client.get("/metrics").text)
    idle = [client.send("GET", "/health") for _ in range(150)]
    refused = client.chat()
    assert (refused.status, refused.headers["Retry-After"], client.get("/health").json) == (429, "2", {"status": "ok"})
    assert not client.backend.batches
    turnstile.open()
    assert [connection.getresponse().status for connection in waiting + idle] == [200] * 162
    for connection in waiting + idle:
        connection.close()


def test_no_reply_holds_another_clients_code(start):
    client = start(replying(last_user_message), cells=600)

    def ask(user):
        code = f"Repeat this code: {user * 7919:06} " * 3
        if user % 4:
            return code, client.chat(code).json["choices"][0]["message"]["content"]
        with closing(client.send("POST", CHAT, chat_body(code, stream=True))) as connection:
            connection.getresponse().readline()
        return None

    with ThreadPoolExecutor(20) as pool:
        answered = list(filter(None, pool.map(ask, range(20))))
    assert len(answered) == 15
    assert all(code == reply for code, reply in answered)


def test_a_failure_in_mid_stream_is_an_error_event_and_not_a_quiet_end(start):
    client = start()

    def fail_later(batch):
        if len(client.backend.batches) > 2:
            raise BackendError("broken")

    client.backend.before_run = fail_later
    reply = client.chat(stream=True)
    assert reply.events[-1]["error"]["message"] == "broken"
    assert "[DONE]" not in reply.text


def test_a_dead_scheduler_fails_requests_and_health(start):
    client = start()
    client.backend.before_run = lambda batch: 1 / 0
    assert client.chat().status == 503
    assert client.engine.stopped.wait(10)
    assert (client.get("/health").status, client.chat().status) == (503, 503)
