import json
import random
from contextlib import closing

import numpy as np
import pytest

from reame.errors import InvalidRequest
from reame.learning import agreement, calibration
from reame.protocols import jobs, prompts
from reame.service import bodies
from reame.service.events import Caller
from tests.fakes import ASSISTANT, CHATML, VOCAB, VOCAB_SIZE, last_user_message, replying
from tests.harness import chat_body, serving, wait_until

WORDS = {"cat": ["purr", "whisker", "claw", "mouse"], "dog": ["bark", "leash", "bone", "kennel"]}


def ask(service, text="hi", **fields):
    with closing(service.chat(bodies.parse(chat_body(text, **fields), bodies.Chat))) as reply:
        return reply.result()


def pets(count, seed=0):
    rng = random.Random(seed)
    labels = rng.choices(list(WORDS), k=count)
    return [(f"{' '.join(rng.sample(WORDS[label], 2))} {rng.randrange(10**6)}", label) for label in labels]


def knows_pets(prompt):
    return "cat" if any(word in last_user_message(prompt) for word in WORDS["cat"]) else "dog"


def answers(service, texts, caller=None, **fields):
    return jobs.classify(service, {"input": texts, **fields}, caller or Caller())


def test_the_confidence_is_the_share_among_the_labels_and_decoding_stops_when_decided(open_fake):
    def mind(tokens, fingerprint):
        logits = np.zeros(VOCAB_SIZE, np.float32)
        if VOCAB.text(tokens).endswith(f'{ASSISTANT}Text: "purr"\nLabel: '):
            logits[[*b"cdz"]] = np.log(3), 0, 20
        return logits

    [choice], usage, extras = ask(open_fake(mind), "purr", labels=["cat of the house", "dog"], answer_with="model")
    assert (choice.text, choice.finish_reason, usage.completion) == ("cat of the house", "stop", 2)
    assert extras["confidence"] == pytest.approx(calibration.of_model(0.75, 2))


def test_a_liking_for_one_label_is_measured_once_and_corrected(open_fake):
    def mind(tokens, fingerprint):
        logits = np.zeros(VOCAB_SIZE, np.float32)
        logits[[*b"cd"]] = 4, 3 * ("bark" in VOCAB.text(tokens).rpartition(ASSISTANT)[2])
        return logits

    assert [ask(open_fake(mind), text, labels=["cat", "dog"]).choices[0].text for text in ("purr", "bark")] == [*WORDS]
    service = open_fake(mind)
    ask(service, "bark again", labels=["cat", "dog"])
    assert len(service.backend.batches) <= 2


def test_a_label_comes_after_the_reasoning_only_if_that_is_asked_for(open_fake):
    mind = replying("<think>It barks.</think>\n\nLabel: dog")
    service = open_fake(mind, template=CHATML + "{# </think> #}")
    [choice], _, extras = ask(service, labels=["cat", "dog"], reasoning_effort="low")
    assert (choice.reasoning, choice.text, extras["confidence"]) == ("It barks.", "dog", pytest.approx(1, abs=0.001))
    [choice], _, _ = ask(service, labels=["cat", "dog"], reasoning_effort="low", thinking_token_budget=2)
    assert (choice.reasoning.strip(), choice.text in WORDS) == ("It", True)
    assert not ask(service, labels=["cat", "dog"]).choices[0].reasoning


def test_the_order_of_the_labels_does_not_change_the_prompt(open_fake):
    service = open_fake()
    one, other = (prompts.tokenize(service, chat_body("hi", labels=[*each]), Caller()) for each in ("abc", "cab"))
    assert one == other


def test_the_order_of_many_labels_does_not_change_which_are_probed_for_bias(open_fake):
    def asked(labels):
        texts = set()
        mind = replying("l00")
        ask(
            open_fake(lambda tokens, at: texts.add(VOCAB.text(tokens)) or mind(tokens, at), "cache.max_size_mb=0"),
            labels=labels,
        )
        return {text.rpartition(ASSISTANT)[2] for text in texts if text.endswith("Label: l")}

    labels = [f"l{number:02}" for number in range(20)]
    one, other = asked(labels), asked(labels[::-1])
    assert len(one) > 5
    assert one == other


@pytest.mark.parametrize("labels", ["a", "ab", "abcde"])
def test_the_prompt_for_sets_of_labels_favours_none(open_fake, labels):
    body = chat_body("hi", labels=[*labels], multi=True)
    prompt = VOCAB.text(prompts.tokenize(open_fake(cells=4096), body, Caller())["tokens"])
    assert {prompt.count(f'"{label}"') for label in labels} == {3 if len(labels) > 1 else 1}


def test_warming_and_counting_see_the_label_prompt(open_fake):
    service, fields = open_fake(), {"labels": ["cat", "dog"]}
    warmed = service.warm_prefix(bodies.parse(fields, bodies.Warm))
    usage = ask(service, "purr", **fields).usage
    assert usage.cached >= warmed.tokens > 100
    assert prompts.tokenize(service, chat_body("purr", **fields), Caller())["count"] == usage.prompt


@pytest.mark.parametrize("label", ["card", "card_lost", "Card", "café", "1", "10"])
def test_labels_that_begin_alike(open_fake, label):
    labels = ["card", "card_lost", "Card", "café", "1", "10"]
    assert ask(open_fake(replying(label)), labels=labels).choices[0].text == label


@pytest.mark.parametrize("wanted", ["[]", '["b"]', '["b", "a \\"x\\""]', '["b", "b", "b", "b"]'])
def test_multi_gives_each_label_at_most_once(open_fake, wanted):
    given = json.loads(ask(open_fake(replying(wanted)), labels=['a "x"', "b", "c"], multi=True).choices[0].text)
    assert len(set(given)) == len(given)
    assert given == json.loads(wanted) or given[0] == "b"


