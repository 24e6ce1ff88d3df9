import asyncio

import pytest
from pydantic_ai import Agent, NativeOutput

from tests.clients.examples import ABOUT_ADA, KEY, MODEL, QUESTION, WEATHER_QUESTION, Person, Weather


@pytest.fixture
def agent(base_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", base_url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return Agent(f"openai:{MODEL}", model_settings={"temperature": 0, "max_tokens": 96, "parallel_tool_calls": False})


def test_text(agent):
    assert "Paris" in agent.run_sync(QUESTION[0]["content"]).output


def test_a_stream(agent):
    async def streamed():
        async with agent.run_stream(QUESTION[0]["content"]) as reply:
            return "".join([piece async for piece in reply.stream_text(delta=True)])

    assert "Paris" in asyncio.run(streamed())


@pytest.mark.parametrize("output", [Person, NativeOutput(Person)], ids=["as a tool", "native"])
def test_a_schema(agent, output):
    assert isinstance(agent.run_sync(ABOUT_ADA[0]["content"], output_type=output).output, Person)


def test_a_tool_call_and_its_result(agent):
    asked = []

    @agent.tool_plain
    def weather(place: Weather) -> str:
        asked.append(place.city)
        return "Sunny."

    # So small a model calls a tool only when it must.
    reply = agent.run_sync(
        WEATHER_QUESTION[0]["content"], model_settings=lambda context: {"tool_choice": "none" if asked else "required"}
    )
    assert (asked, bool(reply.output)) == (["Paris"], True)
