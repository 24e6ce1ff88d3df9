"""/v1/messages on the fake backend. tests/clients runs Anthropic's own SDK."""

import copy
import random

import pytest

from tests.fakes import last_user_message, replying
from tests.server.test_responses import turns
from tests.server.test_structured import CALL, PARCEL, THINKING, recording, thinker

PATH = "/v1/messages"
TOOLS = [{"name": "ship", "input_schema": PARCEL}]
HI = [{"role": "user", "content": "hi"}]


def ask(client, messages=HI, **fields):
    reply = client.post(PATH, **{"messages": messages, "max_tokens": 200, "temperature": 0, **fields})
    assert reply.status == 200, reply.text
    return reply.events if fields.get("stream") else reply.json


def test_the_end_of_an_answer_and_its_usage(start):
    client, messages = start(replying(last_user_message)), [{"role": "user", "content": "one two"}]
    replies = [ask(client, messages, **fields) for fields in ({}, {"max_tokens": 2}, {"stop_sequences": ["x", " t"]})]
    assert [(one["content"][0]["text"], one["stop_reason"], one["stop_sequence"]) for one in replies] == [
        ("one two", "end_turn", None),
        ("on", "max_tokens", None),
        ("one", "stop_sequence", " t"),
    ]
    count = client.post(f"{PATH}/count_tokens", messages=messages).json["input_tokens"]
    usages = [(one["usage"]["input_tokens"], one["usage"]["cache_read_input_tokens"]) for one in replies[:2]]
    assert usages == [(count, 0), (1, count - 1)]


def test_blocks_become_turns(start):
    prompts, mind = recording("ok")
    document = {"type": "document", "source": {"type": "text", "data": "DOC"}}
    use = {"type": "tool_use", "id": "1", "name": "ship", "input": {"weight": 7}}
    result = {
        "type": "tool_result",
        "tool_use_id": "1",
        "content": [{"type": "text", "text": "late"}],
        "is_error": True,
    }
    messages = [
        {"role": "user", "content": [document, {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}]},
        {"role": "user", "content": "b"},
        {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, use]},
        {"role": "user", "content": [result]},
    ]
    ask(start(mind), messages, system=[{"type": "text", "text": "Be brief."}])
    assert turns(prompts[0]) == [
        ("system", "Be brief."),
        ("user", "DOC\na\nb"),
        ("assistant", CALL),
        ("user", "<tool_response>\nError: late\n</tool_response>"),
    ]


def test_a_call_whole_and_streamed(start):
    client = start(replying(f"On it. {CALL}\n{CALL}"))
    fields = {"tools": TOOLS, "tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
    whole, events = ask(client, **fields), ask(client, **fields, stream=True)
    text, use = whole["content"]
    assert (text["text"], use["name"], use["input"], whole["stop_reason"]) == (
        "On it. ",
        "ship",
        {"weight": 7},
        "tool_use",
    )
    steps = list(dict.fromkeys((event["type"], event.get("index")) for event in events))
    blocks = [(f"content_block_{step}", index) for index in (0, 1) for step in ("start", "delta", "stop")]
    assert steps == [("message_start", None), *blocks, ("message_delta", None), ("message_stop", None)]
    assert events[-4]["delta"] == {"type": "input_json_delta", "partial_json": '{"weight": 7}'}
    assert [block["type"] for block in ask(client, tools=TOOLS, tool_choice={"type": "any"})["content"]] == ["tool_use"]


def test_thinking_is_off_unless_asked_for(start):
    client = start(thinker, template=THINKING)
    shape = {"output_config": {"format": {"type": "json_schema", "schema": PARCEL}}}
    answer, thought = (
        {"type": "text", "text": '{"weight": 4}'},
        {"type": "thinking", "thinking": "Hm.", "signature": ""},
    )
    assert ask(client, **shape)["content"] == [answer]
    assert ask(client, **shape, thinking={"type": "enabled", "budget_tokens": 1024})["content"] == [thought, answer]
    assert ask(client, **shape, thinking={"type": "enabled", "budget_tokens": 1})["content"][0]["thinking"] == "H\n"


def test_a_final_assistant_message_is_always_continued(start):
    reply = ask(start(replying("The sky is blue.")), [*HI, {"role": "assistant", "content": "The sky"}])
    assert reply["content"] == [{"type": "text", "text": " is blue."}]


def test_our_own_fields_work(start):
    client, fields = start(replying("good")), {"labels": ["good", "bad"], "confidence": True, "cache_salt": "x"}
    assert ask(client, **fields)["reame"]["confidence"] > 0.9
    assert ask(client, best_of=3, stream=True)[-2]["reame"]["consensus"] == 2


def test_errors_have_anthropics_body_and_the_key_its_header(start):
    client = start(replying('"no"'), "server.api_key=k")

    def send(key="k", **fields):
        return client.request("POST", PATH, {"messages": HI, "temperature": 0, **fields}, {"x-api-key": key})

    assert send().status == 200
    assert (send("wrong").json["type"], send("wrong").json["error"]["type"]) == ("error", "authentication_error")
    for fields, words in (
        ({"messages": [{"role": "user", "content": [{"type": "image", "source": {}}]}]}, "'image'"),
        ({"messages": [{"role": "user", "contents": "x"}]}, "`content`"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search_20250305"),
    ):
        error = send(**fields).json["error"]
        assert (error["type"], words in error["message"]) == ("invalid_request_error", True)
    failing = {"type": "json_schema", "schema": {"type": "string", "not": {"const": "no"}}}
    assert send(output_format=failing, stream=True).events[-1]["error"]["type"] == "invalid_request_error"


VALID = {
    PATH: {
        "system": [{"type": "text", "text": "x"}],
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "ship", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": "x"}]}]},
        ],
        "tools": TOOLS,
        "tool_choice": {"type": "tool", "name": "ship"},
        "thinking": {"type": "enabled", "budget_tokens": 5},
        "stop_sequences": ["x"],
    },
    "/v1/responses": {
        "input": [
            {"type": "reasoning", "id": "1", "summary": [{"type": "summary_text", "text": "x"}]},
            {"type": "function_call", "call_id": "1", "name": "ship", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "x"},
        ],
        "tools": [{"type": "function", "name": "ship", "parameters": PARCEL}],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "ship"}]},
        "text": {"format": {"type": "json_schema", "schema": PARCEL}},
        **{"instructions": "x", "previous_response_id": None, "include": [], "top_logprobs": 0},
    },
}


