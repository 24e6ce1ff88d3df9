"""Requests as real clients send them, on the fake backend."""

import json

import pytest

from reame.config import Config
from reame.errors import ContextOverflow
from reame.service import bodies, overflow
from tests.fakes import CHATML, END, VOCAB, FakeVocab, last_user_message, replying
from tests.harness import FakeRuntime, as_format, chat_body, make_config
from tests.server.test_api import CHAT, COMPLETIONS, content, streamed_content
from tests.server.test_responses import turns
from tests.server.test_structured import CALL, PARCEL, THINKING, TOOLS, calls_of, choice_of, recording, thinker

HI = {"role": "user", "content": "hi"}
BEGUN = {"role": "assistant", "content": '{"weight": 1'}
CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}


@pytest.mark.parametrize(
    ("fields", "last", "setting", "answer"),
    [
        (CONTINUE, BEGUN, "false", "2}"),
        ({}, {**BEGUN, "prefix": True}, "false", "2}"),
        ({}, BEGUN, "true", "2}"),
        ({**CONTINUE, "response_format": as_format(PARCEL)}, BEGUN, "false", "2}"),
        ({}, BEGUN, "false", '{"weight": 12}'),
        ({"continue_final_message": False}, BEGUN, "true", '{"weight": 12}'),
    ],
)
def test_a_final_assistant_message_is_continued_only_when_asked(start, fields, last, setting, answer):
    client = start(replying('{"weight": 12}'), f"model.continue_assistant={setting}")
    assert content(client.chat(messages=[HI, last], **fields)) == answer


def test_a_continued_message_stays_one_turn_of_a_session_and_skips_reasoning(start):
    client = start(thinker, template=THINKING)
    session = client.post("/v1/sessions").json["id"]
    assert (
        content(client.chat(messages=[HI, {**BEGUN, "content": '{"wei'}], session_id=session, **CONTINUE)) == 'ght": 4}'
    )
    assert client.get(f"/v1/sessions/{session}").json["messages"] == [HI, {**BEGUN, "content": '{"weight": 4}'}]
    message = choice_of(client.chat(messages=[HI, {**BEGUN, "content": "<think>H"}], **CONTINUE))["message"]
    assert (message["reasoning_content"], message["content"]) == ("m.", '{"weight": 4}')


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"messages": [{"role": "user", "contents": "x"}]},
            "messages[0] has no `content`. Its fields are: role, contents",
        ),
        ({"messages": [HI, {"role": "assistant", "text": "x"}, HI]}, "messages[1] has no `content`"),
        (CONTINUE, "Only a final assistant message"),
        ({"messages": [HI, BEGUN], **CONTINUE, "add_generation_prompt": True}, "must be false"),
        ({"messages": [HI, BEGUN], **CONTINUE, "guided_regex": "a+"}, "does not begin as"),
        ({"guided_regex": "a", "response_format": {"type": "json_object"}}, "does not go with"),
        ({"guided_regex": "("}, "guided_regex cannot be enforced"),
        ({"guided_json": "[]"}, "must be a JSON Schema"),
        ({"min_tokens": 5, "max_tokens": 4}, "min_tokens"),
        ({"tools": TOOLS, "tool_choice": {"type": "allowed_tools"}}, "needs the field `allowed_tools`"),
    ],
)
def test_a_mistake_is_named(start, fields, words):
    reply = start().chat(**fields)
    assert (reply.status, words in reply.json["error"]["message"]) == (400, True), reply.text


def test_a_broken_call_in_the_history_does_not_end_the_chat(start):
    call = {"id": "1", "function": {"name": "ship", "arguments": '{"weight": '}}
    messages = [HI, {"role": "assistant", "content": None, "tool_calls": [call]}, {"role": "tool", "content": "Again."}]
    assert calls_of(choice_of(start(replying(CALL)).chat(messages=messages, tools=TOOLS))["message"])


def test_half_an_emoji_becomes_a_replacement_character(start):
    client, text = start(replying(last_user_message)), "🙂\ud83c \udf72\\ud83c"
    assert content(client.chat(text)) == "🙂\ufffd \ufffd\\ud83c"


def test_the_length_of_an_answer_can_be_freed_and_held(start):
    client = start(replying("a b c d e f g h i j"))
    assert content(client.chat(max_tokens=-1)) == "a b c d e f g h i j"
    assert content(client.chat(stop=" ", min_tokens=5)) == "a b c"
    for fields in ({"ignore_eos": True}, {"min_tokens": 30}):
        assert client.chat(max_tokens=30, **fields).json["usage"]["completion_tokens"] == 30
    assert start(cells=50).post(COMPLETIONS, prompt="ab", max_tokens=-1).json["usage"]["completion_tokens"] == 48


