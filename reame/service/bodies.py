"""Request bodies as OpenAI defines them, with our additions and limits. Unknown fields are ignored."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from reame.errors import InvalidRequest
from reame.schema.cell_text import from_json

MAX_BODY_BYTES = 4 << 20
MAX_MESSAGES = 4096
MAX_N = 128
MAX_SEQUENCES = 1024  # Prompts times n.
MAX_TOOLS = 128
MAX_STOPS, MAX_STOP_LENGTH = 64, 1024
MAX_SALT_LENGTH = 1024
ATTACHMENTS = "reame_attachments"  # The server adds this field to a chat. Some clients send `attachments` of their own.
MAX_DEPTH = 200  # Of the whole body, which templates and schemas walk by recursion.

Choices = Annotated[int, Meta(ge=1, le=MAX_N)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
Share = Annotated[float, Meta(ge=0, le=1)]
Repeat = Annotated[float, Meta(ge=0.01, le=100)]
Alternatives = Annotated[int, Meta(ge=0, le=20)]
Stop = Annotated[str, Meta(max_length=MAX_STOP_LENGTH)]

# Features of OpenAI's API or of other local servers that we lack, and the values that ask for nothing.
UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("audio", "web_search_options"), ()),
    **dict.fromkeys(("functions", "function_call", "suffix", "grammar", "json_schema", "lora"), ("", [], "none")),
    **dict.fromkeys(("guided_grammar", "structured_outputs"), ()),
    **dict.fromkeys(("use_beam_search", "mirostat", "dry_multiplier", "xtc_probability", "dynatemp_range"), (0,)),
    **dict.fromkeys(("prompt_logprobs", "stop_token_ids"), ([],)),
    "typical_p": (1,),
    "modalities": (["text"],),
}


class Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None


class FunctionCall(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class ToolCall(Struct):
    function: FunctionCall
    id: str | None = None


class Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    prefix: bool | None = None  # DeepSeek's and Mistral's way to ask that it be continued.


Messages = Annotated[list[Message], Meta(max_length=MAX_MESSAGES)]


class Function(Struct):
    name: Annotated[str, Meta(min_length=1, max_length=256)]
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(Struct):
    function: Function
    type: Literal["function"] = "function"


class AllowedTools(Struct):
    tools: Annotated[list[Tool], Meta(max_length=MAX_TOOLS)]
    mode: Literal["auto", "required"] = "auto"


class ToolChoice(Struct):
    type: Literal["function", "allowed_tools"] = "function"
    function: Function | None = None
    allowed_tools: AllowedTools | None = None


class JsonSchema(Struct):
    schema: dict[str, Any]
    description: str | None = None


class ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None
    schema: dict[str, Any] | None = None  # Where llama-server's clients put it.


class Prediction(Struct):
    content: str | list[Part]


class ReadFile(Struct):
    name: str
    text: str
    omissions: list[str]  # A sentence for each part that could not be read.


class Attachments(Struct):
    """The files in a chat, once they have been read into its messages."""

    unanswered: list[ReadFile] = []  # Those that the user has sent since the last answer.
    notes: list[str] = []  # On the omissions of all of them.


class StreamOptions(Struct):
    include_usage: bool | None = None


class Generation(Struct, kw_only=True):
    """What chats and completions have in common."""

    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None  # Unset, it is 1; for labels, 0.
    top_k: Annotated[int, Meta(ge=-1)] = 0
    top_p: Share = 1.0
    min_p: Share = 0.0
    repeat_penalty: Repeat | None = None
    repetition_penalty: Repeat = 1.0
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    logit_bias: dict[int, Annotated[float, Meta(ge=-100, le=100)]] = {}
    seed: int | None = None
    max_completion_tokens: Annotated[int, Meta(ge=1)] | None = None
    min_tokens: Annotated[int, Meta(ge=0)] = 0
    ignore_eos: bool = False
    n: Choices = 1
    best_of: Choices = 1
    vote_on: str | None = None
    min_consensus: Annotated[int, Meta(ge=0)] = 0
    stop: Stop | Annotated[list[Stop], Meta(max_length=MAX_STOPS)] = []
    stream: bool = False
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    guided_json: dict[str, Any] | str | None = None
    guided_regex: str | None = None
    guided_choice: Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(min_length=1)] | None = None
    prediction: Prediction | None = None
    cache_prompt: bool = True
    cache_salt: Annotated[str, Meta(max_length=MAX_SALT_LENGTH)] = ""
    session_id: str | None = None


class Chat(Generation, kw_only=True):
    messages: Annotated[Messages, Meta(min_length=1)]
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    logprobs: bool = False
    top_logprobs: Alternatives = 0
    tools: Annotated[list[Tool], Meta(max_length=MAX_TOOLS)] = []
    tool_choice: Literal["auto", "none", "required"] | ToolChoice = "auto"
    parallel_tool_calls: bool = True
    chat_template_kwargs: dict[str, Any] = {}
    reasoning_effort: str | None = None
    thinking_token_budget: Annotated[int, Meta(ge=0)] | None = None
    continue_final_message: bool | None = None
    add_generation_prompt: bool | None = None
    labels: list[str] | dict[str, str] | None = None
    multi: bool = False
    shortcut: float | None = None
    confidence: bool = False
    quote: list[str] = []
    attachments: Attachments = field(default_factory=Attachments, name=ATTACHMENTS)
    others: dict[str, Any] = {}  # The request's remaining fields, such as `model`, which only a job may read.


class Completion(Generation, kw_only=True):
    prompt: str | list[Any]
    max_tokens: Annotated[int, Meta(ge=0)] | None = 16
    logprobs: Alternatives | None = None
    echo: bool = False
    model: Any = None  # Read only to refuse a job's name.


class Warm(Chat, kw_only=True):
    """A chat body serves as it is, since its tools and schema are part of its prompt."""

    messages: Messages = []
    prompt: str | list[int] | None = None


class Tokenize(Struct):
    prompt: str | None = None
    content: str | None = None  # llama-server's name for it.
    messages: Messages = []
    add_special_tokens: bool = True


class Detokenize(Struct):
    tokens: list[int]


class NewSession(Struct):
    messages: Messages = []


T = TypeVar("T", bound=Struct)


def decode(body: bytes) -> Any:
    try:
        return from_json(body)
    except ValueError as error:
        raise InvalidRequest(f"The body is not valid JSON: {error}") from error


def depth(value: Any) -> int:
    level, found = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
        found += 1
    return found


def given_fields(body: Any) -> dict[str, Any]:
    """The body's fields without the null ones, since a null means the same as a missing field."""
    if not isinstance(body, dict):
        raise InvalidRequest("The body must be a JSON object.")
    if depth(body) > MAX_DEPTH:
        raise InvalidRequest(f"The body's JSON has more than {MAX_DEPTH} brackets, one inside another.")
    return {name: value for name, value in body.items() if value is not None}