def test_the_list_is_in_the_cached_prefix(open_fake):
    service = open_fake()
    ask(service, "cat one", labels=["cat", "dog"])
    usage = ask(service, "dog two", labels=["cat", "dog"]).usage
    assert usage.prompt - usage.cached < 60


@pytest.mark.parametrize("recurrent", [False, True])
def test_the_list_is_stored_on_disk_and_the_texts_are_not(open_fake, recurrent):
    text = "cat " * 40
    ask(open_fake(None, "cache.answers=false", recurrent=recurrent), text, labels=["cat", "dog"])
    usage = ask(open_fake(None, "cache.answers=false", recurrent=recurrent), text, labels=["cat", "dog"]).usage
    assert len(text) < usage.prompt - usage.cached < len(text) + 60


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"stop": "a"}, "`stop`"),
        ({"ignore_eos": True}, "ignore_eos"),
        ({"shortcut": 0.95, "n": 2}, "`n`"),
        ({"shortcut": 0.95, "cache_prompt": False}, "cache_prompt"),
        ({"shortcut": 95}, "such as 0.95"),
        ({"labels": None, "multi": True}, "needs `labels`"),
        ({"labels": None, "confidence": True}, "needs a schema"),
    ],
)
def test_what_does_not_go_together_is_named(open_fake, fields, message):
    with pytest.raises(InvalidRequest, match=message):
        ask(open_fake(), **{"labels": ["cat", "dog"], **fields})


def test_the_http_fronts_agree(open_fake):
    service = open_fake()
    with serving(service, service.config) as client:
        listed = client.post("/v1/classify", input=["dog barks", "cat naps"], labels={"cat": "purrs", "dog": ""}).json
        chat = client.chat("dog barks", labels={"cat": "purrs", "dog": ""}).json
        streamed = client.chat("dog barks", labels=["cat", "dog"], stream=True).events
        refused = client.post("/v1/classify", input=["cat", "x" * 5000], labels=["cat", "dog"])
    first = {"index": 0, "label": "dog", "confidence": chat["reame"]["confidence"], "answered_by": "model"}
    assert (listed["object"], listed["data"][0], listed["data"][1]["label"]) == ("list", first, "cat")
    assert chat["choices"][0]["message"]["content"] == "dog" and chat["reame"]["stored_answer"]
    assert "".join(event["choices"][0]["delta"].get("content", "") for event in streamed) == "dog"
    assert (refused.status, refused.json["error"]["message"][:9]) == (400, "input[1]:")


def test_a_classifier_that_beats_the_model_takes_the_rows_and_is_kept(open_fake):
    rows, long = pets(30, seed=1), "purr " * 100
    fields = {"examples": [list(each) for each in pets(60)]}
    service = open_fake(replying("dog"))
    found = answers(service, [text for text, _ in rows] + [long], **fields)
    assert [(each["label"], each["answered_by"]) for each in found["data"]] == [
        *((label, "classifier") for _, label in rows),
        ("cat", "classifier"),
    ]
    assert "cross-validated" in found["reame"]["notes"][0]
    assert service.rows_answered == {"classifier": 31}
    assert answers(service, "purr claw", answer_with="model", **fields)["data"][0]["answered_by"] == "model"

    service = open_fake(replying("dog"))
    assert answers(service, "purr claw", **fields)["data"][0]["label"] == "cat"
    assert service.embedder.backend.texts_embedded == 1
    answers(service, "purr claw", Caller("another"), **fields)
    assert service.embedder.backend.texts_embedded > 60


def test_a_model_that_beats_the_classifier_keeps_the_rows(open_fake):
    examples = [[f"{number}x", ["even", "odd"][number % 2]] for number in range(100, 160)]
    service = open_fake(replying(lambda prompt: ["even", "odd"][last_user_message(prompt)[9:10] in "13579"]))
    assert (
        answers(service, "333x", examples=examples)["data"][0].items()
        >= {"label": "odd", "answered_by": "model"}.items()
    )
    assert answers(service, "333x", examples=examples, answer_with="classifier")["data"][0]["answered_by"] != "model"


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(agreement, "training_size", lambda label_count: 30)
    monkeypatch.setattr(agreement, "DISAGREEMENTS_ALLOWED_FOR", 8)


def test_the_shortcut_on_a_sorted_list(open_fake, small_samples):
    rows = sorted(pets(500), key=lambda row: row[1])
    found = answers(open_fake(replying(knows_pets)), [text for text, _ in rows], labels=list(WORDS), shortcut=0.8)
    assert np.mean([each["label"] == label for each, (_, label) in zip(found["data"], rows, strict=True)]) >= 0.8
    assert sum(each["answered_by"] == "model" for each in found["data"]) < 250
    assert "By label: 'cat'" in found["reame"]["notes"][0]


def test_a_server_speeds_up_by_itself_and_remembers(open_fake, small_samples):
    def who(service, text, **fields):
        return ask(service, text, labels=list(WORDS), shortcut=0.8, **fields).extras["answered_by"]

    service, texts = open_fake(replying(knows_pets)), (text for text, _ in pets(20_000))
    assert {who(service, next(texts)) for _ in range(70)} == {"model"}
    wait_until(lambda: who(service, next(texts)) == "classifier")
    service = open_fake(replying(knows_pets))
    assert "classifier" in [who(service, next(texts)) for _ in range(10)]
    assert {who(service, next(texts), cache_salt="another") for _ in range(10)} == {"model"}
