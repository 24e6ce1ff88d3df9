"""Write the grammar of a whole answer: reasoning, then JSON, free text or tool calls."""

import json
from typing import Any

from reame.text.reply import THINK_CLOSE, THINK_OPEN, ReplyFormat
from reame.text.tools import CALL_CLOSE, CALL_OPEN
from reame.text.vocab import Vocab

# Fixed spacing lets the grammar force most of a record's punctuation, and rules out endless blanks.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_ANY_TEXT = r"/(?s:.*)/"


def answer_grammar(vocab: Vocab, form: ReplyFormat, schema: dict[str, Any] | None, must_call: bool) -> str:
    """Lark source for llguidance."""
    rules = {}

    def marker(text: str) -> str:
        return f"<[{vocab.controls[text].id}]>" if text in vocab.controls else json.dumps(text)

    def text_through(name: str, end: str) -> str:
        rules[name if end in vocab.controls else f"{name}[lazy]"] = f"{_ANY_TEXT} {marker(end)}"
        return name

    answers = []
    if schema is not None and not must_call:
        rules["record"] = _json(schema)
        answers.append("record")
    if form.tools:
        for index, (name, parameters) in enumerate(form.tools.items()):
            opening = f'\n{{"name": {json.dumps(name)}, "arguments": '
            rules[f"call_{index}"] = f'{json.dumps(opening)} arguments_{index} "}}\\n" {marker(CALL_CLOSE)}'
            rules[f"arguments_{index}"] = _json(_closed(parameters))
        rules["call"] = " | ".join(f"call_{index}" for index in range(len(form.tools)))
        calls = "call" if form.single_call else f'call ("\\n" {marker(CALL_OPEN)} call)*'
        if must_call or schema is not None:
            answers.append(f"{marker(CALL_OPEN)} {calls}")
        else:
            # Free text covers any reasoning too.
            return _lark(f"{_ANY_TEXT} | {text_through('preamble', CALL_OPEN)} {calls}", rules)

    start = f"({' | '.join(answers)})"
    if form.thinking != "never":
        thought = text_through("thought", THINK_CLOSE) + r" /\n{0,2}/"
        start = f"{thought} {start}" if form.thinking == "open" else f"({marker(THINK_OPEN)} {thought})? {start}"
    return _lark(start, rules)


def _closed(parameters: dict[str, Any]) -> dict[str, Any]:
    """A function takes the arguments that it names, unless its schema says otherwise."""
    described_elsewhere = parameters.keys() & {"$ref", "allOf", "anyOf", "oneOf"}
    return parameters if described_elsewhere else {"type": "object", "additionalProperties": False, **parameters}


def _json(schema: dict[str, Any]) -> str:
    # Ours replaces the schema's own x-guidance, which could make the compiler skip what it cannot enforce.
    return "%json " + json.dumps({**schema, "x-guidance": _LAYOUT})


def _lark(start: str, rules: dict[str, str]) -> str:
    return "\n".join(f"{name}: {body}" for name, body in {"start": start, **rules}.items())
