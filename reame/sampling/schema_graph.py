"""Read a JSON Schema as a client wrote it: its references, its depth, and the properties that an object lists."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

MAX_VISITS = 200_000
# Keywords whose schemas describe the same value as the schema that holds them.
_LISTS_IN_PLACE = ("allOf", "anyOf", "oneOf")
_ONE_IN_PLACE = ("then", "else")
_KINDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("properties", "patternProperties", "dependentSchemas", "dependentRequired", "dependencies"), dict),
    **dict.fromkeys((*_LISTS_IN_PLACE, "prefixItems", "required", "enum"), list),
    **dict.fromkeys(("$ref", "pattern", "format"), str),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), (int, float)),
    **{
        f"{end}{what}": (int, float) for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")
    },
    "type": (str, list),
}


def keywords(node: Any) -> Schema:
    """A schema's keywords, each of the right kind. A null counts as absent."""
    if isinstance(node, bool):
        return {}
    if not isinstance(node, dict):
        raise ValueError("a schema must be an object")
    given = {name: value for name, value in node.items() if value is not None or name == "const"}
    for name, value in given.items():
        wrong_items = name == "required" and isinstance(value, list) and not all(isinstance(v, str) for v in value)
        if wrong_items or not isinstance(value, _KINDS.get(name, object)):
            raise ValueError(f"`{name}` has a value of the wrong type")
    return given


def levels(node: Any) -> int:
    """How many objects and lists may lie one inside another, without following references."""
    if isinstance(node, list):
        return max(map(levels, node), default=0)
    if not isinstance(node, dict):
        return 0
    inside = [node[name] for name in ("items", "prefixItems", "additionalProperties") if name in node]
    beside = [node[name] for name in (*_LISTS_IN_PLACE, *_ONE_IN_PLACE) if name in node]
    for found, names in ((inside, ("properties", "patternProperties")), (beside, ("$defs", "definitions"))):
        found += [[*node[name].values()] for name in names if isinstance(node.get(name), dict)]
    return max(levels(beside), levels(inside) + bool(inside))


class SchemaGraph:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._visits = 0
        self._anchors: dict[str, Any] | None = None

    def target(self, reference: str) -> Any:
        """Only the schema itself is searched: nothing is ever fetched."""
        address, _, pointer = reference.partition("#")
        if pointer and not pointer.startswith("/"):
            address, pointer = f"#{pointer}", ""
        try:
            node = self._named()[address] if address else self._root
            for step in unquote(pointer).split("/")[1:]:
                node = node[int(step)] if isinstance(node, list) else node[step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, ValueError, TypeError):
            raise ValueError(f"the reference {reference[:200]!r} points to nothing in the schema") from None
        return node

    def _named(self) -> dict[str, Any]:
        if self._anchors is None:
            self._anchors, nodes = {}, [self._root]
            for node in nodes:
                if isinstance(node, dict):
                    for keyword, mark in (("$id", ""), ("$anchor", "#")):
                        if isinstance(node.get(keyword), str):
                            self._anchors[mark + node[keyword]] = node
                if isinstance(node, dict | list):
                    nodes += node.values() if isinstance(node, dict) else node
        return self._anchors

    def parts(self, node: Any) -> Iterator[Schema]:
        """The schema, and all others that describe the same value."""
        found, seen = [node], {id(node)}
        for each in found:
            part = keywords(each)
            self._visits += 1 + len(part.get("properties", ()))
            if self._visits > MAX_VISITS:
                raise ValueError("too many schemas are combined")
            yield part
            others = [self.target(part["$ref"])] if "$ref" in part else []
            others += [other for name in _LISTS_IN_PLACE for other in part.get(name, [])]
            others += [*(part[name] for name in _ONE_IN_PLACE if name in part), *dependent_schemas(part).values()]
            found += [other for other in others if id(other) not in seen]
            seen.update(map(id, others))


def dependent_schemas(node: Schema) -> Schema:
    """What each property's presence asks for, from the keywords of any draft."""
    needs = {**node.get("dependencies", {}), **node.get("dependentRequired", {}), **node.get("dependentSchemas", {})}
    return {name: {"required": need} if isinstance(need, list) else need for name, need in needs.items()}


def allows_more(part: Schema) -> bool:
    """Whether it speaks of properties besides those that it lists."""
    spoken_of = any(part.get(name, False) is not False for name in ("additionalProperties", "unevaluatedProperties"))
    return spoken_of or "propertyNames" in part or part.get("minProperties", 0) > len(part.get("properties", ()))
