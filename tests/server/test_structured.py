"""Schemas, tools and reasoning, with the real llguidance over the fake backend."""

import json
import math

import pytest

from reame.sampling import grammar
from tests.fakes import CHATML, babbling, replying
from tests.harness import as_format

WEIGHT = {"type": "integer", "description": "weight in grams"}
PARCEL = {"type": "object", "properties": {"weight": WEIGHT}, "required": ["weight"], "additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": PARCEL}} for name in ("ship", "weigh")]
CALL = '<tool_call>\n{"name": "ship", "arguments": {"weight": 7}}\n</tool_call>'
THINKING = CHATML + "{% if enable_thinking is false %}<think></think>{% else %}<think>{% endif %}"


def choice_of(reply):
    assert reply.status == 200, reply.text
    return reply.json["choices"][0]


def calls_of(message):
    return [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls", [])]


def recording(answer):
    prompts = []
    return prompts, replying(lambda prompt: prompts.append(prompt) or answer)


@pytest.mark.parametrize(
    ("schema", "keyword"),
    [
        ({"type": "string", "pattern": "a{2,1}", "x-guidance": {"lenient": True}}, "repetition"),
        ({"type": "array", "minItems": "two"}, "minItems"),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "Unsatisfiable"),
    ],
)
def test_a_schema_that_cannot_be_compiled_is_a_400_that_names_the_keyword(start, schema, keyword):
    client = start()
    tools = [{"function": {"name": "f", "parameters": {"properties": {"a": schema}, "required": ["a"]}}}]
    for reply in (client.chat(response_format=as_format(schema), stream=True), client.chat(tools=tools)):
        assert (reply.status, keyword in reply.json["error"]["message"]) == (400, True), reply.text
    assert (reply.json["error"]["param"], "tool 'f'" in reply.text, "`a`" in reply.text) == ("tools", True, True)


def test_the_model_sees_the_schema_ahead_of_the_document_unless_told_not_to(start):
    for setting, shown in (("true", True), ("false", False)):
        prompts, mind = recording('{"weight": 12}')
        client = start(mind, f"model.schema_in_prompt={setting}")
        assert (
            choice_of(client.chat("DOC", response_format=as_format(PARCEL)))["message"]["content"] == '{"weight": 12}'
        )
        assert ("weight in grams" in prompts[0].partition("DOC")[0]) == shown


def test_json_object_ends_at_its_closing_brace_and_a_cut_one_says_length(start):
    client, asked = start(replying('{"a": {"b": 1}} and more')), {"response_format": {"type": "json_object"}}
    whole, cut = choice_of(client.chat(**asked)), choice_of(client.chat(**asked, max_tokens=5))
    assert (whole["message"]["content"], whole["finish_reason"]) == ('{"a": {"b": 1}}', "stop")
    assert (cut["message"]["content"], cut["finish_reason"]) == ('{"a":', "length")


def test_forced_tokens_need_no_logits_and_a_forced_answer_needs_no_step(start):
    client = start(replying('{"weight": 7}'), "speculative.enabled=false")
    assert choice_of(client.chat(response_format=as_format({"const": [1, "a"]})))["message"]["content"] == '[1, "a"]'
    assert not client.backend.batches
    client.chat(response_format=as_format(PARCEL))
    assert sum(batch.wants_logits.sum() for batch in client.backend.batches) == 2


@pytest.mark.parametrize("logprobs", [False, True])
def test_drafting_changes_nothing_under_a_schema(start, logprobs):
    word = {"type": "string", "pattern": "^[a-h]{2,6}$"}
    record = {**PARCEL, "properties": {"left": word, "right": {"enum": ["ab", "ba"]}}, "required": ["left", "right"]}
    schema = as_format({"type": "array", "items": record, "minItems": 6, "maxItems": 6})
    asked = {
        "response_format": schema,
        "logprobs": logprobs,
        "temperature": 0.7,
        "seed": 5,
        "n": 2,
        "cache_prompt": False,
    }
    drafted, plain = (start(babbling, f"speculative.enabled={on}").chat(**asked).json for on in (True, False))
    assert drafted["choices"] == plain["choices"]
    assert drafted["usage"]["completion_tokens_details"]["accepted_prediction_tokens"] > 50
    [first, _] = drafted["choices"]
    assert len(json.loads(first["message"]["content"])) == 6
    if logprobs:
        assert len(first["logprobs"]["content"]) == len(first["message"]["content"])
        assert math.exp(first["logprobs"]["content"][0]["logprob"]) < 1e-6, "the model's own value, not the grammar's"


