import asyncio

import openai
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

ASK = {"model": MODEL, "temperature": 0, "max_tokens": 96}


@pytest.fixture
def client(base_url):
    with openai.OpenAI(base_url=base_url, api_key=KEY, max_retries=0) as client:
        yield client


def test_models(client):
    assert [model.id for model in client.models.list()] == [MODEL]
    assert client.models.retrieve(MODEL).id == MODEL


def test_a_chat_has_the_shape_that_the_package_declares(base_url):
    with openai.OpenAI(base_url=base_url, api_key=KEY, _strict_response_validation=True) as strict:
        reply = strict.chat.completions.create(**ASK, messages=QUESTION, logprobs=True, top_logprobs=2)
    [choice] = reply.choices
    assert "Paris" in choice.message.content
    assert "".join(each.token for each in choice.logprobs.content) == choice.message.content
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens


def test_a_stream_ends_with_a_reason_and_usage(client):
    usage = {"include_usage": True}
    *chunks, last = client.chat.completions.create(**ASK, messages=QUESTION, stream=True, stream_options=usage)
    assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason in ("stop", "length")
    assert not last.choices and last.usage.completion_tokens > 0


def test_text_completions_whole_and_streamed(client):
    ask = {**ASK, "prompt": "The capital of France is", "max_tokens": 8}
    text = client.completions.create(**ask).choices[0].text
    assert "Paris" in text
    assert "".join(chunk.choices[0].text for chunk in client.completions.create(**ask, stream=True)) == text


def test_parse_whole_and_streamed(client):
    person = client.chat.completions.parse(**ASK, messages=ABOUT_ADA, response_format=Person).choices[0].message.parsed
    assert "Ada" in person.name
    with client.chat.completions.stream(**ASK, messages=ABOUT_ADA, response_format=Person, seed=1) as stream:
        assert "Ada" in stream.get_final_completion().choices[0].message.parsed.name


def test_a_tool_call_and_its_result(client):
    ask = {**ASK, "tools": [WEATHER_TOOL], "parallel_tool_calls": False}
    [choice] = client.chat.completions.create(**ask, messages=WEATHER_QUESTION, tool_choice="required").choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "Weather")
    assert Weather.model_validate_json(call.function.arguments).city == "Paris"
    result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny."}
    history = [*WEATHER_QUESTION, choice.message, result]
    assert client.chat.completions.create(**ask, messages=history, tool_choice="none").choices[0].message.content


def test_a_streamed_tool_call_is_parsed(client):
    tools = {"tools": [openai.pydantic_function_tool(Weather)], "tool_choice": "required", "parallel_tool_calls": False}
    with client.chat.completions.stream(**ASK, **tools, messages=WEATHER_QUESTION) as stream:
        [call] = stream.get_final_completion().choices[0].message.tool_calls
    assert call.function.parsed_arguments == Weather(city="Paris")


def test_our_own_fields_pass_both_ways(client):
    reply = client.chat.completions.create(**ASK, messages=ABOUT_ADA, extra_body={"best_of": 3})
    assert 0 <= reply.reame["consensus"] <= 3


def test_async_calls_run_together(base_url):
    async def ask_three_ways():
        async with openai.AsyncOpenAI(base_url=base_url, api_key=KEY, max_retries=0) as client:
            chat, ask = client.chat.completions, {**ASK, "seed": 2}
            whole, stream, parsed = await asyncio.gather(
                chat.create(**ask, messages=QUESTION),
                chat.create(**ask, messages=QUESTION, stream=True),
                chat.parse(**ask, messages=ABOUT_ADA, response_format=Person),
            )
            streamed = "".join([chunk.choices[0].delta.content or "" async for chunk in stream])
            return whole.choices[0].message.content, streamed, parsed.choices[0].message.parsed

    whole, streamed, person = asyncio.run(ask_three_ways())
    assert "Paris" in whole and "Paris" in streamed and "Ada" in person.name


def test_errors_arrive_as_the_package_s_own(client):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(**ASK, messages=TOO_LONG, stream=True)
    assert refusal.value.code == "context_length_exceeded"
