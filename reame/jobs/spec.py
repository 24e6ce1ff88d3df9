"""What a job asks of every row. Flags, job files, HTTP fields, Python arguments and the journal all come from here."""

import re
from typing import Annotated, Any, Literal, NamedTuple, get_type_hints

from msgspec import Meta, Struct, structs

from reame.errors import OptionError
from reame.schema.quoted import with_nulls
from reame.schema.validate import Schema

Kind = Literal["text", "labels", "records"]
Positive = Annotated[int, Meta(ge=1)]

LABEL = "label"  # The name of a label job's one field.
MOST_NEAREST = 64


class Example(NamedTuple):
    text: str  # With the prompt's wording around it.
    answer: Any  # A label, a list of labels, or a record.
    source: str  # Where a message should say that it came from, such as "examples.csv, line 4".
    file_digest: str = ""  # Of the bytes of the document that the text was read from, if any.


class Option(NamedTuple):
    help: str = ""  # Without it there is no flag.
    metavar: str | None = None
    group: str = "the job"
    kinds: tuple[Kind, ...] = ("text", "labels", "records")
    flag: str = ""  # Where the command line spells it otherwise.
    in_chat: bool = False  # It is a field of the chat request that each row becomes.
    names_file: bool = False  # It is about a file of this machine's, so no request may give it.


def _sampling(help: str = "", metavar: str | None = None, flag: str = "") -> Option:
    return Option(help, metavar, "the answer", flag=flag, in_chat=True)


def _of_labels(help: str, metavar: str | None = None) -> Option:
    return Option(help, metavar, "labels", ("labels",))


def _of_records(help: str, metavar: str | None = None) -> Option:
    return Option(help, metavar, "records", ("records",))


def _of_examples(help: str, metavar: str | None = None, names_file: bool = False) -> Option:
    return Option(help, metavar, "examples", ("labels", "records"), names_file=names_file)


class JobSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`checks.checked` says which options go together."""

    prompt: Annotated[str | None, Option("what to ask of each row; {column} stands for its cell", "TEXT")] = None
    instructions: Annotated[str | None, Option("the system prompt", "TEXT", flag="system")] = None
    docs: Annotated[str | None, Option("answer from this folder's documents", "FOLDER", names_file=True)] = None
    follow_links: Annotated[bool, Option("in a folder, follow links that lead out of it", names_file=True)] = False
    passages: Annotated[Positive | None, Option("read only the K passages most likely to hold each answer", "K")] = None

    # Each with its description, or "". The default is those of the examples.
    labels: Annotated[dict[str, str], _of_labels("answer with one of these; a file has one a line", "A,B,C|FILE")] = {}
    multi: Annotated[bool, _of_labels("answer with any set of the labels")] = False
    shortcut: Annotated[
        float | None,
        _of_labels("let a classifier take the rows where it agrees with the model on this share, such as 0.95", "P"),
    ] = None

    schema: Annotated[dict[str, Any] | None, _of_records("a JSON Schema that the answer must follow", "FILE")] = None
    confidence: Annotated[bool, Option("give each field's confidence", None, "records", ("labels", "records"))] = False
    quote: Annotated[tuple[str, ...], _of_records("take these fields' values from the text", "FIELDS")] = ()
    split: Annotated[bool, _of_records("read all of a text that is longer than the context, in parts")] = False
    sources: Annotated[bool, _of_records("give each value's place in the text")] = False
    locale: Annotated[str | None, _of_records("how the texts write dates and numbers, such as de_DE", "NAME")] = None
    nearest: Annotated[
        Annotated[int, Meta(ge=0, le=MOST_NEAREST)], _of_records("show the model the K most similar examples", "K")
    ] = 0

    examples: Annotated[
        tuple[Example, ...], _of_examples("a table of texts with their labels or fields; may be repeated", "FILE")
    ] = ()
    label_column: Annotated[str | None, _of_examples("their column of answers (default: label)", "NAME", True)] = None
    examples_encoding: Annotated[str | None, _of_examples("default: as --encoding", "ENCODING", True)] = None
    answer_with: Annotated[
        Literal["model", "names", "reader", "classifier", "extractor"] | None,
        Option("default: whichever suits the job, or tests better"),
    ] = None

    max_tokens: Annotated[Positive | None, _sampling("the longest answer (default: all that fits)", "N")] = None
    temperature: Annotated[float | None, _sampling("temperature (default: 0, and 0.7 in a chat)", "T", "temp")] = None
    seed: Annotated[int | None, _sampling("makes sampling repeatable", "SEED")] = None
    best_of: Annotated[Positive | None, _sampling("let N candidates vote on the answer", "N")] = None
    vote_on: Annotated[str | None, _sampling("vote on one field of a JSON answer", "FIELD")] = None
    min_consensus: Annotated[Positive | None, _sampling()] = None
    # The flag and the key `reasoning` set these two.
    reasoning_effort: Annotated[str | None, _sampling()] = None
    thinking_token_budget: Annotated[int | None, _sampling()] = None
    cache_prompt: Annotated[bool, _sampling()] = True
    cache_salt: Annotated[str | None, _sampling()] = None

    # Not options: a front sets them.
    takes_blanks: bool = False  # A blank text is answered, and not refused.
    date_order: str | None = None  # "dmy" or "mdy", as the examples or a table's rows have shown.

    @property
    def kind(self) -> Kind:
        if self.schema is not None:
            return "records"
        return "labels" if self.labels or self.examples else "text"

    @property
    def given(self) -> list[str]:
        """The options that differ from their defaults."""
        return [key for key in OPTIONS if getattr(self, key) != getattr(_DEFAULTS, key)]

    @property
    def system_messages(self) -> list[dict[str, Any]]:
        return [{"role": "system", "content": self.instructions}] if self.instructions else []

    def chat_fields(self) -> dict[str, Any]:
        """What each row's chat request has, beside its messages."""
        fields = {"temperature": 0} | {key: getattr(self, key) for key in self.given if OPTIONS[key].in_chat}
        return fields if self.schema is None else fields | {"response_format": response_format(self.schema)}

    def but(self, **changes: Any) -> "JobSpec":
        return structs.replace(self, **changes)

    def with_examples(self, newer: tuple[Example, ...]) -> "JobSpec":
        """A newer example takes the place of an older one of the same text."""
        latest = {plain_text(example.text): example for example in newer}
        return self.but(
            examples=(*(old for old in self.examples if plain_text(old.text) not in latest), *latest.values())
        )


