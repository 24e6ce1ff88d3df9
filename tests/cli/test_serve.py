"""The server as a process, on SmolLM2-135M."""

import json
import os
import re
import resource
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import openai
import pydantic
import pytest

from tests.harness import Client, chat_body, wait_until
from tests.limits import LIMITS, at_and_beyond
from tests.real_server import real_server

CHAT = "/v1/chat/completions"
CAPITAL = "What is the capital of France?"
NEVER_END = {"logit_bias": {"0": -100, "2": -100}}


@pytest.fixture(scope="module")
def server(model_path):
    with real_server() as started:
        yield started


@pytest.fixture
def sdk(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)


def test_curl_and_the_openai_package_work_streaming_and_not(server, sdk):
    body = {"model": "x", **chat_body(CAPITAL, max_tokens=7, cache_prompt=False)}
    whole, stream = (
        subprocess.check_output(["curl", "-sS", server.url + CHAT, "-d", json.dumps({**body, "stream": on})], text=True)
        for on in (False, True)
    )
    answer = "The capital of France is Paris."
    assert json.loads(whole)["choices"][0]["message"]["content"] == answer
    assert "".join(re.findall(r'"content":"([^"]*)"', stream)) == answer
    del body["cache_prompt"]
    assert "".join(c.choices[0].delta.content or "" for c in sdk.chat.completions.create(**body, stream=True)) == answer
    assert sdk.chat.completions.create(**body).choices[0].message.content == answer


class Address(pydantic.BaseModel):
    postcode: Annotated[str, pydantic.Field(pattern=r"^\d{5}$")]
    country: Literal["France", "Italy"]


class Person(pydantic.BaseModel):
    name: Annotated[str, pydantic.Field(max_length=5000)]
    address: Address
    age: int | None


def test_a_pydantic_schema_gives_valid_output_in_schema_order(sdk):
    body = chat_body("Marta, 41, lives at postcode 34121 in Italy.", max_tokens=200)
    message = sdk.chat.completions.parse(model="x", response_format=Person, **body).choices[0].message
    assert isinstance(message.parsed, Person)
    assert list(json.loads(message.content)) == ["name", "address", "age"]


def test_a_named_function_is_called_with_valid_arguments(sdk):
    tools = [openai.pydantic_function_tool(kind) for kind in (Person, Address)]
    named = {"type": "function", "function": {"name": "Address"}}
    [choice] = sdk.chat.completions.create(
        model="x", tools=tools, tool_choice=named, **chat_body("34121, Italy")
    ).choices
    [call] = choice.message.tool_calls
    assert (call.function.name, call.id[:5], choice.finish_reason) == ("Address", "call_", "tool_calls")
    assert Address.model_validate_json(call.function.arguments)


def megabytes(server, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) >> 10


def test_the_largest_requests_are_served_or_refused_under_a_memory_cap(model_path):
    with real_server("smollm2-135m", "--set", "model.context_length=512") as server:
        client, before = Client(server.url), megabytes(server, "VmHWM")
        cap = (megabytes(server, "VmData") + 500) << 20
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        texts = ["a " * 2_000_000, "a" * 4_000_000, "é" * 600_000, "word " * 4_000_000]
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda text: client.chat(text).status, texts * 2)) == [400, 400, 400, 413] * 2
        for name in LIMITS:
            largest, *beyond = at_and_beyond(client, name)
            assert largest.status == 200 or largest.json["error"]["code"] == "context_length_exceeded", name
            assert [reply.status for reply in beyond] == [400, 400], name
        assert megabytes(server, "VmHWM") - before < 300
        assert client.chat(CAPITAL, max_tokens=1).status == 200


@pytest.mark.parametrize(("deadline", "max_tokens", "ending"), [(60, 100, "[DONE]"), (0, 4000, "shutting down")])
def test_sigterm_finishes_running_requests_up_to_the_deadline(model_path, deadline, max_tokens, ending):
    with real_server("smollm2-135m", "--set", f"server.shutdown_seconds={deadline}") as server:
        client = Client(server.url)
        with closing(
            client.send("POST", CHAT, chat_body(stream=True, max_tokens=max_tokens, **NEVER_END))
        ) as connection:
            response = connection.getresponse()
            server.process.terminate()
            if deadline:
                wait_until(lambda: client.get("/health").status == 503)
                assert client.chat().status == 503
            assert ending in response.read().decode().strip().splitlines()[-1]
        assert server.process.wait(60) == 0


def test_if_the_scheduler_dies_the_request_fails_and_the_process_exits_non_zero(model_path, tmp_path):
    sabotage = "from reame.ffi.context import Context; Context.run = None; import reame.__main__"
    words = [sys.executable, "-c", sabotage, "run", model_path, "--serve", "--port", "0", "--cache-dir", tmp_path]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line.split()[-1] for line in process.stderr if "listening on" in line)
            assert Client(url).chat().status == 503
            assert process.wait(60) == 1
        finally:
            process.kill()


def test_a_taken_port_is_named_before_the_model_loads():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        words = [sys.executable, "-m", "reame", "run", "absent.gguf", "--serve", "--port", port]
        done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, f"port {port}" in done.stderr) == (1, True)


def test_sigterm_exits_with_0_after_the_logs_reader_has_gone(model_path, tmp_path):
    words = [sys.executable, "-m", "reame", "run", model_path, "--serve", "--port", "0", "--cache-dir", tmp_path]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=buffered) as process:
        try:
            url = next(line.split()[-1] for line in process.stderr if "listening on" in line)
            process.stderr.close()
            assert [Client(url).get("/v1/models").status for _ in range(3)] == [200] * 3
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()
