"""A record's schema with only some of its fields."""

import json
from collections.abc import Collection
from typing import Any

from reame.schema.json_schema import JsonSchema, target_of
from reame.schema.quoted import sharing_no_fields

Path = tuple[str, ...]


def with_only(schema: JsonSchema, paths: Collection[Path]) -> JsonSchema:
    """The schema with just the fields at these paths, and the objects that hold them."""
    root = sharing_no_fields(schema)

    def pruned(part: Any, wanted: Collection[Path], seen: tuple[int, ...]) -> Any:
        if () in wanted or not isinstance(part, dict) or id(part) in seen:
            return part
        new, seen = dict(part), (*seen, id(part))
        if (target := target_of(part, root)) is not part:
            del new["$ref"]
            return new | pruned(target, wanted, seen)
        if isinstance(part.get("anyOf"), list):
            new["anyOf"] = [pruned(each, wanted, seen) for each in part["anyOf"]]
        if isinstance(part.get("properties"), dict):
            below = {name: [path[1:] for path in wanted if path[0] == name] for name in part["properties"]}
            new["properties"] = {name: pruned(part["properties"][name], own, ()) for name, own in below.items() if own}
            if isinstance(part.get("required"), list):
                new["required"] = [name for name in part["required"] if name in new["properties"]]
        return new

    return _without_unused_definitions(pruned(root, paths, ()))


def _without_unused_definitions(schema: JsonSchema) -> JsonSchema:
    """The model may be shown the schema, and should not see what is no longer asked."""
    body = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
    return schema if '"$ref"' in json.dumps(body) else body