def parse(body: Any, kind: type[T]) -> T:
    fields = given_fields(body)
    for name in fields.keys() & UNSUPPORTED.keys():
        if fields[name] not in UNSUPPORTED[name]:
            raise InvalidRequest(f"Reame does not support `{name}`.", name, "unsupported_parameter")
    # llama-server's clients write -1 for no limit.
    fields |= {name: None for name in ("max_tokens", "max_completion_tokens") if fields.get(name) == -1}
    if issubclass(kind, Chat):
        fields["others"] = {name: value for name, value in fields.items() if name not in kind.__struct_encode_fields__}
    parsed = convert(fields, kind)
    if isinstance(parsed, Chat | Tokenize | NewSession):
        for index, message in enumerate(fields.get("messages", [])):
            _check_content(message, f"messages[{index}]")
    return parsed


def _check_content(message: Any, param: str) -> None:
    """Unknown fields are ignored, so a misspelt `content` would pass for an empty message."""
    if isinstance(message, dict) and message.get("content") is None:
        says_null = "content" in message and message["role"] in ("assistant", "tool")
        if not (says_null or any(map(message.get, ("tool_calls", "reasoning_content", "refusal")))):
            others = ", ".join(name[:40] for name in [*message][:10])
            raise InvalidRequest(f"{param} has no `content`. Its fields are: {others}.", f"{param}.content")


def convert(value: Any, kind: type[T], within: str = "") -> T:
    """`within` is the value's place in the body."""
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at ")
        param = (within + where.rpartition("`$")[2].rstrip("`")).removeprefix(".") or None
        raise InvalidRequest(f"{param}: {problem}." if param else f"{problem}.", param) from error
