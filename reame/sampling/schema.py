"""Rewrite a client's JSON Schema into one that llguidance can enforce.

Objects are closed, since a small model fills an open one with junk. What no grammar can hold goes under the keyword
`x-check`, which llguidance passes over and `validation` checks on the finished answer.
"""

import itertools
import json
from collections import Counter
from typing import Any, Literal

from reame.sampling import patterns
from reame.sampling.schema_graph import Schema, SchemaGraph, allows_more, dependent_schemas, keywords

CHECK = "x-check"
ONLY_ONE = "x-only-one"  # Beside an `anyOf` that was a `oneOf`.

_COPIED = ("type", "enum", "const", "required", "minLength", "maxLength", "minItems", "maxItems", "multipleOf")
_COMBINERS = ("$ref", "allOf", "anyOf", "oneOf")
# llguidance holds a bound in a double, and spells its digits from a 64-bit integer.
LARGEST_BOUND, SMALLEST_BOUND = 2**63 - 1024, 1e-30
INLINE_LEVELS = 24  # Its JSON parser stops at 128 brackets, so deeper schemas are reached by reference.
MAX_SET_VALUES, MAX_SET_BYTES, MAX_SETS = 5, 400, 12  # For sets that are spelt out as all their orders.

# "part": the schema is one of several that describe an object, and their holder closes it.
Mode = Literal["closed", "part", "open"]


class SchemaError(ValueError):
    def __init__(self, reason: str, field: str) -> None:
        super().__init__(reason)
        self.field = field[-200:]


