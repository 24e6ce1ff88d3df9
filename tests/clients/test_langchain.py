import asyncio

import pytest
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI

from tests.clients.examples import ABOUT_ADA, KEY, MODEL, QUESTION, WEATHER_QUESTION, Person, Weather


@pytest.fixture
def chat(base_url):
    return ChatOpenAI(base_url=base_url, api_key=KEY, model=MODEL, temperature=0, max_tokens=96, max_retries=0)


def test_invoke_stream_and_async(chat):
    reply = chat.invoke(QUESTION)
    assert "Paris" in reply.content and reply.usage_metadata["output_tokens"] > 0
    assert "".join(chunk.content for chunk in chat.stream(QUESTION)) == reply.content
    assert asyncio.run(chat.ainvoke(QUESTION)).content == reply.content


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_structured_output(chat, method):
    assert isinstance(chat.with_structured_output(Person, method=method).invoke(ABOUT_ADA), Person)


def test_a_tool_call_and_its_result(chat):
    reply = chat.bind_tools([Weather], tool_choice="Weather").invoke(WEATHER_QUESTION)
    [call] = reply.tool_calls
    assert (call["name"], call["args"]) == ("Weather", {"city": "Paris"})
    assert chat.invoke([*WEATHER_QUESTION, reply, ToolMessage("Sunny.", tool_call_id=call["id"])]).content
