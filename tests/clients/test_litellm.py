import litellm
import pytest

from tests.clients.examples import (
    ABOUT_ADA,
    KEY,
    MODEL,
    QUESTION,
    TOO_LONG,
    WEATHER_QUESTION,
    WEATHER_TOOL,
    Person,
    Weather,
)


@pytest.fixture
def ask(base_url):
    settings = {"model": f"openai/{MODEL}", "api_base": base_url, "api_key": KEY, "temperature": 0, "max_tokens": 96}
    return lambda messages, **fields: litellm.completion(**settings, messages=messages, **fields)


def test_whole_and_streamed(ask):
    text = ask(QUESTION).choices[0].message.content
    assert "Paris" in text
    assert "".join(chunk.choices[0].delta.content or "" for chunk in ask(QUESTION, stream=True)) == text


def test_a_schema(ask):
    assert "Ada" in Person.model_validate_json(ask(ABOUT_ADA, response_format=Person).choices[0].message.content).name


def test_a_tool_call(ask):
    reply = ask(WEATHER_QUESTION, tools=[WEATHER_TOOL], tool_choice="required", parallel_tool_calls=False)
    [call] = reply.choices[0].message.tool_calls
    assert Weather.model_validate_json(call.function.arguments).city == "Paris"


def test_an_overflow_is_recognised(ask):
    with pytest.raises(litellm.ContextWindowExceededError):
        ask(TOO_LONG)
