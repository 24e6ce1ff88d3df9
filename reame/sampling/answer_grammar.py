"""Write the grammar of a whole answer: reasoning, then JSON, a pattern, free text or tool calls."""

import json
import re
from collections.abc import Sequence

from reame.sampling.schema_graph import Schema
from reame.text.formats import MARKER
from reame.text.reply import ReplyFormat
from reame.text.vocab import Vocab

# Fixed spacing lets the grammar force most of a record's punctuation, and rules out endless blanks.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_ANY_TEXT = r"/(?s:.*)/"
_OUTER_ANCHORS = re.compile(r"^\^|(?<!\\)\$$")
_PYTHON_TAG = "<|python_tag|>"  # Llama 3 may write it before a call.


def json_rule(schema: Schema) -> str:
    """For a schema that has been rewritten."""
    return "%json " + json.dumps({**schema, "x-guidance": _LAYOUT})


def regex_rule(pattern: str) -> str:
    from llguidance import regex_to_lark

    return f"/{regex_to_lark(_OUTER_ANCHORS.sub('', pattern), 'dw')}/"


def choice_rule(choices: Sequence[str]) -> str:
    return " | ".join(json.dumps(choice, ensure_ascii=False) for choice in dict.fromkeys(choices))


def answer_grammar(
    vocab: Vocab, form: ReplyFormat, answer: str | None, arguments: dict[str, str], must_call: bool
) -> str:
    """Lark source for llguidance. `answer` is the rule for the answer's text, and `arguments` each function's."""
    grammar = _Lark(vocab)
    reasoning, answers, from_thought = form.reasoning, [], []
    if answer is not None and not must_call:
        opening = reasoning.answer_open if form.thinking != "never" else ""
        answers.append(f"{grammar.literal(opening)} {grammar.rule('record', answer)}")
    if arguments:
        calls = _calls(grammar, form, arguments)
        if not form.calls.open:
            calls = f"<[{vocab.controls[_PYTHON_TAG].id}]>? {calls}" if _PYTHON_TAG in vocab.controls else calls
        elif form.thinking != "never" or not (must_call or answer):
            from_thought.append(f"{grammar.text_through('preamble', form.calls.open)} {calls}")
        if not (must_call or answer):
            # Free text covers any reasoning too.
            return grammar.source(" | ".join([_ANY_TEXT, *(from_thought or [calls])]))
        answers.append(f"{grammar.literal(form.calls.open)} {calls}")

    start = f"({' | '.join(answers)})"
    if form.thinking != "never":
        gap = "" if reasoning.answer_open else r"/\n{1,2}/?"
        closed = f"{grammar.text_through('thought', reasoning.close)} {gap} {start}"
        thought = f"({' | '.join([closed, *from_thought])})"
        start = thought if form.thinking == "open" else f"{grammar.literal(reasoning.open)} {thought} | {start}"
    return grammar.source(start)


def _calls(grammar: "_Lark", form: ReplyFormat, arguments: dict[str, str]) -> str:
    """What follows the first call's opening marker."""
    written, options = form.calls, []
    for index, (name, rule) in enumerate(arguments.items()):
        before, _, after = written.head.partition("NAME")
        spelt = json.dumps(name)[1:-1] if before.endswith('"') else name
        if written.open:
            head = f"{grammar.literal(before)} {json.dumps(spelt, ensure_ascii=False)} {grammar.literal(after)}"
        else:
            # With no marker, it is the function's name that ends the freedom of the text.
            head = grammar.rule(f"head_{index}", json.dumps(before + spelt + after), "[lazy]")
        options.append(f"{head} {grammar.rule(f'arguments_{index}', rule)}")
    grammar.rule("call", f"({' | '.join(options)}) {grammar.literal(written.tail + written.close)}")
    if form.single_call or written.separator is None:
        return "call"
    return f"call ({grammar.literal(written.separator + written.open)} call)*"


class _Lark:
    def __init__(self, vocab: Vocab) -> None:
        self._controls = vocab.controls
        self._rules: list[str] = []

    def rule(self, name: str, body: str, options: str = "") -> str:
        self._rules.append(f"{name}{options}: {body}")
        return name

    def _terms(self, text: str) -> list[str]:
        """Control tokens are matched by id, and all else as text."""
        terms, at = [], 0
        for found in MARKER.finditer(text):
            if found[0] in self._controls:
                terms += [json.dumps(text[at : found.start()]), f"<[{self._controls[found[0]].id}]>"]
                at = found.end()
        return [term for term in [*terms, json.dumps(text[at:])] if term != '""']

    def literal(self, text: str) -> str:
        return " ".join(self._terms(text))

    def text_through(self, name: str, end: str) -> str:
        first, *rest = self._terms(end)
        return " ".join([self.rule(name, f"{_ANY_TEXT} {first}", "" if first.startswith("<") else "[lazy]"), *rest])

    def source(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._rules])
