"""Record jobs on the fake model: lines, pointing, sources, parts and learning."""

import json
import random
import re

import numpy as np
import pytest

import reame
from reame.errors import ContextOverflow, InvalidRequest
from reame.jobs.answerers.record_model.forms import cut_off
from reame.jobs.fit import fit
from reame.jobs.parsing import spec_of
from reame.jobs.prompt import cells_before_question
from reame.jobs.runner import in_order
from reame.jobs.spec import with_flags
from reame.learning.field_routing import ALL_CELLS, NO_CELLS, HeldOut, thresholds
from reame.schema.quoted import with_nulls
from reame.service.events import Caller
from tests.fakes import ASSISTANT, VOCAB, VOCAB_SIZE, last_user_message, replying

TEXT, DATE, NUMBER = {"type": ["string", "null"]}, {"type": "string", "format": "date"}, {"type": "number"}
LETTER = "Invoice 2207 of 03.04.2025\nDeliver to:\n14 Mill Lane\nNorth Quay, Hull\n\fTotal due: 47,90 EUR"


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def answers(service, texts, caller=None, **options):
    job = fit(service, spec_of(options), caller or Caller())
    return job, in_order(job.run([["", text, ""] for text in texts], caller or Caller()), "texts")


def answer(service, text, **options):
    return answers(service, [text], **options)[1][0]


def saying(**values):
    return replying(json.dumps(values))


@pytest.mark.parametrize("extra", [{}, {"maxLength": 80}], ids=["lines", "json"])
def test_the_model_points_and_code_converts(open_fake, extra):
    service = open_fake(saying(address="14 mill lane, North Quay, Hull", date="03.04.2025", total="47,90"))
    schema = record(address=TEXT | extra, date=DATE, total=NUMBER)
    found = answer(service, LETTER, schema=schema, quote="address,date,total", sources=True, locale="de_DE")
    assert found.value == {"address": "14 Mill Lane\nNorth Quay, Hull", "date": "2025-04-03", "total": 47.9}
    words = {name: (LETTER[each["start"] : each["end"]], each["page"]) for name, each in found.sources.items()}
    assert words == {"address": (found.value["address"], 1), "date": ("03.04.2025", 1), "total": ("47,90", 2)}


@pytest.mark.parametrize(
    ("fields", "joins"),
    [({}, True), ({"code": TEXT | {"maxLength": 9}}, True), ({"items": {"type": "array", "items": TEXT}}, False)],
    ids=["lines", "json", "list"],
)
def test_a_wrapped_value_is_shown_on_one_line_unless_lines_may_be_items(open_fake, fields, joins):
    asked = []

    def reply(prompt):
        asked.append(last_user_message(prompt))
        return json.dumps({"address": "14 Mill Lane", "code": None, "items": []})

    answer(open_fake(replying(reply)), f"Tarn Ltd\n{LETTER}", schema=record(address=TEXT, **fields), quote="address")
    assert ("Deliver to: 14 Mill Lane North Quay, Hull\n" in asked[0]) == joins
    assert "Tarn Ltd\nInvoice 2207 of 03.04.2025\nDeliver to:" in asked[0]


@pytest.mark.parametrize("extra", [{}, {"maxLength": 80}], ids=["lines", "json"])
def test_a_quoted_date_is_never_invented_and_a_guess_is_less_sure(open_fake, extra):
    service, schema = open_fake(saying(date="03/04/25")), record(date=DATE | extra)
    assert answer(service, "No date here.", schema=schema, quote="date").value == {"date": None}
    guessed, told = (answer(service, "03/04/25", schema=schema, quote="date", locale=each) for each in (None, "en_US"))
    assert told.value == {"date": "2025-03-04"} and guessed.confidence < 0.8 < told.confidence


