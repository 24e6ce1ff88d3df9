"""One real server, with a key, for all the clients. They run in their own environment: see docs/clients.md."""

import os

import pytest

from tests.clients.examples import CONTEXT_LENGTH, KEY, MODEL
from tests.real_server import real_server

# Set before the clients are imported, so that they talk to nothing but the server.
os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_TELEMETRY="False",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    NO_PROXY="127.0.0.1",
)


@pytest.fixture(scope="session")
def base_url():
    settings = ["--set", f"server.api_key={KEY}", "--set", f"model.context_length={CONTEXT_LENGTH}"]
    with real_server(MODEL, *settings) as server:
        yield f"{server.url}/v1"
        assert "Traceback" not in server.log.read_text()