_DEFAULTS = JobSpec()
_HINTS = get_type_hints(JobSpec, include_extras=True)
OPTIONS: dict[str, Option] = {
    key: hint.__metadata__[-1] for key, hint in _HINTS.items() if hasattr(hint, "__metadata__")
}
TYPES = get_type_hints(JobSpec)
# The options that a chat request has fields for, besides its sampling.
REQUEST_OPTIONS = ("labels", "multi", "shortcut", "quote", "confidence")
# The other name of each option that has two.
ALIASES = {option.flag: key for key, option in OPTIONS.items() if option.flag}

REASONING: dict[str, tuple[str, int | None]] = {
    "off": ("none", None),
    "none": ("none", None),
    "on": ("medium", 2048),
    "low": ("low", 512),
    "medium": ("medium", 2048),
    "high": ("high", 8192),
}


def reasoning(level: str) -> tuple[str, int | None]:
    """The effort, and the most tokens that the thought may take."""
    if level.isdecimal():
        return ("medium", int(level)) if int(level) else REASONING["off"]
    if level not in REASONING:
        raise OptionError(f"{level!r} is neither a number of tokens nor one of {', '.join(REASONING)}", "reasoning")
    return REASONING[level]


def schema_of(spec: JobSpec) -> Schema:
    """What the job's answers may hold. A label is one field of choices, and free text is one field of text."""
    if spec.schema is not None:
        return Schema(with_nulls(spec.schema, spec.quote))
    if spec.kind == "text":
        return Schema({"type": "string"})
    label = {"enum": list(spec.labels)}
    return Schema({"type": "array", "items": label, "uniqueItems": True} if spec.multi else label, LABEL)


def plain_text(text: str) -> str:
    """Texts that differ in spacing alone are the same text."""
    return " ".join(text.split())


def response_format(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"schema": schema}}


def flag_of(key: str) -> str:
    return "--" + (OPTIONS[key].flag or key).replace("_", "-")


def with_flags(message: str | Exception) -> str:
    """A note or an error as the command line words it."""
    if not isinstance(message, str | OptionError):
        return str(message)
    return re.sub(r"`(\w+)`", lambda found: flag_of(found[1]) if found[1] in OPTIONS else found[0], str(message))