def test_a_short_line_begins_the_models_own_turn_and_other_texts_stay_in_the_users(open_fake):
    service, schema = open_fake(saying(name="Bo")), record(name=TEXT)
    job = fit(service, spec_of({"schema": schema}), Caller())
    texts = ["I am Bo", "Hello\nI am Bo", "I am Bo" + " too" * 100]
    short, *others = (VOCAB.text(job.tokens_of(["", text, ""], Caller())) for text in texts)
    assert short.endswith(f"{ASSISTANT}Text: I am Bo\n")
    assert all(each.endswith(ASSISTANT) for each in others)
    assert [answer(service, text, schema=schema).value for text in texts] == [{"name": "Bo"}] * 3


def test_keys_are_shown_as_words_and_given_back_as_they_were_named(open_fake):
    wanted, prompts = {"party_size": "two", "_id": "7", "line_2": None}, []
    service = open_fake(replying(lambda prompt: prompts.append(prompt) or json.dumps(wanted)))
    assert answer(service, "Table 7, for two", schema=record(**dict.fromkeys(wanted, TEXT))).value == wanted
    assert "- party size\n- _id\n- line_2" in prompts[0]
    alike = {"party_size": "two", "party size": "7"}
    assert answer(open_fake(saying(**alike)), "7 for two", schema=record(**dict.fromkeys(alike, TEXT))).value == alike


def test_lines_hold_every_plain_kind_of_field_and_an_absent_one_costs_its_key(open_fake):
    size = {"enum": ["small", "smaller", 3, None]}
    schema = record(who=record(name=TEXT, ok={"type": "boolean"}), tags={"type": "array", "items": {"type": "string"}})
    schema["properties"] |= {"size": size, "count": {"type": "integer"}, "note": {"type": "string"}}
    wanted = {"who": {"name": None, "ok": False}, "tags": ["red", "big box"], "size": "small", "count": 12}
    found = answer(open_fake(saying(**wanted)), "12 red big box", schema=schema)
    assert found.value == wanted and json.loads(found.text) == wanted
    assert found.tokens.completion < 0.75 * len(json.dumps(wanted))
    assert set(found.field_confidence) == {"who", "tags", "size", "count", "note"}


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        (NUMBER, "Room 25, for two and a half hours", 2.5),
        (NUMBER, "At 1e-07", 1e-07),
        (DATE, "The day after 28 February 2024", "2024-02-29"),
    ],
)
def test_an_unquoted_value_is_the_models_own(open_fake, field, text, value):
    assert answer(open_fake(saying(a=value)), text, schema=record(a=field)).value == {"a": value}


@pytest.mark.parametrize(
    ("said", "wanted"), [({"city": "Hull", "zip": None},) * 2, ({"city": None, "zip": "HU1"}, None), (None, None)]
)
def test_an_optional_object_is_taken_apart_and_is_null_without_what_it_needs(open_fake, said, wanted):
    place = record(city={"type": "string"}, zip=TEXT) | {"description": "Where to"}
    schema = record(to={"anyOf": [place, {"type": "null"}]}) | {"description": "A parcel."}
    job, [found] = answers(open_fake(saying(to=said)), ["Hull HU1"], schema=schema)
    assert found.value == {"to": wanted}
    assert "A parcel.\n\nFields:\n- to.city: Where to\n" in VOCAB.text(job.tokens_of(["", "a", ""], Caller()))


def test_a_reference_to_a_quoted_field_keeps_its_type_and_patterns_are_json_schemas(open_fake):
    schema = record(a=NUMBER, b={"$ref": "#/properties/a"}, c={"type": "string", "pattern": r"^\p{L}+$"})
    found = answer(open_fake(saying(a="5", b=7, c="ada")), "5 and 7 for Ada", schema=schema, quote="a,c")
    assert found.value == {"a": 5, "b": 7, "c": "Ada"}


def test_a_value_from_the_prompt_and_not_from_the_text_gets_a_low_confidence(open_fake):
    term = {"type": "string", "description": "How long, such as 2 years"}
    schema = record(term=term)
    assert answer(open_fake(saying(term="2 years")), "A while.", schema=record(term=term | TEXT)).value == {
        "term": None
    }
    copied = answer(open_fake(saying(term="2 years")), "It lasts a while.", schema=schema, sources=True)
    assert copied.confidence <= 0.05 and copied.sources == {"term": None}
    assert answer(open_fake(saying(term="2 years")), "It lasts 2 years.", schema=schema).confidence > 0.8


