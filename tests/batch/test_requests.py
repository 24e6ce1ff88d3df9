import pytest


def chat(name, text="hi", **body):
    body = {"model": "any", "messages": [{"role": "user", "content": text}], **body}
    return {"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body}


def test_the_output_is_openais(job):
    completion = {"custom_id": "b", "url": "/v1/completions", "body": {"prompt": "<|im_start|>assistant\n"}}
    job.lines(chat("a", "x\u2028y", stream=True), "", completion, chat("c", "x" * 5000), chat("d", best_of=3))
    assert job.run() == 1
    first, second, third, fourth = job.results
    assert [result["custom_id"] for result in job.results] == [*"abcd"]
    assert first.keys() == {"id", "custom_id", "response", "error"}
    assert (first["error"], first["response"]["status_code"]) == (None, 200)
    assert first["response"]["body"]["choices"][0]["message"]["content"] == "x\u2028y"
    assert second["response"]["body"]["object"] == "text_completion"
    assert (third["response"]["status_code"], third["error"]["code"]) == (400, "context_length_exceeded")
    assert fourth["response"]["body"]["reame"]["consensus"] == 2
    assert "line 4 failed" in job.said


def test_flags_are_defaults(job):
    own = chat("b", "2", temperature=0.5, max_tokens=9, n=2, seed=None)
    own["body"]["messages"].insert(0, {"role": "developer", "content": "Mine."})
    job.lines(chat("a", "1"), own)
    assert job.run("--system", "Ours.", "--max-tokens", 5, "--seed", 7, "--best-of", 3, "--vote-on", "x") == 0
    names = "temperature", "max_tokens", "seed", "best_of", "vote_on"
    seen = {body["messages"][0]["content"]: [body.get(name) for name in names] for body in job.bodies}
    assert seen == {"Ours.": [0, 5, 7, 3, "x"], "Mine.": [0.5, 9, 7, 1, None]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"custom_id": "b", ', "line 3: Input data was truncated"),
        ({"body": {}}, "line 3: Object missing required field `custom_id`"),
        (chat("a"), "line 3: the id 'a' is on line 1 too"),
        ({**chat("b"), "url": "/v1/moderations"}, "line 3: the url is '/v1/moderations'"),
        ({**chat("b"), "method": "GET"}, "line 3: the method"),
        (chat("b", temperature=9), "line 3: temperature"),
        (chat("b", messages=[{"role": "user", "contents": "hi"}]), "line 3: "),
        (chat("b", messages=[]), "line 3: messages"),
        (chat("b", [{"type": "image_url"}]), "line 3: "),
        (chat("b", session_id="s"), "line 3: The rows of a batch stand alone"),
        (chat("b", response_format={"type": "json_schema", "schema": {"enum": []}}), "line 3: "),
    ],
)
def test_a_bad_line_is_named_before_the_model_loads(job, line, message):
    job.lines(chat("a"), "", line)
    assert message in job.refuses("--limit", 1)


def test_a_failed_line_may_be_mended_or_removed(job):
    job.lines(chat("a", "x" * 5000), chat("b", "x" * 5000), chat("c"))
    assert job.run() == 1
    kept = job.results[2]
    job.lines(chat("b", "short"), chat("c"))
    assert (job.run(), job.asked) == (0, ["short"])
    assert (job.results[0]["error"], job.results[1:]) == (None, [kept])


def test_a_torn_first_line_is_told_from_a_strangers_file(job):
    job.lines(chat("a"))
    job.run()
    whole = job.text
    job.output.write_text(whole[:30])
    assert (job.run(), job.text) == (0, whole)
    job.output.write_text("mine")
    assert "left alone" in job.refuses()


def test_other_providers_files(job):
    asked = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 9}
    job.lines(
        {"custom_id": "no version", "method": "POST", "url": "/chat/completions", "body": asked},
        {"custom_id": "other version", "url": "https://example.com/api/v4/chat/completions/", "body": asked},
        {"custom_id": 3, "body": asked},
        {"custom_id": "vectors", "body": {"input": "hi"}},
    )
    assert job.run() == 0
    *chats, vectors = (result["response"]["body"] for result in job.results)
    assert [body["choices"][0]["message"]["content"] for body in chats] == ["hi"] * 3
    assert (job.results[2]["custom_id"], vectors["data"][0]["object"]) == (3, "embedding")


def test_labels_serve_as_a_default_and_examples_are_refused(job):
    job.lines(chat("a", "dog barks"), chat("b", "fish swims", labels=["bird", "fish"]))
    assert "--examples is for a table" in job.refuses("--examples", job.input)
    assert job.run("--labels", "cat,dog") == 0
    assert [result["response"]["body"]["choices"][0]["message"]["content"] for result in job.results] == ["dog", "fish"]
    assert "label: dog 1, fish 1" in job.said