def test_allowed_tools_limits_the_calls_and_not_the_prompt(start):
    prompts, mind = recording(CALL)
    allowed = {"mode": "required", "tools": [{"type": "function", "function": {"name": "weigh"}}]}
    reply = start(mind).chat(tools=TOOLS, tool_choice={"type": "allowed_tools", "allowed_tools": allowed})
    assert [name for name, _ in calls_of(choice_of(reply)["message"])] == ["weigh"]
    assert '"ship"' in prompts[0]


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({"guided_json": PARCEL}, '{"weight": 0}'),
        ({"guided_json": json.dumps(PARCEL)}, '{"weight": 0}'),
        ({"guided_regex": r"^n\d/\d$"}, "n0/0"),
        ({"guided_choice": ["yes", 'n"ö']}, 'n"ö'),
    ],
)
def test_guided_fields_hold_the_answer_and_leave_the_prompt_alone(start, fields, answer):
    prompts, mind = recording("no idea")
    client = start(mind)
    assert content(client.chat(**fields)) == answer
    assert turns(prompts[0]) == [("user", "hi")]
    raw = client.post(COMPLETIONS, prompt="<|im_start|>assistant\n", temperature=0, **fields)
    assert choice_of(raw)["text"] == answer


def test_a_set_loses_its_repeats_in_a_stream_and_in_a_call(start):
    schema = {"properties": {"tags": {"type": "array", "uniqueItems": True}}}
    written, mended = '{"tags": ["a", "b", "a"]}', '{"tags": ["a", "b"]}'
    assert streamed_content(start(replying(written)).chat(response_format=as_format(schema), stream=True)) == mended
    client = start(replying(CALL.replace('{"weight": 7}', written)))
    reply = client.chat(tools=[{"function": {"name": "ship", "parameters": schema}}])
    assert calls_of(choice_of(reply)["message"]) == [("ship", mended)]


@pytest.mark.parametrize("stream", [False, True])
def test_echo_with_logprobs_scores_the_prompt_and_one_token_more_even_if_it_is_the_end(start, stream):
    client, prompt = start(replying("ok")), "<|im_start|>assistant\nok"
    reply = client.post(COMPLETIONS, prompt=prompt, echo=True, logprobs=1, max_tokens=1, temperature=0, stream=stream)
    pieces = [event["choices"][0] for event in reply.events] if stream else reply.json["choices"]
    scored = {name: [item for piece in pieces for item in piece["logprobs"][name]] for name in pieces[0]["logprobs"]}
    assert "".join(piece["text"] for piece in pieces) == prompt
    assert "".join(scored["tokens"]) == prompt + VOCAB.text([END])
    assert (scored["token_logprobs"][0], scored["top_logprobs"][0], scored["text_offset"][:2]) == (None, None, [0, 12])
    assert scored["token_logprobs"][1] < -20
    assert scored["top_logprobs"][-3:-1] == [{"o": 0}, {"k": 0}]


def test_the_tokenizer_routes_go_both_ways(start):
    client = start()
    assert client.get("/tokenizer_info").json == {
        "bos_token": "<s>",
        "eos_token": "<|im_end|>",
        "chat_template": CHATML,
    }
    tokens = client.post("/tokenize", prompt="é<|im_end|>", add_special_tokens=False).json["tokens"]
    assert client.post("/detokenize", tokens=tokens).json == {"prompt": "é<|im_end|>"}
    assert client.post("/detokenize", tokens=[-1]).status == 400


def test_the_fingerprint_follows_the_servers_settings(start):
    settings = ["model.schema_in_prompt=true"] * 2 + ["model.schema_in_prompt=false"]
    first, same, other = (start(replying(""), setting).chat().json["system_fingerprint"] for setting in settings)
    assert first == same != other


def test_an_unknown_route_lists_the_known_ones(start):
    message = start().post("/chat/completions").json["error"]["message"]
    assert all(f"POST /v1/{name}" in message for name in ("chat/completions", "responses", "messages"))


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS, "/v1/warm", "/v1/responses"])
def test_text_that_cannot_fit_is_refused_without_being_tokenized(start, monkeypatch, path):
    client, sizes, tokenize, text = start(), [], FakeVocab.tokenize, "word <s> " * 400_000
    monkeypatch.setattr(VOCAB, "tokenize", lambda part, **how: sizes.append(len(part)) or tokenize(VOCAB, part, **how))
    fields = {COMPLETIONS: {"prompt": text}, "/v1/responses": {"input": text}}.get(path, chat_body(text))
    assert client.post(path, **fields).json["error"]["code"] == "context_length_exceeded"
    assert sum(sizes) < 100_000


def test_an_overflow_names_a_large_schemas_share(start):
    client, asked = start(cells=300), {"response_format": as_format({"enum": list(range(100))})}
    message = client.chat(**asked).json["error"]["message"]
    assert "The schema takes 443 tokens. With model.schema_in_prompt" in message
    assert "schema" not in client.chat("x" * 500, response_format=as_format({"type": "null"})).text


@pytest.mark.parametrize(("tokens", "raising_helps"), [(3000, True), (9000, False)])
def test_an_overflow_suggests_a_longer_context_only_if_the_model_has_one(tokens, raising_helps):
    runtime = FakeRuntime(None, make_config(), trained_context=8192)
    advice = overflow.advice(ContextOverflow(2048, tokens), bodies.Generation(), runtime, Config())
    assert ("8192" in advice, "model.context_length" in advice) == (True, raising_helps)
