import asyncio
from typing import Literal

import openai
import pytest
from agents import Agent, ModelSettings, Runner, function_tool, set_default_openai_client

from tests.clients.examples import ABOUT_ADA, KEY, MODEL, QUESTION, WEATHER_QUESTION, Person


@pytest.fixture(autouse=True)
def client(base_url):
    set_default_openai_client(openai.AsyncOpenAI(base_url=base_url, api_key=KEY), use_for_tracing=False)


def agent(tool_choice=None, **fields):
    settings = ModelSettings(temperature=0, max_tokens=96, tool_choice=tool_choice, parallel_tool_calls=False)
    return Agent(name="test", model=MODEL, model_settings=settings, **fields)


def test_text():
    assert "Paris" in asyncio.run(Runner.run(agent(), QUESTION)).final_output


def test_a_stream():
    async def streamed():
        events = [event async for event in Runner.run_streamed(agent(), QUESTION).stream_events()]
        raw = [event.data for event in events if event.type == "raw_response_event"]
        return "".join(each.delta for each in raw if each.type == "response.output_text.delta")

    assert "Paris" in asyncio.run(streamed())


def test_a_schema():
    assert "Ada" in asyncio.run(Runner.run(agent(output_type=Person), ABOUT_ADA)).final_output.name


def test_a_tool_call():
    @function_tool
    def weather(city: Literal["London", "Paris"]) -> str:
        return f"Sunny in {city}."

    async def call_and_go_on():
        calling = agent("required", tools=[weather], tool_use_behavior="stop_on_first_tool")
        called = await Runner.run(calling, WEATHER_QUESTION)
        assert called.final_output == "Sunny in Paris."
        return await Runner.run(agent("none", tools=[weather]), called.to_input_list())

    assert asyncio.run(call_and_go_on()).final_output
