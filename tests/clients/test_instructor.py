import instructor
import openai
import pytest

from tests.clients.examples import ABOUT_ADA, KEY, MODEL, Person

ASK = {"model": MODEL, "temperature": 0, "max_tokens": 96, "response_model": Person}


@pytest.fixture(params=[instructor.Mode.TOOLS, instructor.Mode.JSON_SCHEMA])
def client(base_url, request):
    with openai.OpenAI(base_url=base_url, api_key=KEY, max_retries=0) as plain:
        yield instructor.from_openai(plain, mode=request.param)


def test_the_first_attempt_is_valid(client):
    assert isinstance(client.chat.completions.create(**ASK, messages=[*ABOUT_ADA], max_retries=0), Person)


def test_partial_objects_add_up_to_a_whole_one(client):
    *_, last = client.chat.completions.create_partial(**ASK, messages=[*ABOUT_ADA])
    assert Person.model_validate(last.model_dump()).name