class Rewritten:
    def __init__(self, original: Schema) -> None:
        self.needs_check = False
        self.has_sets = False  # Whose repeated items must be removed from the finished answer.
        self.fields: list[tuple[str, Any]] = []  # Each property's path and schema.
        self._graph = SchemaGraph(original)
        self._definitions: Schema = {}
        self._names: dict[tuple[int, Mode], str] = {}
        self._pending: list[tuple[str, Any, Mode, str]] = []
        self._sets = 0
        root = self._rewrite(original, "closed", "", 0)
        # A list of work, since references may chain deeper than Python recurses.
        for name, node, mode, field in self._pending:
            self._definitions[name] = self._rewrite(node, mode, field, 0)
        self.schema = self.whole(root)

    def whole(self, part: Any) -> Schema:
        """A part of the rewritten schema, with the definitions that it may need."""
        part = part if isinstance(part, dict) else {"allOf": [part]}
        return {**part, "$defs": self._definitions} if self._definitions else part

    def _reference(self, node: Any, mode: Mode, field: str) -> Schema:
        if (id(node), mode) not in self._names:
            self._names[id(node), mode] = name = f"d{len(self._names)}"
            self._pending.append((name, node, mode, field))
        return {"$ref": f"#/$defs/{self._names[id(node), mode]}"}

    def _rewrite(self, node: Any, mode: Mode, field: str, level: int) -> Any:
        if level > INLINE_LEVELS:
            return self._reference(node, mode, field)
        try:
            return node if isinstance(node, bool) else self._rewrite_keywords(keywords(node), mode, field, level + 1)
        except SchemaError:
            raise
        except ValueError as error:
            raise SchemaError(str(error), field) from error

    def _rewrite_keywords(self, node: Schema, mode: Mode, field: str, level: int) -> Any:
        if node.get("not") in ({}, True):
            return False
        # A lone reference or choice leaves the closing to what it points at.
        describers = sum(len(node[name]) if name == "allOf" else 1 for name in _COMBINERS if name in node)
        delegates = describers == 1 and not node.keys() & {"properties", "required", "patternProperties"}
        delegates = delegates and not allows_more(node)
        parts = [] if delegates or mode == "open" else list(self._graph.parts(node))
        inner: Mode = "open" if mode == "open" or _share_an_object(parts) else "closed"
        beside: Mode = mode if delegates else "part" if inner == "closed" else "open"

        out = {name: node[name] for name in _COPIED if name in node}
        checks = self._conditions(node, field, level)
        self._combine(node, out, beside, field, level)
        _numbers(node, out, checks)
        _strings(node, out, checks)
        self._arrays(node, out, checks, inner, field, level)
        self._objects(node, out, checks, inner, field, level)
        if mode == "closed":
            _close(out, parts)
        if checks:
            self.needs_check, out[CHECK] = True, checks
        # The order of the keywords decides that of the keys which they describe.
        order = ["anyOf" if name == "oneOf" else name for name in node]
        return {name: out[name] for name in (*order, *out) if name in out}

    def _combine(self, node: Schema, out: Schema, mode: Mode, field: str, level: int) -> None:
        if "$ref" in node:
            out |= self._reference(self._graph.target(node["$ref"]), mode, field)
        lists: Schema = {
            name: [self._rewrite(part, mode, field, level) for part in node[name]]
            for name in ("allOf", "anyOf", "oneOf")
            if name in node
        }
        if "oneOf" in lists:
            self.needs_check = True
            choice = {"anyOf": lists.pop("oneOf"), ONLY_ONE: True}
            lists |= {"allOf": [*lists.get("allOf", []), choice]} if "anyOf" in lists else choice
        out |= lists

    def _conditions(self, node: Schema, field: str, level: int) -> Schema:
        names = ("not", "contains", *(("if", "then", "else") if "if" in node else ()))
        checks = {name: self._rewrite(node[name], "open", field, level) for name in names if name in node}
        if needs := dependent_schemas(node):
            checks["dependentSchemas"] = {key: self._rewrite(need, "open", field, level) for key, need in needs.items()}
        return checks | {name: node[name] for name in ("minContains", "maxContains") if name in node}

    def _arrays(self, node: Schema, out: Schema, checks: Schema, mode: Mode, field: str, level: int) -> None:
        first, rest = node.get("prefixItems"), node.get("items", node.get("unevaluatedItems"))
        if isinstance(rest, list):  # A tuple, as drafts before 2020 write it.
            first, rest = rest, node.get("additionalItems")
        if first is not None:
            out["prefixItems"] = [self._rewrite(item, mode, f"{field}[{at}]", level) for at, item in enumerate(first)]
        if rest is not None:
            out["items"] = self._rewrite(rest, mode, f"{field}[]", level)
        if node.get("uniqueItems") is not True:
            return
        values = None if first or rest is None else self._values(rest)
        if values is not None:
            out["maxItems"] = min(len(values), out.get("maxItems", len(values)))
            few = len(values) <= MAX_SET_VALUES and len(json.dumps(values)) <= MAX_SET_BYTES
            if few and self._sets < MAX_SETS and out.get("type") == "array" and "enum" not in out:
                self._sets += 1
                sizes = range(len(values) + 1)
                out["enum"] = [list(order) for size in sizes for order in itertools.permutations(values, size)]
                return
        self.has_sets = checks["uniqueItems"] = True

    def _values(self, node: Any) -> list[Any] | None:
        """All the values that a schema allows, if it lists them."""
        parts = list(self._graph.parts(node))
        if any(part.keys() & {"anyOf", "oneOf", "if"} for part in parts):
            return None
        for part in parts:
            if "enum" in part or "const" in part:
                return list({json.dumps(value): value for value in part.get("enum", [part.get("const")])}.values())
        return [True, False] if parts[0].get("type") == "boolean" else None

    def _objects(self, node: Schema, out: Schema, checks: Schema, mode: Mode, field: str, level: int) -> None:
        for name, schema in node.get("properties", {}).items():
            path = f"{field}.{name}".removeprefix(".")
            out.setdefault("properties", {})[name] = rewritten = self._rewrite(schema, mode, path, level)
            self.fields.append((path, rewritten))
        for pattern, schema in node.get("patternProperties", {}).items():
            patterns.check_size(pattern)
            out.setdefault("patternProperties", {})[pattern] = self._rewrite(schema, mode, f"{field}.*", level)
        rest = node.get("additionalProperties")
        if rest is None and not node.keys() & _COMBINERS:
            rest = node.get("unevaluatedProperties")
        if keywords(node.get("propertyNames", True)).keys() - {"type", "title", "description"}:
            checks["propertyNames"] = names = self._rewrite(node["propertyNames"], "open", field, level)
            if not out.keys() & {"properties", "patternProperties"} and rest is not False:
                value = True if rest is None else self._reference(rest, mode, f"{field}.*")
                if keys := self._keys(node["propertyNames"], names, value):
                    out |= keys
                    rest = False
        if rest is not None:
            out["additionalProperties"] = self._rewrite(rest, mode, f"{field}.*", level)
        # llguidance counts properties only where none is optional.
        countable = "patternProperties" not in out and out.get("properties", {}).keys() <= set(out.get("required", []))
        for name in node.keys() & {"minProperties", "maxProperties"}:
            (out if countable else checks)[name] = node[name]

    def _keys(self, names: Any, rewritten: Schema, value: Any) -> Schema:
        """`propertyNames` in keywords that llguidance knows."""
        if (listed := self._values(names)) is not None:
            return {"properties": {name: value for name in listed if isinstance(name, str)}}
        pattern = rewritten.get("pattern")
        if not pattern and rewritten.get("format") in patterns.KEY_FORMATS:
            pattern = f"^(?:{patterns.KEY_FORMATS[rewritten['format']]})$"
        if not pattern and rewritten.keys() & {"minLength", "maxLength"}:
            pattern = f"^.{{{rewritten.get('minLength', 0)},{rewritten.get('maxLength', '')}}}$"
            patterns.check_size(pattern)
        return {"patternProperties": {pattern: value}} if pattern else {}