@pytest.mark.parametrize("path", VALID)
def test_mangled_requests_never_give_a_5xx(start, path):
    client, rng, statuses = start(replying("ok"), template="x"), random.Random(0), set()
    junk = [None, True, -1, 10**25, "", "message", "assistant", "thinking", [], [[]], [None], [{}], {}, {"": {}}]

    def places(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []:
            yield value, key
            yield from places(value[key])

    for _ in range(200):
        body = copy.deepcopy(VALID[path])
        holder, key = rng.choice(list(places(body)))
        holder[key] = copy.deepcopy(rng.choice(junk))
        reply = client.post(path, **body, max_tokens=3)
        assert reply.status < 500, (body, reply.text)
        statuses.add(reply.status)
    assert {200, 400} <= statuses


RULES = "You sort letters for a parcel depot. " * 8


def text_blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    "fields_with",
    [
        lambda header: {"system": text_blocks(header, RULES)},
        lambda header: {"system": text_blocks(header + RULES)},
        lambda header: {"system": f"{header}\n\n{RULES}"},
        lambda header: {"system": header, "messages": [{"role": "system", "content": RULES}, *HI]},
    ],
)
def test_a_billing_header_is_dropped_and_the_rest_is_cached(start, fields_with):
    prompts, mind = recording("ok")
    client = start(mind)
    for stamp in ("1a2b3", "9f8e7"):
        header = f"x-anthropic-billing-header: cc_version=2.1.0.{stamp}; cc_entrypoint=cli; cch={stamp};"
        usage = ask(client, **fields_with(header))["usage"]
    assert turns(prompts[-1]) == [("system", RULES), ("user", "hi")]
    assert usage["cache_read_input_tokens"] > len(RULES)
    quoted = ask(client, [{"role": "user", "content": header}])
    assert quoted["content"] and header in prompts[-1]


@pytest.mark.parametrize("extra", [{}, {"tools": TOOLS, "tool_choice": {"type": "any"}}, {"best_of": 3}])
def test_no_tokens_at_all_warms_the_cache(start, extra):
    client = start(replying("ok"))
    warmed = ask(client, system=RULES, max_tokens=0, **extra)
    assert (warmed["content"], warmed["stop_reason"], warmed["usage"]["output_tokens"]) == ([], "max_tokens", 0)
    later = ask(client, [{"role": "user", "content": "another"}], system=RULES, max_tokens=1, **extra)
    assert later["usage"]["cache_read_input_tokens"] > len(RULES)
    kinds = [event["type"] for event in ask(client, max_tokens=0, stream=True, **extra)]
    assert kinds == ["message_start", "message_delta", "message_stop"]
    refused = client.post(PATH, messages=HI, max_tokens=0, labels=["a", "b"])
    assert (refused.status, "does not go with `labels`" in refused.text) == (400, True)
