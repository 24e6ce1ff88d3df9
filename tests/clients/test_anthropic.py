import anthropic
import pytest

from tests.clients.examples import ABOUT_ADA, KEY, MODEL, QUESTION, TOO_LONG, WEATHER_QUESTION, Person, Weather

ASK = {"model": MODEL, "max_tokens": 160, "extra_body": {"temperature": 0}}


@pytest.fixture
def client(base_url):
    with anthropic.Anthropic(base_url=base_url.removesuffix("/v1"), api_key=KEY, max_retries=0) as client:
        yield client


def test_text_and_its_count_of_tokens(client):
    reply = client.messages.create(**ASK, messages=QUESTION)
    assert "Paris" in reply.content[0].text
    counted = client.messages.count_tokens(model=MODEL, messages=QUESTION).input_tokens
    assert counted == reply.usage.input_tokens + reply.usage.cache_read_input_tokens


def test_a_stream(client):
    with client.messages.stream(**ASK, system=[{"type": "text", "text": "Be brief."}], messages=QUESTION) as stream:
        assert "Paris" in (text := "".join(stream.text_stream))
        assert stream.get_final_message().content[0].text == text


def test_a_schema(client):
    assert "Ada" in client.messages.parse(**ASK, messages=ABOUT_ADA, output_format=Person).parsed_output.name


def test_a_tool_call_and_its_result(client):
    ask = {**ASK, "tools": [{"name": "weather", "input_schema": Weather.model_json_schema()}]}
    forced = {"type": "any", "disable_parallel_tool_use": True}
    reply = client.messages.create(**ask, messages=WEATHER_QUESTION, tool_choice=forced)
    [call] = reply.content
    assert (reply.stop_reason, call.name, call.input) == ("tool_use", "weather", {"city": "Paris"})
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Sunny."}
    history = [
        *WEATHER_QUESTION,
        {"role": "assistant", "content": reply.content},
        {"role": "user", "content": [result]},
    ]
    assert client.messages.create(**ask, messages=history, tool_choice={"type": "none"}).content[0].text


def test_errors_arrive_as_the_package_s_own(client):
    with pytest.raises(anthropic.AuthenticationError):
        client.with_options(api_key="wrong").messages.create(**ASK, messages=QUESTION)
    with pytest.raises(anthropic.BadRequestError) as refusal:
        client.messages.create(**ASK, messages=TOO_LONG)
    assert refusal.value.body["error"]["type"] == "invalid_request_error"