def test_a_description_is_not_taken_for_the_value(open_fake):
    schema = record(a=NUMBER, who={"type": "string", "description": "The firm that sent it"})
    found = answer(open_fake(saying(a=2, who="The firm that sent it")), "2 from Theo", schema=schema)
    assert found.value == {"a": 2, "who": "Theo"}


def test_quoting_one_field_leaves_the_other_users_of_its_definition_alone():
    place = {"$ref": "#/$defs/place"}
    schema = record(home=place, work=place) | {"$defs": {"place": record(city={"type": "string"})}}
    widened = with_nulls(schema, ["home.city"])
    assert widened["properties"]["home"]["properties"]["city"] == TEXT
    assert (widened["properties"]["work"], widened["$defs"]) == (place, schema["$defs"])


def test_an_example_with_a_date_that_does_not_exist_is_refused(open_fake):
    with pytest.raises(InvalidRequest, match=r"examples\[0\].*date"):
        answer(open_fake(), "a", schema=record(date=DATE), examples=[("31/02/2024", {"date": "31/02/2024"})])


def doubting(*lines):
    """A mind that writes these lines, each a key, a value and the logit of its first byte against having none."""

    def mind(tokens, fingerprint):
        said = b"".join(map(VOCAB.piece, tokens)).rpartition(b"\nText: ")[2].rpartition(b"Text: ")[2].split(b"\n")[1:]
        logits = np.full(VOCAB_SIZE, -60, np.float32)
        key, value, logit = lines[min(len(said), len(lines)) - 1]
        at, wanted = len(said[-1]), f"{key}: {value}\n".encode()
        logits[ord("\n")] = 0
        if at < len(wanted) - 1:
            logits[wanted[at]] = logit if at == len(key) + 1 else 60
        return logits

    return mind


@pytest.mark.parametrize("drafts", ["true", "false"])
@pytest.mark.parametrize("junk", ["send it on to the other office", "Zürich " * 9 + "Nord", "東京" * 9])
def test_a_value_that_will_be_dropped_is_not_written_out(open_fake, junk, drafts):
    text, schema = f"{junk} for Bo in Hull", record(firm=TEXT, name=TEXT, town=TEXT)

    def asked(logit):
        mind = doubting(("firm", junk, logit), ("name", "Bo", 60), ("town", "Hull", 60))
        return answer(open_fake(mind, f"speculative.enabled={drafts}", "cache.answers=false"), text, schema=schema)

    sure, unsure = asked(3), asked(-1)
    assert sure.value == {"firm": junk, "name": "Bo", "town": "Hull"}
    assert unsure.value == sure.value | {"firm": None}
    assert sure.tokens.completion - unsure.tokens.completion == len(junk[1:].encode())
    assert unsure.field_confidence["name"] == sure.field_confidence["name"]


def test_a_doubted_date_is_null_though_half_of_it_was_written(open_fake):
    mind = doubting(("due", "03.04.2025", -1), ("name", "Bo", 60))
    schema = record(due=DATE | {"type": ["string", "null"]}, name=TEXT)
    assert answer(open_fake(mind), "Bo wrote on 03.04.2025", schema=schema).value == {"due": None, "name": "Bo"}


def test_a_line_that_loops_is_ended_and_costs_only_its_own_field_if_that_may_be_null(open_fake):
    service = open_fake(saying(street="Mill Lane, " * 300, town="Hull"))
    found = answer(service, LETTER, schema=record(town=TEXT, street=TEXT))
    assert found.value == {"street": None, "town": "Hull"} and found.confidence < 0.5 and found.tokens.completion < 1000
    with pytest.raises(InvalidRequest, match="looped at the field 'street'"):
        answer(service, LETTER, schema=record(street={"type": "string"}, town=TEXT))


