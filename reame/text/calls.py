"""Read tool calls as each model family writes them.

A reader takes the text after the opening marker, and gives the calls there and how much text they took.
"""

import ast
import json
import re
from typing import Any

Tools = dict[str, dict[str, Any]]  # The parameters' schema, by function name.
Read = tuple[list[tuple[str, Any]], int]

_FUNCTION = re.compile(r"<function=([^>\n]+)>(.*?)</function>", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_PAIR = re.compile(r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)
_BARE_KEY = re.compile(r"([{,])\s*([^\s{}\[\],:][^{}\[\],:]*):")
_JSON_WORDS = {"True": "true", "False": "false", "None": "null"}
_decode = json.JSONDecoder().raw_decode


def read_json(body: str, tools: Tools) -> Read:
    """{"name": "f", "arguments": {…}}, or "parameters" as Llama has it."""
    call, end = _decode(body)
    return [(call["name"], call["arguments" if "arguments" in call else "parameters"])], end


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
    listed = ast.parse(body[:end], mode="eval").body
    calls: list[tuple[str, Any]] = []
    for call in listed.elts if isinstance(listed, ast.List) else [listed]:
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError("not a call by keywords")
        calls.append((ast.unparse(call.func), {keyword.arg: _literal(keyword.value) for keyword in call.keywords}))
    return calls, end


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
