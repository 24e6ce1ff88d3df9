"""/v1/responses through the openai package, which checks every shape, on the fake backend."""

import openai
import pytest
from pydantic import BaseModel

from reame.cache import sessions
from reame.cache.responses import Responses
from reame.protocols.responses.tools import Toolbox
from tests.fakes import last_user_message, replying
from tests.harness import wait_until
from tests.server.test_structured import CALL, PARCEL, THINKING, recording, thinker

PATH = "/v1/responses"
TOOL = {"type": "function", "name": "ship", "parameters": PARCEL}


class Parcel(BaseModel):
    weight: int


def sdk(client, key="none"):
    return openai.OpenAI(base_url=client.url + "/v1", api_key=key, max_retries=0, _strict_response_validation=True)


def ask(client, text="hi", **fields):
    return sdk(client).responses.create(model="any", input=text, temperature=0, **fields)


def turns(prompt):
    return [tuple(turn.removesuffix("<|im_end|>\n").split("\n", 1)) for turn in prompt.split("<|im_start|>")[1:]]


def test_text_usage_and_a_cut_answer(start):
    client = start(replying(last_user_message))
    first, cut = (
        ask(client, "héllo", instructions="Echo."),
        ask(client, "héllo", instructions="Echo.", max_output_tokens=1),
    )
    assert (first.output_text, first.status, first.usage.output_tokens) == ("héllo", "completed", 7)
    assert (cut.output_text, cut.status, cut.incomplete_details.reason) == ("h", "incomplete", "max_output_tokens")
    assert cut.usage.input_tokens_details.cached_tokens == cut.usage.input_tokens - 1
    [scored] = ask(client, "ab", top_logprobs=2).output[0].content
    assert [(one.token, len(one.top_logprobs)) for one in scored.logprobs] == [("a", 2), ("b", 2)]


def test_a_stream_builds_reasoning_and_a_parsed_answer_in_the_sdks_order(start):
    responses = sdk(start(thinker, template=THINKING)).responses
    with responses.stream(model="any", input="hi", temperature=0, text_format=Parcel) as stream:
        events, final = list(stream), stream.get_final_response()
    kinds = [event.type.removeprefix("response.") for event in events]
    item = "output_item.added content_part.added {0}.delta {0}.done content_part.done output_item.done"
    expected = f"created in_progress {item.format('reasoning_text')} {item.format('output_text')} completed"
    assert [kind for kind, before in zip(kinds, ["", *kinds], strict=False) if kind != before] == expected.split()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (final.output[0].content[0].text, final.output_parsed) == ("Hm.", Parcel(weight=4))
    assert final.usage.output_tokens_details.reasoning_tokens == 3


@pytest.mark.parametrize("way", ["items", "references", "previous"])
def test_a_call_and_its_output_reach_the_next_prompt(start, way):
    prompts, mind = recording(f"On it. {CALL}")
    client = start(mind)
    *events, last = ask(client, tools=[TOOL], stream=True)
    first = last.response
    message, call = first.output
    assert (message.content[0].text, call.name, call.arguments) == ("On it. ", "ship", '{"weight": 7}')
    assert [event.delta for event in events if event.type.endswith("arguments.delta")] == [call.arguments]

    question, result = {"role": "user", "content": "hi"}, {"type": "function_call_output", "call_id": call.call_id}
    result["output"] = [{"type": "input_text", "text": "sent"}]
    fields = {
        "items": {"text": [question, *first.output, result]},
        "references": {"text": [question, *({"type": "item_reference", "id": one.id} for one in first.output), result]},
        "previous": {"text": [result], "previous_response_id": first.id},
    }
    ask(client, tools=[TOOL], **fields[way])
    answered = [("assistant", f"On it. \n{CALL}"), ("user", "<tool_response>\nsent\n</tool_response>")]
    assert turns(prompts[-1])[1:] == [("user", "hi"), *answered]