@pytest.mark.parametrize(
    ("answer", "fields", "content", "calls"),
    [
        ("No need.", {}, "No need.", []),
        (f"On it. {CALL}\n{CALL}", {}, "On it. ", [("ship", '{"weight": 7}')] * 2),
        (f"{CALL}\n{CALL}", {"parallel_tool_calls": False}, None, [("ship", '{"weight": 7}')]),
        (CALL, {"tool_choice": "none"}, CALL, []),
        (CALL.replace("7", '"heavy"'), {}, None, [("ship", '{"weight": 0}')]),
        ("No need.", {"tool_choice": "required"}, None, [("ship", '{"weight": 0}')]),
        (
            CALL,
            {"tool_choice": {"type": "function", "function": {"name": "weigh"}}},
            None,
            [("weigh", '{"weight": 0}')],
        ),
        ('{"weight": 3}', {"response_format": as_format(PARCEL)}, '{"weight": 3}', []),
        (CALL, {"response_format": as_format(PARCEL), "best_of": 3}, None, [("ship", '{"weight": 7}')]),
    ],
)
def test_tool_choice_is_obeyed_streamed_or_not(start, answer, fields, content, calls):
    client, reason = start(replying(answer), "cache.answers=false"), "tool_calls" if calls else "stop"
    choice = choice_of(client.chat(tools=TOOLS, **fields))
    assert (choice["message"]["content"], calls_of(choice["message"]), choice["finish_reason"]) == (
        content,
        calls,
        reason,
    )
    assert len({call["id"] for call in choice["message"].get("tool_calls", [])}) == len(calls)

    pieces = [event["choices"][0] for event in client.chat(tools=TOOLS, stream=True, **fields).events]
    assert "".join(piece["delta"].get("content", "") for piece in pieces) == (content or "")
    assert [call for piece in pieces for call in calls_of(piece["delta"])] == calls
    assert pieces[-1]["finish_reason"] == reason


def test_a_model_that_knows_no_tools_is_shown_them_and_its_earlier_calls(start):
    prompts, mind = recording("Done.")
    call = {"id": "1", "type": "function", "function": {"name": "ship", "arguments": '{"weight":7}'}}
    messages = [{"role": "assistant", "content": None, "tool_calls": [call]}, {"role": "tool", "content": "sent"}]
    start(mind).chat(messages=messages, tools=TOOLS)
    assert "weight in grams" in prompts[0]
    assert f"{CALL}<|im_end|>\n<|im_start|>user\n<tool_response>\nsent\n</tool_response>" in prompts[0]


def thinker(tokens, fingerprint):
    declined = bytes(token for token in tokens if token < 256).count(b"<think></think>")
    return replying("<think>" + ("" if declined else "Hm.") + '</think>{"weight": 4}')(tokens, fingerprint)


@pytest.mark.parametrize("fields", [{}, {"response_format": as_format(PARCEL)}, {"tools": TOOLS}])
def test_reasoning_has_its_own_field_and_can_be_turned_off(start, fields):
    client, answer = start(thinker, template=THINKING), {"role": "assistant", "content": '{"weight": 4}'}
    assert choice_of(client.chat(**fields))["message"] == {**answer, "reasoning_content": "Hm."}
    deltas = [event["choices"][0]["delta"] for event in client.chat(**fields, seed=1, stream=True).events]
    assert "".join(delta.get("reasoning_content", "") for delta in deltas) == "Hm."
    for off in ({"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}):
        assert choice_of(client.chat(**fields, **off))["message"] == answer


def test_a_grammar_that_fails_while_drafting_fails_its_request_alone(start, monkeypatch):
    monkeypatch.setattr(grammar, "MAX_ITEMS_IN_ROW", 200)
    wide = {"type": "object", "properties": {f"k{at}": {"type": "integer"} for at in range(100)}}
    schema = {**PARCEL, "properties": {"a": {"type": "string"}, "b": wide}, "required": ["a", "b"]}
    record = '{"a": "some words to copy", "b": {"k1": 1}}'
    client = start(replying(record), "model.schema_in_prompt=false")
    reply = client.chat(record, response_format=as_format(schema))
    assert (reply.status, "could not be followed" in reply.text) == (400, True)
    assert client.chat().status == 200


@pytest.mark.parametrize(
    "answer",
    [
        '{"a": "\\ud83d"}',
        '<tool_call>{"name": "f", "arguments": {"a": "\\ud83d"}}</tool_call>',
        '<tool_call>{"name": "f", "arguments": {"a": 1e999}}</tool_call>',
        "<tool_call><function=f><parameter=a>1</parameter></function></tool_call>",
    ],
)
def test_odd_model_output_still_makes_a_valid_reply_and_a_vote(start, answer):
    client = start(replying(answer), template=CHATML + "{# <tool_call><function= #}")
    tools = [{"function": {"name": "f", "parameters": {"properties": None}}}]
    message = choice_of(client.chat(tools=tools, best_of=3, seed=1))["message"]
    assert message["content"] == answer or json.loads(calls_of(message)[0][1])["a"] in (1, "\ud83d")
