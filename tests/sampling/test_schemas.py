"""Schemas as clients write them: what their grammars allow, and what is checked on the finished answer."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from reame.errors import InvalidRequest
from reame.sampling import grammar, validation
from reame.service import bodies, structured
from reame.text.reply import ReplyFormat
from tests.fakes import VOCAB
from tests.real_server import ROOT
from tests.schema_walk import GRAMMARS, allows, body_of, checked, walk

NUMBER, TEXT = {"type": "integer"}, {"type": "string"}
A = {"type": "object", "properties": {"a": NUMBER}, "required": ["a"]}
B = {"type": "object", "properties": {"b": NUMBER}, "required": ["b"]}
REF_A = {"$ref": "#/$defs/A"}


def holding(schema, name="x"):
    return {"type": "object", "properties": {name: schema}, "required": [name]}


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        (A, '{"a": 1@}'),
        ({"properties": A["properties"]}, '{"a": 1@}'),
        (holding({"type": "array", "items": {"anyOf": [REF_A, {"type": "null"}]}}), '{"x": [{"a": 1@}]}'),
        (holding({"allOf": [REF_A], "description": "as old Pydantic writes it"}), '{"x": {"a": 1@}}'),
        ({"type": "object", "additionalProperties": REF_A}, '{"any": {"a": 1@}}'),
        ({"type": "array", "items": [A]}, '[{"a": 1@}]'),
        ({"allOf": [REF_A, B]}, '{"a": 1, "b": 2@}'),
        ({**REF_A, **B}, '{"a": 1, "b": 2@}'),
        ({**A, "oneOf": [B, holding(TEXT)]}, '{"a": 1, "b": 2@}'),
        ({**A, "required": ["a", "unlisted"]}, '{"a": 1, "unlisted": []@}'),
        ({**A, "patternProperties": {"^x-": NUMBER}}, '{"a": 1, "x-y": 2@}'),
        ({"allOf": [holding(A), holding(B)]}, '{"x": {"a": 1, "b": 2}@}'),
        ({"properties": {"one": A, "two": {"$ref": "#/properties/one"}}}, '{"two": {"a": 1@}}'),
        ({"oneOf": [A, holding({"allOf": [{"$ref": "#"}]})]}, '{"x": {"x": {"a": 1@}}}'),
        ({"properties": {"a": NUMBER, "next": {"$ref": "#"}}}, '{"next": {"a": 1@}}'),
    ],
)
def test_an_object_gets_only_the_properties_that_it_lists(schema, answer):
    schema = {**schema, "$defs": {"A": A}}
    assert allows(schema, answer.replace("@", ""))
    assert not allows(schema, answer.replace("@", ', "title": 1'))


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {**A, "additionalProperties": True},
        {**A, "additionalProperties": NUMBER},
        {**A, "minProperties": 2},
        {"allOf": [A, {"additionalProperties": NUMBER}]},
    ],
)
def test_an_object_that_allows_more_gets_more(schema):
    assert allows(schema, '{"a": 1, "title": 1}')


def test_a_property_may_have_a_keywords_name():
    schema = {"properties": {"properties": TEXT, "pattern": {"const": {"uniqueItems": True}}, "$ref": NUMBER}}
    assert allows(schema, '{"properties": "x", "pattern": {"uniqueItems": true}, "$ref": 1}')


def string(pattern, **more):
    return {"type": "string", "pattern": pattern, **more}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "object", "propertyNames": TEXT, "additionalProperties": TEXT}, {"k": "v"}, {"k": 1}),
        ({"type": "object", "propertyNames": {"enum": ["k"]}, "additionalProperties": TEXT}, {"k": "v"}, {"j": "v"}),
        ({"type": "object", "propertyNames": {"pattern": r"^k\d$"}}, {"k1": 1}, {"k": 1}),
        ({"type": "array", "uniqueItems": True, "items": {"enum": ["a", "b"]}}, ["b", "a"], ["a", "a"]),
        ({"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1}, -(2**62), 2**63),
        ({"type": "number", "minimum": 0, "maximum": 3.4028234663852886e38}, 1.5, -1),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"type": "string", "format": "uuid4"}, "12345678-1234-4234-8234-123456789abc", "12345678-1234-1234-8234"),
        ({"type": "string", "format": "ipv4network"}, "10.16.0.0/12", "10.17.0.0/12"),
        ({"type": "string", "format": "path"}, "/any/text", 1),
        (string(r"^\d\d:\d\d$", format="time"), "12:30", "12:30:00Z"),
        (string("^(?!-)[a-z-]+@[a-z]+[.][a-z]+$", format="email"), "a-b@c.de", "-b@c.de"),
        (string(r"^(?=.*\d)(?=.*[A-Z]).{3,}$"), "aB1", "abc1"),
        (string(r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"), "-1.5", "-."),
        ({"properties": {"never": {"not": {}}}}, {}, {"never": 1}),
    ],
)
def test_what_can_be_rewritten_is_held_by_the_grammar(schema, good, bad):
    assert (allows(schema, json.dumps(good)), allows(schema, json.dumps(bad))) == (True, False)
    for seed in range(3):
        jsonschema.Draft4Validator(schema).validate(json.loads(checked(schema, walk(schema, seed))))


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (string(r"^(?!.*\.\.)[a-z.]+$"), "a.b", "a..b"),
        (string(r"^(a|b)\1$"), "aa", "ab"),
        ({"type": "number", "maximum": 3.4e38}, 1e30, 1e39),
        ({"type": "string", "not": {"const": "no"}}, "yes", "no"),
        ({"type": "array", "contains": {"const": 1}}, [2, 1], [2]),
        ({"oneOf": [{"multipleOf": 2, **NUMBER}, {"multipleOf": 3, **NUMBER}]}, 4, 6),
        ({"properties": {"a": NUMBER, "b": NUMBER}, "dependentRequired": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}),
        ({**A, "if": holding({"const": 1}, "a"), "then": B}, {"a": 1, "b": 2}, {"a": 1}),
        ({"type": "array", "uniqueItems": True, "minItems": 2}, [1, 2], [1, 1]),
    ],
)
def test_the_rest_is_checked_on_the_finished_answer(schema, good, bad):
    schema, good, bad = holding(schema), json.dumps({"x": good}), json.dumps({"x": bad})
    assert allows(schema, good)
    assert checked(schema, good) == good
    with pytest.raises(InvalidRequest, match="at `x`") as refusal:
        checked(schema, bad)
    assert refusal.value.code == "answer_invalid"


def test_a_set_loses_its_repeats_and_nothing_else():
    tags = {"anyOf": [{"type": "null"}, {"type": "array", "uniqueItems": True}]}
    schema = {"type": "array", "items": {"properties": {"set": tags, "list": {"type": "array"}}}}
    written = '[{"set": ["é, ]", 1.10, "é, ]", 1, true, 1.0], "list": [1, 1]}, {"set": [{"a": 1}, {"a": 1}]}]'
    assert checked(schema, written) == '[{"set": ["é, ]", 1.10, 1, true], "list": [1, 1]}, {"set": [{"a": 1}]}]'


def test_a_check_that_would_never_end_is_cut_short(monkeypatch):
    monkeypatch.setattr(validation, "MAX_SECONDS", 0.05)
    with pytest.raises(InvalidRequest, match="could not be checked"):
        checked(string("^(?!(a|aa)+$)"), json.dumps("a" * 200 + "!"))


@pytest.mark.parametrize(
    "pattern", ["a?" * 20_000 + "b?c?", "(a|)" * 5000, r"\p{L}" * 5000, "((a{1000}){1000}){1000}"], ids=len
)
def test_a_pattern_that_would_take_too_much_memory_never_reaches_the_compiler(pattern, monkeypatch):
    monkeypatch.delattr(grammar, "_on_large_stack")
    with pytest.raises(InvalidRequest, match=r"at `x`: the pattern .* more than"):
        structured.check(body_of(holding(string(pattern))))


def test_the_grammars_that_are_kept_are_bounded_by_their_size(monkeypatch):
    monkeypatch.setattr(grammar, "MAX_KEPT_SOURCE_BYTES", 2500)
    compiler, sources = grammar.GrammarCompiler(VOCAB), [f'start: "{letter * 1000}"' for letter in "abc"]
    first, _, last = map(compiler.compile, sources)
    assert (compiler.compile(sources[2]) is last, compiler.compile(sources[0]) is first) == (True, False)


def nested_objects(count):
    return holding(nested_objects(count - 1)) if count else NUMBER


def test_levels_are_counted_as_objects_and_lists():
    assert allows(nested_objects(63), '{"x": ' * 63 + "1" + "}" * 63)
    with pytest.raises(InvalidRequest, match="nests objects and lists 70 deep, and the limit is 63"):
        structured.check(body_of(nested_objects(70)))


def test_a_reference_to_another_document_is_refused():
    with pytest.raises(InvalidRequest, match="points to nothing in the schema"):
        structured.check(body_of({"$ref": "other.json#/a"}))


WRAPPERS = (
    lambda inner: inner,
    holding,
    lambda inner: {"properties": {"a": inner, "b": inner}},
    lambda inner: {"type": "array", "items": inner},
    lambda inner: {"anyOf": [inner, {"type": "null"}]},
    lambda inner: {"oneOf": [inner, inner]},
    lambda inner: {"allOf": [inner, inner]},
    lambda inner: {"type": "object", **inner},
    lambda inner: {"not": inner},
    lambda inner: {"additionalProperties": inner, "propertyNames": inner},
)
LEAVES = (
    NUMBER,
    True,
    {"$ref": "#"},
    {"$ref": "#/$defs/0"},
    string("a?" * 900),
    string("(" * 300 + ")" * 300),
    {"type": "array", "items": {"const": 1}, "minItems": 10**9},
    {"type": "string", "minLength": 2**64},
    {"multipleOf": 1e-300},
)


def fuzz():
    """Chains of definitions, as an answer's schema and as a tool's. Prints how many compiled, and the peak memory."""
    rng, compiled, validation.MAX_SECONDS = random.Random(0), 0, 0.2
    for round_ in range(24):
        length = 1000 if round_ < len(WRAPPERS) else rng.choice([1, 3, 30, 300, 3000])
        kinds = [WRAPPERS[round_]] if round_ < len(WRAPPERS) else rng.sample(WRAPPERS, rng.randint(1, 3))
        chain = {str(at): rng.choice(kinds)({"$ref": f"#/$defs/{at + 1}"}) for at in range(length)}
        schema = {"$ref": "#/$defs/0", "$defs": {**chain, str(length): rng.choice(LEAVES) if round_ > 9 else NUMBER}}
        try:
            if round_ % 3:
                checked(schema, walk(schema, round_, longest=40) or "")
            else:
                body = bodies.parse({"tools": [{"function": {"name": "f", "parameters": schema}}]}, bodies.Warm)
                GRAMMARS.of(body, ReplyFormat(tools=structured.tools_of(body)))
            compiled += 1
        except InvalidRequest:
            pass
    # getrusage would count the parent's memory at the fork too.
    print(compiled, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10)


def test_no_schema_ends_the_process():
    command = [sys.executable, "-c", "from tests.sampling.test_schemas import fuzz; fuzz()"]
    compiled, megabytes = map(int, subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.split())
    assert compiled >= 6
    assert megabytes < 500
