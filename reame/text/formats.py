"""How each model family marks its reasoning and its tool calls. A chat template's text tells which family it is."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from reame.text import calls


@dataclass(frozen=True)
class ReasoningFormat:
    name: str
    open: str
    close: str
    sign: str = ""  # What its templates hold, if not the closing marker.
    answer_open: str = ""  # What stands before the answer.


@dataclass(frozen=True)
class ToolFormat:
    """Under a grammar a call is `open`, `head`, the arguments as JSON, `tail` and `close`."""

    name: str
    sign: str  # A pattern that its templates match.
    open: str
    close: str
    read: Callable[[str, calls.Tools], calls.Read] = field(repr=False)
    writes_json: bool  # A model that does not is left to its own form, unless it must call.
    head: str = '\n{"name": "NAME", "arguments": '
    tail: str = "}\n"
    separator: str | None = "\n"  # Between calls. None if a turn holds only one.
    write: Callable[[calls.Calls], str] | None = field(default=None, repr=False)  # What stands between the markers.


THINK = ReasoningFormat("think", "<think>", "</think>")
HARMONY = ReasoningFormat(
    "gpt-oss",
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant",
    sign="<|channel|>analysis<|message|>",
    answer_open="<|channel|>final<|message|>",
)
# The first that matches.
REASONING_FORMATS = (
    HARMONY,
    ReasoningFormat("gemma-4", "<|channel>thought", "<channel|>"),
    ReasoningFormat("mistral", "[THINK]", "[/THINK]"),
    ReasoningFormat("seed", "<seed:think>", "</seed:think>"),
    ReasoningFormat("minimax-m3", "<mm:think>", "</mm:think>"),
    ReasoningFormat("cohere", "<|START_THINKING|>", "<|END_THINKING|>"),
    THINK,
)

HERMES = ToolFormat(
    "hermes",
    r'\A(?!.*<tool_calls>).*<tool_call>.*\\?"arguments\\?":',
    "<tool_call>",
    "</tool_call>",
    calls.read_json,
    True,
)
HARMONY_CALLS = ToolFormat(
    "gpt-oss",
    r"<\|channel\|>commentary",
    "<|channel|>commentary to=functions.",
    "",
    calls.read_json,
    True,
    head="NAME <|constrain|>json<|message|>",
    tail="",
    separator=None,
)
# Its call has no marker: it is the whole answer.
LLAMA = ToolFormat(
    "llama-3",
    r'"name": function name, "parameters"',
    "",
    "",
    calls.read_json,
    True,
    head='{"name": "NAME", "parameters": ',
    tail="}",
    separator=None,
)
TOOL_FORMATS = (
    HARMONY_CALLS,
    LLAMA,
    ToolFormat("qwen-xml", "<tool_call>.*<function=", "<tool_call>", "</tool_call>", calls.read_xml, False),
    ToolFormat("seed", "<seed:tool_call>", "<seed:tool_call>", "</seed:tool_call>", calls.read_xml, False),
    ToolFormat("glm", "<tool_call>.*<arg_key>", "<tool_call>", "</tool_call>", calls.read_pairs, False),
    ToolFormat(
        "gemma-4", r"<\|tool_call>call:", "<|tool_call>", "<tool_call|>", calls.read_gemma, False, "call:NAME", "", ""
    ),
    ToolFormat(
        "lfm2",
        r"<\|tool_call_start\|>|<\|tool_list_start\|>|.List of tools: \[.",
        "<|tool_call_start|>",
        "<|tool_call_end|>",
        calls.read_python,
        False,
        write=calls.write_python,
    ),
    ToolFormat(
        "granite-3.3",
        r"respond only with <\|tool_call\|>",
        "<|tool_call|>",
        "",
        calls.read_json,
        False,
        head='[{"name": "NAME", "arguments": ',
        tail="}]",
        separator="",
        write=calls.write_json_list,
    ),
    # Mistral's older templates want an id in each call, and are taught.
    ToolFormat(
        "mistral", r"\A(?!.*\[CALL_ID\]).*\[ARGS\]", "[TOOL_CALLS]", "", calls.read_mistral, True, "NAME[ARGS]", "", ""
    ),
    HERMES,
)

# The spellings that may be tokens of their own.
MARKER = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{1,40}\]")
MARKERS = frozenset(
    MARKER.findall(
        " ".join(f"{form.open} {form.close} {form.answer_open}" for form in REASONING_FORMATS)
        + " ".join(f"{form.open} {form.close} {form.head}" for form in TOOL_FORMATS)
        + '<|"|>'
    )
)


def reasoning_format(template: str) -> ReasoningFormat | None:
    return next((form for form in REASONING_FORMATS if (form.sign or form.close) in template), None)


def tool_format(template: str) -> ToolFormat | None:
    return next((form for form in TOOL_FORMATS if re.search(form.sign, template, re.DOTALL)), None)
