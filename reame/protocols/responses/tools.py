"""A request's tools as a chat's functions. A namespace is a group of them."""

from collections import Counter
from typing import Any

from msgspec import Struct

from reame.errors import InvalidRequest
from reame.service import bodies
from reame.service.events import Json


class Namespace(Struct):
    name: str
    tools: list[dict[str, Any]]
    description: str | None = None


class Toolbox:
    """The model sees a group's function by its own name, or as GROUP.NAME where another has that name too."""

    def __init__(self, tools: list[Json]) -> None:
        offered = [each for index, tool in enumerate(tools) for each in _functions_of(tool, f"tools[{index}]")]
        self._counts = Counter(function["name"] for _, function in offered)
        self._origins = {self.shown_name(group, each["name"]): (group, each["name"]) for group, each in offered}
        self.functions = [
            {"function": {**each, "name": self.shown_name(group, each["name"])}} for group, each in offered
        ]

    def shown_name(self, namespace: str | None, name: str) -> str:
        return f"{namespace}.{name}" if namespace and self._counts[name] > 1 else name

    def naming(self, shown_name: str) -> Json:
        """The fields that tell the client which of its functions is called."""
        namespace, name = self._origins.get(shown_name, (None, shown_name))
        return {"name": name, **({"namespace": namespace} if namespace else {})}

    def choice(self, choice: str | Json) -> str | Json:
        if isinstance(choice, str):
            return choice
        if choice.get("type") == "namespace":
            choice = {"type": "allowed_tools", "mode": "required", "tools": [choice]}
        if choice.get("type") != "allowed_tools":
            return self._chosen(choice)[0]
        if not isinstance(listed := choice.get("tools"), list):
            raise InvalidRequest("tool_choice of type allowed_tools needs a list of `tools`.", "tool_choice")
        allowed = [function for tool in listed for function in self._chosen(tool)]
        return {"type": "allowed_tools", "allowed_tools": {"mode": choice.get("mode", "auto"), "tools": allowed}}

    def _chosen(self, tool: Any) -> list[Json]:
        if isinstance(tool, dict) and tool.get("type") == "namespace":
            names = [shown for shown, (group, _) in self._origins.items() if group == tool.get("name")]
        else:
            names = [self.shown_name(_checked(tool, "tool_choice").get("namespace"), tool["name"])]
        return [{"function": {"name": name}} for name in names]


def _functions_of(tool: Json, param: str) -> list[tuple[str | None, Json]]:
    """A tool's functions, each with its namespace. A namespace's description is added to its functions'."""
    if tool.get("type") != "namespace":
        return [(None, _checked(tool, param))]
    group = bodies.convert(tool, Namespace, param)
    functions = [_checked(each, f"{param}.tools[{index}]") for index, each in enumerate(group.tools)]
    return [
        (group.name, {**each, "description": ": ".join(filter(None, [group.description, each.get("description")]))})
        for each in functions
    ]


def _checked(tool: Any, param: str) -> Json:
    if (kind := tool.get("type", "function") if isinstance(tool, dict) else None) != "function":
        message = f"Reame runs no tools of its own and calls only functions, so a tool of type {kind!r} cannot be used."
        raise InvalidRequest(message, param, "unsupported_tool")
    bodies.convert(tool, bodies.Function, param)
    return dict(tool)