@pytest.mark.parametrize(
    ("body", "name", "is_shown"),
    [(LETTER, "issued", False), (LETTER, "sent_on", True), ("No date here.", "issued", True)],
    ids=["another date", "asked for", "the only date"],
)
def test_a_mails_own_date_is_shown_only_where_it_may_be_wanted(open_fake, body, name, is_shown):
    mail = f"{body}\n\nFrom: bo@example.com\nDate: Mon, 06 Jan 2025 09:30:00 +0000\nSubject: Bill"
    service = open_fake(saying(**{name: "06 Jan 2025"}))
    found = answer(service, mail, schema=record(**{name: DATE}), quote=name)
    assert (found.value[name] == "2025-01-06") == is_shown


def test_a_loop_is_named_with_its_field():
    looped = str(cut_off('{"name": "Ada", "items": ["a", ' + '"pen", ' * 30))
    assert "looped at the field 'items'" in looped and "maxItems" in looped
    assert "Raise the limit" in str(cut_off('{"name": "Ada King of'))


def test_parts_may_lack_a_field_and_keep_true_repeats(open_fake):
    def reply(prompt):
        text = last_user_message(prompt)
        city = re.search(r"in (\w+)\.", text)
        return json.dumps({"city": city and city[1], "codes": re.findall(r"K\d\d", text)})

    codes = [f"K{number}" for number in (*range(10, 30), 10)]
    document = " ".join(f"{code} {'and so on ' * 5}{'in Leeds. ' * (code == 'K17')}" for code in codes)
    schema = record(city={"type": "string"}, codes={"type": "array", "items": {"type": "string"}})
    service = open_fake(replying(reply), cells=1024)
    with pytest.raises(ContextOverflow) as error:
        fit(service, spec_of({"schema": schema}), Caller()).one(["", document, ""], Caller())
    assert "--passages" in with_flags(error.value) and "--split" in with_flags(error.value)
    found = answer(service, document, schema=schema, split=True, sources=True)
    assert found.value == {"city": "Leeds", "codes": codes}
    assert [each["start"] for each in found.sources["codes"][::20]] == [0, document.rindex("K10")]


def test_the_model_reads_only_the_passages_of_each_field(open_fake):
    read, filler = [], "Nothing of note happens in this paragraph. " * 10
    document = "\n\n".join([*[filler] * 9, "The governing law is that of Ohio.", *[filler] * 9])
    service = open_fake(replying(lambda prompt: read.append(last_user_message(prompt)) or '{"law": "Ohio"}'))
    schema = record(law=TEXT | {"description": "The governing law"})
    found = answer(service, document, schema=schema, passages=1, sources=True)
    assert "Ohio" in read[0] and len(read[0]) < 700
    assert found.sources["law"]["start"] == document.index("Ohio")


def orders(count, seed=0):
    """The total stands in the text. Whether the order's number is even is beyond the extractor."""
    rng = random.Random(seed)
    for _ in range(count):
        number, total = rng.randrange(10**6), rng.randrange(100, 9999) / 100
        words = " ".join(rng.sample(["bolt", "nut", "pin", "cog", "rod", "hub", "cap", "rim", "tap", "key"], 4))
        yield f"Order {number} for {words}\nTotal {total:.2f}", {"total": total, "even": number % 2 == 0}


def knows_parity(prompt):
    text = last_user_message(prompt)
    return json.dumps({"total": 1, "even": int(text.split()[1]) % 2 == 0})


def test_each_field_goes_to_whoever_tests_better_and_that_is_kept(open_fake):
    options = {"schema": record(total=NUMBER, even={"type": "boolean"}), "examples": list(orders(30))}
    texts, truths = zip(*orders(6, seed=1), strict=True)
    said, mind = [], replying(knows_parity)

    def watched(tokens, fingerprint):
        said.append(VOCAB.text(tokens))
        return mind(tokens, fingerprint)

    def filling_in(tokens, fingerprint):
        """It goes on from a total that was written for it."""
        text = re.sub(r"assistant\ntotal: [\d.]+\n(?=[^<]*$)", "assistant\ntotal: 1\n", VOCAB.text(tokens))
        return watched(VOCAB.tokenize(text, True), fingerprint)

    job, found = answers(open_fake(filling_in), texts, **options)
    assert [(each["field"], each["answered_by"]) for each in job.report["fields"]] == [
        ("total", "extractor"),
        ("even", "model"),
    ]
    assert [(each.value, each.answered_by) for each in found] == [(truth, "both") for truth in truths]

    said.clear()
    service = open_fake(watched)
    assert fit(service, spec_of(options), Caller()).report == job.report and not said
    fit(service, spec_of(options), Caller("another"))
    assert said
    for who in "model", "extractor":
        assert answer(service, texts[0], **options, answer_with=who).answered_by == who