def test_a_stored_response_can_be_continued_twice_without_its_instructions(start):
    prompts, mind = recording("ok")
    client = start(mind)
    first = ask(client, "one", instructions="Old.")
    for text in ("two", "three"):
        ask(client, text, previous_response_id=first.id, instructions="New.")
        assert turns(prompts[-1]) == [("system", "New."), ("user", "one"), ("assistant", "ok"), ("user", text)]
    sdk(client).responses.delete(first.id)
    with pytest.raises(openai.NotFoundError, match=f"{first.id}. was not found"):
        ask(client, previous_response_id=first.id)


def test_nothing_is_kept_of_a_response_that_is_not_stored_or_fails(start):
    client = start(replying('"no"'))
    unstored = ask(client, store=False)
    failing = {"format": {"type": "json_schema", "name": "x", "schema": {"type": "string", "not": {"const": "no"}}}}
    body = {"input": "hi", "temperature": 0, "text": failing, "stream": True}
    assert [event["type"] for event in client.post(PATH, **body).events[-2:]] == ["error", "response.failed"]
    with pytest.raises(openai.APIError, match="is not met"):
        list(sdk(client).responses.create(model="any", **body))
    wait_until(lambda: "reame_stored_responses 0.0" in client.get("/metrics").text)
    assert client.post(PATH, input="hi", previous_response_id=unstored.id).status == 404


def test_a_key_sees_only_its_own_responses(start):
    client = start(replying("ok"), "server.api_keys.a=one", "server.api_keys.b=two")
    first = sdk(client, "one").responses.create(model="any", input="hi")
    for fields in ({"input": "hi", "previous_response_id": first.id}, {"input": [{"id": first.output[0].id}]}):
        assert sdk(client, "one").responses.create(model="any", **fields).status == "completed"
        with pytest.raises(openai.NotFoundError):
            sdk(client, "two").responses.create(model="any", **fields)


def test_our_own_fields_work(start):
    client = start(replying("good"))
    labelled = ask(client, extra_body={"labels": ["good", "bad"], "confidence": True})
    assert (labelled.output_text, labelled.reame["answered_by"]) == ("good", "model")
    assert ask(client, extra_body={"best_of": 3}).reame["consensus"] == 2
    cached = [ask(client, extra_body={"cache_salt": salt}).usage.input_tokens_details.cached_tokens for salt in "aab"]
    assert [bool(count) for count in cached] == [False, True, False]


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"tools": [TOOL, {"type": "web_search"}]}, "tools[1]", "web_search"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice", "file_search"),
        ({"input": [{"type": "computer_call"}]}, "input[0]", "computer_call"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input[0]", "input_image"),
        ({"input": [{"role": "user", "contents": "x"}]}, "input[0].content", "no `content`"),
        ({"input": []}, "input", "input: Expected"),
        ({"max_output_tokens": 0}, "max_output_tokens", "max_output_tokens: Expected"),
        ({"text": {"format": {"type": "json_schema", "schema": {"$ref": "#/a"}}}}, "text.format", "points to nothing"),
        ({"background": True}, "background", "does not support"),
        ({"tools": [{"type": "namespace", "name": "a", "tools": [{"type": "custom"}]}]}, "tools[0].tools[0]", "custom"),
        ({"truncation": "middle"}, "truncation", "middle"),
        ({"n": 2}, "n", "one answer"),
    ],
)
def test_a_refusal_names_the_clients_own_field(start, fields, param, words):
    reply = start().post(PATH, **{"input": "hi", **fields})
    assert (reply.status, reply.json["error"]["param"], words in reply.text) == (400, param, True), reply.text


def group(name, *tools):
    return {"type": "namespace", "name": name, "description": f"The {name}'s records", "tools": list(tools)}


def test_a_namespaces_functions_are_offered_and_a_call_names_it(start):
    prompts, mind = recording(CALL)
    client, tools = start(mind), [group("depot", TOOL), {**TOOL, "name": "weigh"}]
    *events, last = ask(client, tools=tools, stream=True)
    [call] = last.response.output
    assert (call.namespace, call.name) == ("depot", "ship")
    assert {event.item.namespace for event in events if "output_item" in event.type} == {"depot"}
    assert "The depot's records" in prompts[-1]


