"""What every client is asked. The schemas are bounded, so that even a small model must finish them."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

MODEL = "smollm2-135m"
KEY = "a-key-for-tests"
CONTEXT_LENGTH = 2048
NODE_SCRIPTS = Path(__file__).with_name("node")

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
ABOUT_ADA = [{"role": "user", "content": "Ada is 36 years old and lives in London. Describe her."}]
WEATHER_QUESTION = [{"role": "user", "content": "What is the weather in Paris?"}]
TOO_LONG = [{"role": "user", "content": "word " * CONTEXT_LENGTH}]


class Home(BaseModel):
    city: Literal["London", "Paris"]


class Person(BaseModel):
    name: str = Field(max_length=20)
    age: int = Field(ge=0, le=120)
    home: Home | None


class Weather(BaseModel):
    """Get the weather in a city."""

    city: Literal["London", "Paris"]


WEATHER_TOOL = {
    "type": "function",
    "function": {"name": "Weather", "description": Weather.__doc__, "parameters": Weather.model_json_schema()},
}