def test_an_error_of_the_model_is_no_measurement(open_fake):
    options = {"schema": record(total=NUMBER, even={"type": "boolean"}), "examples": list(orders(30))}
    service = open_fake(replying(knows_parity))
    stunted = fit(service, spec_of(options | {"max_tokens": 1}), Caller()).report
    assert stunted["fields"][1]["model"]["tried"] == 0 and "could not be tried" in stunted["notes"][-1]
    assert fit(service, spec_of(options), Caller()).report["fields"][1]["answered_by"] == "model"


def test_a_summary_stays_with_the_model_and_is_warned_of(open_fake):
    examples = [
        (text, {"total": each["total"], "gist": f"Someone wants {at} things"})
        for at, (text, each) in enumerate(orders(12))
    ]
    report = fit(
        open_fake(saying(total=1, gist="Parts")),
        spec_of({"schema": record(total=NUMBER, gist=TEXT), "examples": examples}),
        Caller(),
    ).report
    assert [each["answered_by"] for each in report["fields"]] == ["extractor", "model"]
    assert "values for 'gist' were found" in report["notes"][0]


def parcels(count, seed=0):
    """Every other one has a code."""
    rng = random.Random(seed)
    for at, (text, _) in enumerate(orders(count, seed)):
        code = f"K{rng.randrange(100, 999)}" * (at % 2)
        yield text + f"\nTracked as {code}" * (at % 2), code


@pytest.mark.parametrize(("bound", "who"), [({"uniqueItems": True}, "extractor"), ({"minItems": 1}, "model")])
def test_the_extractor_gives_an_empty_list_if_the_schema_allows_one(open_fake, bound, who):
    schema = record(codes={"type": "array", "items": {"type": "string"}} | bound)
    examples = [(text, {"codes": [code] * bool(code)}) for text, code in parcels(24) if code or who == "extractor"]
    found = answer(open_fake(saying(codes=["K1"])), "?", schema=schema, examples=examples, answer_with="extractor")
    assert (found.value, found.answered_by) == ({"codes": [] if who == "extractor" else ["K1"]}, who)


def test_an_empty_text_in_the_examples_teaches_no_value(open_fake):
    def rows(count, seed):
        return [(text, {"code": code, "tracked": code and "yes"}) for text, code in parcels(count, seed)]

    schema = record(code={"type": "string"}, tracked={"enum": ["yes", ""]})
    texts, truths = zip(*rows(6, 1), strict=True)
    _, found = answers(open_fake(saying()), texts, schema=schema, examples=rows(24, 0), answer_with="extractor")
    assert [(each.value, each.answered_by) for each in found] == [(truth, "extractor") for truth in truths]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("email", "ada{}@tarn.org"),
        ("uri", "https://tarn.org/{}"),
        ("date-time", "2025-03-04T10:{}:00Z"),
        ("time", "10:{}:00Z"),
        ("ipv4", "10.0.0.{}"),
        ("ipv6", "fe80::{}"),
    ],
)
def test_words_that_break_a_format_are_no_value_and_none_is_made_up(open_fake, name, form):
    examples = [
        (f"{text}\nSee {form.format(at)}", {"a": form.format(at)}) for at, (text, _) in enumerate(orders(12), 10)
    ]
    options = {"schema": record(a={"type": "string", "format": name}), "examples": examples, "answer_with": "extractor"}
    texts = [f"Order 5 for pin\nTotal 1.50\nSee {last}" for last in (form.format(44), "page 4 of 7")]
    _, found = answers(open_fake(saying(a=form.format(55))), texts, **options)
    assert [each.value["a"] for each in found] == [form.format(44), None]


