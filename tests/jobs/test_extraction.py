import json
import re
from contextlib import closing

import pytest

from reame.engine.request import Choice, TokenProbability
from reame.errors import ContextOverflow
from reame.jobs.answerers.record_model.probabilities import field_probabilities
from reame.jobs.fit import fit
from reame.jobs.spec import Example, JobSpec
from reame.service import bodies
from reame.service.events import Caller
from reame.text.reply import ReplyFormat
from tests.fakes import last_user_message, replying
from tests.harness import as_format, chat_body


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def test_each_field_gets_the_tokens_that_decided_it():
    pieces = [('{"', 0.9), ('é": "', 1), ("x", 0.5), ('", "', 0.8), ('n": ', 1), ("4", 0.6), ("}", 0.5)]
    spans, at = [], 0
    for piece, probability in pieces:
        spans.append(TokenProbability((at, at := at + len(piece.encode())), probability))
    choice = Choice("".join(piece for piece, _ in pieces), "stop", [], spans)
    found = field_probabilities(choice, ReplyFormat(), {"properties": {"left_out": {}, "é": {}, "n": {}}})
    assert found == pytest.approx({"left_out": 0.9, "é": 0.4, "n": 0.3})


def test_a_chat_request_quotes_or_gives_null(open_fake):
    def name_in(wanted):
        fields = {"response_format": as_format(record(name={"type": "string"})), "quote": ["name"], "confidence": True}
        service = open_fake(replying(json.dumps({"name": wanted})), "cache.max_size_mb=0")
        with closing(service.chat(bodies.parse(chat_body("We met Ada King.", **fields), bodies.Chat))) as reply:
            [choice], _, extras = reply.result()
        return json.loads(choice.text)["name"], round(extras["confidence"]["name"], 2)

    assert name_in("Ada King") == ("Ada King", 1)
    assert name_in(None) == (None, 1)
    assert name_in("Ada Lovelace")[0] in ("Ada", "Ada King")
    assert name_in("ADA, KING")[0] == "Ada King"


def test_a_long_document_is_read_in_parts_with_its_question(open_fake):
    def answer(prompt):
        text = last_user_message(prompt)
        seen.add(text)
        city = re.search(r"in (\w+)\.", text)
        return json.dumps({"city": city and city[1], "codes": re.findall(r"K\d\d", text)})

    seen, codes = set(), [f"K{number}" for number in range(10, 22)]
    document = " ".join(f"{code} {'and so on ' * 12}{'in Leeds. ' * (code == 'K17')}" for code in codes)
    schema = record(city={"type": ["string", "null"]}, codes={"type": "array", "items": {"type": "string"}})
    service, segments = open_fake(replying(answer), cells=1024), ["", document, "\n", "Where?", ""]
    with pytest.raises(ContextOverflow):
        fit(service, JobSpec(schema=schema), Caller()).one(segments, Caller())
    found = fit(service, JobSpec(schema=schema, split=True, quote=("city",)), Caller()).one(segments, Caller())
    assert json.loads(found.text) == {"city": "Leeds", "codes": codes}
    assert len(seen) > 2 and all(text.endswith("\nWhere?") for text in seen)


@pytest.mark.parametrize(("nearest", "shown"), [(0, {"red apple", "blue sky", "green frog"}), (1, {"blue sky"})])
def test_examples_are_turns_in_the_schemas_order(open_fake, nearest, shown):
    prompts = []
    examples = [Example(text, {"b": 2, "a": 1}, "") for text in ("red apple", "blue sky", "green frog")]
    service = open_fake(replying(lambda prompt: prompts.append(prompt) or '{"a": 1, "b": 2}'))
    spec = JobSpec(schema=record(a={"type": "integer"}, b={"type": "integer"}), examples=examples, nearest=nearest)
    fit(service, spec, Caller()).one(["", "the sky", ""], Caller())
    assert set(re.findall(r"Text: (.*)<\|im_end\|>\n<\|im_start\|>assistant\na: 1\nb: 2", prompts[0])) == shown