def test_functions_of_one_name_in_two_namespaces_stay_apart(start):
    prompts, mind = recording(CALL.replace("ship", "port.ship"))
    client, tools = start(mind), [group("depot", TOOL), group("port", TOOL), TOOL]
    [call] = ask(client, tools=tools).output
    assert (call.namespace, call.name) == ("port", "ship")
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "sent"}
    ask(client, [{"role": "user", "content": "hi"}, call, result], tools=tools)
    assert '"port.ship"' in turns(prompts[-1])[2][1]
    choose, forced = Toolbox(tools).choice, {"function": {"name": "depot.ship"}}
    assert choose({"type": "function", "namespace": "depot", "name": "ship"}) == forced
    assert choose({"type": "namespace", "name": "depot"})["allowed_tools"] == {"mode": "required", "tools": [forced]}


def test_truncation_drops_the_oldest_turns_and_only_when_asked(start):
    prompts, mind = recording("ok")
    client = start(mind, cells=512)
    said = [{"role": role, "content": f"{at} {'x' * 60}"} for at in range(9) for role in ("user", "assistant")]
    items = [{"role": "developer", "content": "Rules."}, *said[:-1]]
    assert client.post(PATH, input=items).json["error"]["code"] == "context_length_exceeded"
    reply = ask(client, items, truncation="auto")
    assert turns(prompts[-1]) == [("system", "Rules."), *((one["role"], one["content"]) for one in said[-4:-1])]
    assert (reply.truncation, reply.status) == ("auto", "completed")
    following = ask(client, "Next.", truncation="auto", previous_response_id=reply.id)
    assert following.usage.input_tokens_details.cached_tokens >= reply.usage.input_tokens
    assert client.post(PATH, input="x" * 600, truncation="auto").json["error"]["code"] == "context_length_exceeded"


def test_truncation_keeps_an_agents_task_and_each_result_with_its_call(start):
    prompts, mind = recording("ok")
    items = [{"role": "user", "content": "The task."}]
    for at in range(9):
        items.append({"type": "function_call", "call_id": f"c{at}", "name": f"step{at}", "arguments": "{}"})
        items.append({"type": "function_call_output", "call_id": f"c{at}", "output": f"result{at}"})
    ask(start(mind, cells=512), items, truncation="auto")
    kept = [(f"step{at}" in prompts[-1], f"result{at}" in prompts[-1]) for at in range(9)]
    assert "The task." in prompts[-1]
    assert kept == [(False, False)] * 7 + [(True, True)] * 2


def test_responses_are_no_sessions_and_push_none_out(start, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
    client = start(replying("ok"))
    session = client.post("/v1/sessions").json["id"]
    first, *_ = [ask(client, f"text {at}") for at in range(4)]
    assert [each["id"] for each in client.get("/v1/sessions").json["data"]] == [session]
    for _ in range(4):
        client.post("/v1/sessions")
    assert ask(client, previous_response_id=first.id).status == "completed"


def test_the_least_recently_used_response_goes_first():
    responses, chat = Responses(60, 5000), [{"role": "user", "content": "x" * 1000}]
    for name in "abc":
        responses.put(name, chat)
    assert responses.get("a") == chat
    responses.put("d", chat)
    assert [responses.get(name) for name in "abcd"] == [chat, None, chat, chat]


def test_a_response_without_the_cache_is_stored_only_if_it_asks_to_be(start):
    client = start(recording("ok")[1])
    for fields, stored in ({}, False), ({"store": None}, False), ({"store": True}, True):
        response = client.post(PATH, input="one", cache_prompt=False, **fields).json
        following = client.post(PATH, input="two", previous_response_id=response["id"])
        assert (response["store"], following.status) == (stored, 200 if stored else 404)