def test_a_text_that_is_an_example_gets_its_answer(open_fake):
    options = {"schema": record(name=TEXT), "examples": [("I am  Bo", {"name": "Bo"})], "sources": True}
    known, other = answers(open_fake(saying(name="am")), ["I am Bo\n", "I am Cy"], **options)[1]
    assert (known.value, known.answered_by, known.confidence) == ({"name": "Bo"}, "person", 1)
    assert known.sources["name"]["start"] == 5 and other.answered_by == "model"


@pytest.mark.parametrize(
    ("model_is_right", "threshold", "most_asked"),
    [(lambda row: False, ALL_CELLS, 24), (lambda row: row < 30, 0.195, 48), (lambda row: row % 10 == 0, ALL_CELLS, 32)],
)
def test_the_model_is_asked_only_until_the_result_is_clear(model_is_right, threshold, most_asked):
    asked = []
    cells = [HeldOut(row / 100, row >= 20) for row in range(100)]
    found = thresholds(
        {"a": cells}, range(100), lambda rows: {row: asked.append(row) or {"a": model_is_right(row)} for row in rows}
    )
    assert found["a"] == pytest.approx(threshold) and len(asked) <= most_asked


def test_a_model_that_wins_everywhere_takes_the_field_and_a_sure_extractor_needs_no_model():
    cells = {"a": [HeldOut(row / 20, row % 2 == 0) for row in range(20)]}
    assert thresholds(cells, range(20), lambda rows: {row: {"a": True} for row in rows}) == {"a": NO_CELLS}
    assert thresholds({"a": [HeldOut(0.9, True)] * 20}, range(20), pytest.fail) == {"a": ALL_CELLS}


def test_the_real_model_points_at_a_date_an_amount_and_two_lines(model_path, minilm_path, tmp_path):
    schema = record(address=TEXT | {"description": "The whole address"}, date=DATE, total=NUMBER)
    settings = {"model.context_length": 2048}
    shown = "Invoice 9 of 28.02.2024\nDeliver to:\n2 Kiln Road\nEast Dock, Leeds\nTotal due: 8,15 EUR"
    examples = [(shown, {"address": "2 Kiln Road East Dock, Leeds", "date": "2024-02-28", "total": 8.15})]
    with reame.load(model_path, cache_dir=tmp_path, settings=settings) as model:
        [found] = model.job(schema=schema, examples=examples, quote="address,date,total", locale="de_DE").run(LETTER)
        [untaught] = model.job(schema=record(city=TEXT), sources=True).run("She lives in Leeds.")
    assert found.value == {"address": "14 Mill Lane\nNorth Quay, Hull", "date": "2025-04-03", "total": 47.9}
    assert (untaught.value, untaught.sources) == ({"city": "Leeds"}, {"city": {"start": 13, "end": 18, "page": 1}})


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        (["", LETTER, "\n\nQuestion: ", "Name the street", ""], [LETTER]),
        (["", "Bill", "\n", LETTER, "\nWhat is due to ", "Bo", "?\n"], ["Bill", LETTER]),
        (["", "Can you help?", "\n", LETTER, ""], None),
        (["", f"{LETTER}\nCan you help?", ""], None),
        (["What is the capital of ", "France", "?"], None),
    ],
)
def test_only_a_line_after_the_document_is_a_question(row, cells):
    assert cells_before_question(row) == cells


def test_an_answer_is_not_quoted_from_its_question(open_fake):
    prompts = []

    def reply(prompt):
        prompts.append(prompt)
        return json.dumps({"answer": "zebra", "other": None})

    service, row = open_fake(replying(reply)), ["", LETTER, "\n\nQuestion: ", "Which zebra?", ""]
    alone = fit(service, spec_of({"schema": record(answer=TEXT), "quote": "answer"}), Caller()).one(row, Caller())
    assert alone.value["answer"] != "zebra" and prompts[-1].count("Question: ") > 1
    both = fit(service, spec_of({"schema": record(answer=TEXT, other=TEXT), "quote": "answer"}), Caller())
    assert both.one(row, Caller()).value["answer"] == "zebra" and prompts[-1].count("Question: ") == 1