def _share_an_object(parts: list[Schema]) -> bool:
    """Whether two parts describe the inside of one property. Closing each alone would then forbid the other's keys."""
    nested = {"properties", "items", *_COMBINERS}
    listed = (each for part in parts for each in part.get("properties", {}).items())
    counts = Counter(name for name, schema in listed if isinstance(schema, dict) and schema.keys() & nested)
    return any(count > 1 for count in counts.values())


def _close(out: Schema, parts: list[Schema]) -> None:
    if not any(part.get("properties") or part.get("patternProperties") for part in parts):
        return
    if not any(part.keys() & {"type", "enum", "const"} for part in parts):
        out["type"] = "object"
    if "additionalProperties" in out or any(map(allows_more, parts)):
        return
    for part in parts:
        for name in (*part.get("properties", ()), *part.get("required", ())):
            out.setdefault("properties", {}).setdefault(name, True)
        for pattern in part.get("patternProperties", ()):
            out.setdefault("patternProperties", {}).setdefault(pattern, True)
    out["additionalProperties"] = False


def _numbers(node: Schema, out: Schema, checks: Schema) -> None:
    for inclusive, exclusive, outward in (("minimum", "exclusiveMinimum", -1), ("maximum", "exclusiveMaximum", 1)):
        bounds = {name: node[name] for name in (inclusive, exclusive) if type(node.get(name)) in (int, float)}
        if node.get(exclusive) is True and bounds:  # As draft 4 writes it.
            bounds = {exclusive: bounds[inclusive]}
        for name, bound in bounds.items():
            if bound * outward > LARGEST_BOUND and node.get("type") in ("integer", ["integer", "null"]):
                out[name] = LARGEST_BOUND * outward
            elif bound and not SMALLEST_BOUND <= abs(bound) <= LARGEST_BOUND:
                checks[name] = bound
                if abs(bound) < 1 and bound * outward < 0:
                    out[exclusive] = 0
            else:
                out[name] = bound


def _strings(node: Schema, out: Schema, checks: Schema) -> None:
    name, pattern = node.get("format", node.get("contentEncoding")), node.get("pattern")
    wanted = []
    if pattern is not None:
        patterns.check_size(pattern)
        wanted = patterns.without_look_around(pattern)
        if wanted != [pattern]:
            checks["pattern"] = pattern
    # zod says `time` of times without a zone too, so there a whole pattern outranks the format.
    spelt_out = wanted == [pattern] and wanted[0].startswith("^") and wanted[0].endswith("$")
    if name in patterns.BUILT_IN_FORMATS and not (spelt_out and name in ("time", "date-time")):
        out["format"] = name
    if name == "uri" and node.get("maxLength") == patterns.HTTP_URL_LENGTH:
        name = "http-url"
    if isinstance(name, str) and name in patterns.FORMATS and not spelt_out:
        wanted.append(f"^(?:{patterns.FORMATS[name]})$")
    if wanted:
        out["pattern"] = wanted[0]
    if wanted[1:]:
        out["allOf"] = [*out.get("allOf", []), *({"pattern": other} for other in wanted[1:])]
