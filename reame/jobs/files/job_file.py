"""Read a job file: a spec's options as YAML."""

import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from reame.errors import InvalidRequest
from reame.jobs.files.whole_files import checked_size, read_text, too_deep
from reame.jobs.parsing import KEYS, spec_of, unknown_key
from reame.jobs.spec import TYPES

VERSION = "1"
_NULLS = ("", "~", "null", "Null", "NULL")
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_MOST_VALUES = 1_000_000  # Aliases could otherwise make a small file into any number of them.


def read_job_file(path: Path) -> dict[str, Any]:
    """Read a job file's options, for `load_spec`. Paths in the file are relative to it."""
    try:
        root = yaml.compose(read_text(path), yaml.BaseLoader)
        if not isinstance(root, yaml.MappingNode):
            raise InvalidRequest(f"{path} should hold a job's keys, such as `labels:` or `schema:`.")
        values: dict[str, Any] = {}
        for name, node in root.value:
            where = f"{path}, line {name.start_mark.line + 1}"
            if str(name.value) in values:
                raise InvalidRequest(f"{where}: {name.value!r} is set twice.")
            values[str(name.value)] = _option(str(name.value), node, path.parent, where)
    except RecursionError as error:
        raise too_deep(path) from error
    except yaml.YAMLError as error:
        hint = "Indent with spaces and not tabs, and put quotes around a text that has a colon or a brace."
        raise InvalidRequest(
            f"{path} is not valid YAML: {error}\n{hint}".replace('in "<unicode string>", ', "")
        ) from error
    if (version := values.pop("version", VERSION)) != VERSION:
        raise InvalidRequest(f"{path} has version {version}, and this release reads version {VERSION}.")
    return values


def _option(key: str, node: yaml.Node, folder: Path, where: str) -> Any:
    if key not in (*KEYS, "version"):
        raise InvalidRequest(f"{where}: {unknown_key(key)}")
    # Elsewhere a scalar stays text until its key gives it a type, so that `no` and `007` can be labels.
    value = _Values(typed=key in ("schema", "examples")).of(node, key)
    if value is None or key == "version":
        return value

    def path(name: str) -> Path:
        return folder / os.path.expanduser(name)  # noqa: PTH111 - Path's raises on an unknown ~name

    if key == "examples":
        listed = [value] if isinstance(value, str) else value
        return [path(each) if isinstance(each, str) else each for each in listed] if isinstance(listed, list) else value
    if key in ("schema", "docs", "labels") and isinstance(value, str):
        is_list = key == "labels" and ("," in value or not Path(value).suffix) and not os.path.isfile(path(value))  # noqa: PTH113
        return value if is_list else path(value)
    if key == "schema" and isinstance(value, dict):
        checked_size(value, where)
    if TYPES.get(key) is bool and isinstance(value, str):
        value = {"yes": "true", "on": "true", "no": "false", "off": "false"}.get(value.lower(), value.lower())
    try:
        spec_of({key: value}, strict=False)
    except InvalidRequest as error:
        raise InvalidRequest(f"{where}: {error}") from error
    return value


class _Values:
    def __init__(self, typed: bool) -> None:
        """If `typed`, bare numbers and booleans mean what they do in JSON."""
        self._typed = typed
        self._left = _MOST_VALUES

    def of(self, node: yaml.Node, key: str) -> Any:
        self._left -= 1
        if self._left < 0:
            raise yaml.YAMLError("its aliases make it too large")
        if isinstance(node, yaml.MappingNode):
            return {str(name.value): self.of(value, str(name.value)) for name, value in node.value}
        if isinstance(node, yaml.SequenceNode):
            items = [self.of(item, key) for item in node.value]
            return ["null" if item is None else item for item in items] if key == "type" else items
        if getattr(node, "style", None):
            return node.value
        if node.value in _NULLS:
            return None
        return json.loads(node.value) if self._typed and _JSON_SCALAR.fullmatch(node.value) else node.value
