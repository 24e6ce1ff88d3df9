"""Read tool calls as each model family writes them.

A reader takes the text after the opening marker, and gives the calls there and how much text they took.
A writer is its reverse, for a family whose template leaves earlier calls out.
"""

import ast
import json
import re
from typing import Any

Tools = dict[str, dict[str, Any]]  # The parameters' schema, by function name.
Calls = list[tuple[str, Any]]  # Each one's name and arguments.
Read = tuple[Calls, int]

_FUNCTION = re.compile(r"<function=([^>\n]+)>(.*?)</function>", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_PAIR = re.compile(r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)
_BARE_KEY = re.compile(r"([{,])\s*([^\s{}\[\],:][^{}\[\],:]*):")
# A function or a parameter may have a name that Python forbids, such as get-time or from.
_STRING_OR_NAME = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?<![\w.-])([\w.-]+)(?=\s*[(=])""", re.DOTALL)
_JSON_WORDS = {"True": "true", "False": "false", "None": "null"}
_decode = json.JSONDecoder().raw_decode


def read_json(body: str, tools: Tools) -> Read:
    """{"name": "f", "arguments": {…}}, or "parameters" as Llama has it, or a list of these."""
    found, end = _decode(body)
    listed = found if isinstance(found, list) and found else [found]
    return [(call["name"], call["arguments" if "arguments" in call else "parameters"]) for call in listed], end


def write_json_list(calls: Calls) -> str:
    return json.dumps([{"name": name, "arguments": arguments} for name, arguments in calls], ensure_ascii=False)


def read_xml(body: str, tools: Tools) -> Read:
    """<function=f><parameter=key>value</parameter></function>"""
    if not (function := _FUNCTION.match(body)):
        raise ValueError("not a whole call")
    return [(function[1], _typed_all(_PARAMETER.findall(function[2]), tools[function[1]]))], function.end()


def read_pairs(body: str, tools: Tools) -> Read:
    """f<arg_key>key</arg_key><arg_value>value</arg_value>"""
    end = body.index("</tool_call>")
    name = body[:end].partition("<arg_key>")[0].strip()
    return [(name, _typed_all(_PAIR.findall(body[:end]), tools[name]))], end


def read_mistral(body: str, tools: Tools) -> Read:
    """f[ARGS]{…}"""
    name, marker, rest = body.partition("[ARGS]")
    arguments, end = _decode(rest)
    return [(name, arguments)], len(name + marker) + end


def read_gemma(body: str, tools: Tools) -> Read:
    """call:f{key:<|"|>text<|"|>,n:2}, or with the arguments as JSON."""
    start = body.index("{")
    try:
        arguments, end = _decode(body, start)
    except ValueError:
        end = body.index("<tool_call|>")
        pieces = body[start:end].split('<|"|>')
        pieces[1::2] = map(json.dumps, pieces[1::2])
        pieces[::2] = (_BARE_KEY.sub(r'\1"\2":', re.sub(r"(?<=[:,\[])None\b", "null", piece)) for piece in pieces[::2])
        arguments = json.loads("".join(pieces))
    return [(body[:start].removeprefix("call:"), arguments)], end


def read_python(body: str, tools: Tools) -> Read:
    """[f(key="text", n=2), g()]"""
    end = body.index("<|tool_call_end|>")
    listed = ast.parse(_STRING_OR_NAME.sub(_as_identifier, body[:end].rstrip()), mode="eval").body
    calls: Calls = []
    for call in listed.elts if isinstance(listed, ast.List) else [listed]:
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError("not a call by keywords")
        arguments = {_real_name(keyword.arg or ""): _literal(keyword.value) for keyword in call.keywords}
        calls.append((_real_name(ast.unparse(call.func)), arguments))
    return calls, end


def _as_identifier(found: re.Match[str]) -> str:
    return f"_{found[1].encode().hex()}" if found[1] else found[0]


def _real_name(identifier: str) -> str:
    return bytes.fromhex(identifier[1:]).decode()


def write_python(calls: Calls) -> str:
    def listed(arguments: dict[str, Any]) -> str:
        return ", ".join(f"{key}={_python(value)}" for key, value in arguments.items())

    return f"[{', '.join(f'{name}({listed(arguments)})' for name, arguments in calls)}]"


def _python(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return json.loads(re.sub(r"'([^'\"]*)'", r'"\1"', ast.unparse(node)))  # JSON's true, false or null.


def _typed_all(pairs: list[tuple[str, str]], parameters: dict[str, Any]) -> dict[str, Any]:
    properties = parameters.get("properties")
    schemas = properties if isinstance(properties, dict) else {}
    return {key: _typed(value, schemas.get(key)) for key, value in pairs}


def _typed(value: str, schema: Any) -> Any:
    """These forms write strings bare, so only the schema tells 007 the string from 7 the number."""
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    kinds = str([option.get("type") for option in options if isinstance(option, dict)])
    if "string" in kinds and not ("null" in kinds and value in ("null", "None")):
        return value
    try:
        return json.loads(_JSON_WORDS.get(value, value))
    except ValueError:
        return value
