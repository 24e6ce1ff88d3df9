"""Every stock type of Pydantic and zod, at an old and a new release, is accepted, and its answers validate."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import jsonschema
import pytest

from reame.errors import InvalidRequest
from tests.clients.examples import NODE_SCRIPTS
from tests.schema_walk import allows, checked, walk

TRIES = 12
# A random walk would seldom find these.
RARE = {"affixes": "a-b.z", "emoji": "😀"}
# Pydantic checks more of these than their schemas say, so only the schema can be met.
UNSTATED = {"AnyHttpUrl", "PostgresDsn", "NaiveDatetime", "NewPath", "Json"}
UNSTATED_WHEN_OLD = {"by colour", "by literal", "by id"}


def output_of(*command, **options):
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout)


def answer_to(name, schema):
    """A random walk may not end, or may fail a check that no grammar holds, such as a look-ahead."""
    if value := RARE.get(name.split()[-1]):
        text = json.dumps({"value": value}, ensure_ascii=False)
        return checked(schema, text) if allows(schema, text) else None
    for seed in range(TRIES):
        if text := walk(schema, seed):
            with suppress(InvalidRequest):
                return checked(schema, text)
    return None


def answers_to(schemas):
    answers = {name: answer_to(name, schema) for name, schema in schemas.items()}
    assert len(answers) > 50
    assert [name for name, answer in answers.items() if answer is None] == []
    return answers


@pytest.mark.parametrize("packages", ["", Path(sys.prefix, "old-pydantic")], ids=["new", "old"])
def test_pydantic(packages):
    script = sys.executable, Path(__file__).with_name("pydantic_types.py")
    environment = {**os.environ, "PYTHONPATH": str(packages)}
    answers = answers_to(output_of(*script, "schemas", env=environment))
    rejected = output_of(*script, "rejections", input=json.dumps(answers), env=environment)
    assert rejected.keys() <= UNSTATED | (UNSTATED_WHEN_OLD if packages else set()), rejected


def test_zod():
    schemas = output_of("node", NODE_SCRIPTS / "zod_schemas.mjs")
    for name, answer in answers_to(schemas).items():
        # Python's `re` knows no Unicode properties.
        if "\\\\p{" not in json.dumps(schemas[name]):
            jsonschema.validate(json.loads(answer), schemas[name])
