"""The prompt that Reame writes for a record in lines. With no examples, it is all that teaches a small model."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from reame.jobs.spec import plain_text
from reame.schema.field import Field
from reame.text.template import Message

TASK = "Fill in the fields from the text, one a line. Leave a field empty if the text does not give it."
CUE = "Next text."
LONG_TEXT = 400  # Characters. By its end a small model has lost the fields, so they are listed again.

# Another job, worked through. Made-up examples of the user's own fields taught the model to copy them, or to leave
# every field empty.
_LESSON_FIELDS = {
    "product": "What was bought",
    "colour": "Its colour",
    "price": "What it cost",
    "shop": "The shop's name",
    "buyer": "Who bought it",
    "paid by": "How it was paid (cash, card)",
}
_LESSONS = {
    "I picked up a desk lamp at Norrow Goods yesterday": ("desk lamp", "", "", "Norrow Goods", "", ""),
    "my sister wants the green one, and will use her Visa": ("", "green", "", "", "my sister", "card"),
    "get me something for 40 euros": ("", "", "40 euros", "", "", ""),
    "At Pell Market, Dana handed over 12 dollars in coins for a red kettle.": (
        *("kettle", "red", "12 dollars", "Pell Market", "Dana", "cash"),
    ),
}

# Taught by the job above, a model answers a question with the question's own words.
_QUESTION_FIELDS = {"answer": "The answer to the question"}
_MILL = (
    "The mill at Averlock was built in 1794 by the Quennell brothers. It ground barley until a flood broke its wheel."
)
_FERRY = "Orsk Sound has eleven ferries. Most crossings are short, but fog can delay them, so crews carry hand bells."
_QUESTIONS = (
    (_MILL, "Who built the mill at Averlock?", "the Quennell brothers"),
    (_FERRY, "How many ferries does Orsk Sound have?", "eleven"),
    (_FERRY, "What does a ticket cost?", ""),
    (_MILL, "Why did the mill stop grinding barley?", "a flood broke its wheel"),
    (_FERRY, "What do the ferries' crews take with them?", "hand bells"),
)

LESSONS_TEXT = "\n".join([*_LESSONS, *(answer for _, _, answer in _QUESTIONS)])


def in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else json.dumps(value)


def key_of(name: str) -> str:
    """A field's name as the model sees it. An underscore would cost a token of its own in every row."""
    return re.sub(r"(?<=[^\W_])_(?=[^\W\d_])", " ", name)


def lines_of(cells: Mapping[str, str]) -> str:
    return "\n".join(f"{key_of(name)}: {cell}".rstrip() for name, cell in cells.items())


def listing(fields: Sequence[Field], describes: bool) -> str:
    return _listing({field.name: _meaning(field) if describes else "" for field in fields})


def with_examples(
    instructions: str | None, fields: str, examples: Sequence[tuple[str, str]], text: str
) -> list[Message]:
    """`fields` is their listing, and each example is a text with its lines."""
    turns = [turn for each, lines in examples for turn in (_question(each), _answer(lines))]
    return [{"role": "system", "content": _joined(instructions, TASK, fields)}, *turns, _question(text)]


def with_lessons(instructions: str | None, fields: str, text: str) -> list[Message]:
    """A short line begins the model's own turn, which spares each row the tokens that end one turn and open another."""
    in_own_turn = len(text) <= LONG_TEXT and len(text.strip().splitlines()) == 1

    def exchange(lead: str | None, each: str, lines: str) -> list[Message]:
        if in_own_turn:
            return [{"role": "user", "content": lead or CUE}, _answer(f"{_question(each)['content']}\n{lines}")]
        return [_question(each, lead), _answer(lines)] if lines else [_question(each, lead)]

    turns: list[Message] = []
    for lesson, cells in _LESSONS.items():
        lines = lines_of(dict(zip(_LESSON_FIELDS, cells, strict=True)))
        turns += exchange(None if turns else _listing(_LESSON_FIELDS), lesson, lines)
    turns += exchange(_joined(instructions, fields), text, "")
    if len(text) > LONG_TEXT:
        turns[-1]["content"] = _joined(turns[-1]["content"], fields)
    return [{"role": "system", "content": TASK}, *turns]


def with_questions(instructions: str | None, fields: str, text: str) -> list[Message]:
    """The chat for one field and a text that ends with a question. Its worked examples are questions too."""
    turns: list[Message] = []
    for lesson, question, answer in _QUESTIONS:
        lead = None if turns else _listing(_QUESTION_FIELDS)
        turns += [_question(f"{lesson}\n\nQuestion: {question}", lead), _answer(lines_of({"answer": answer}))]
    return [{"role": "system", "content": TASK}, *turns, _question(text, _joined(instructions, fields))]


def _meaning(field: Field) -> str:
    choices = ", ".join(map(in_words, field.choices))
    hint = {"choice": f"({choices})", "texts": "(a list, parted by |)", "date": "(a date)", "number": "(a number)"}
    return plain_text(f"{field.description} {hint.get(field.kind, '')}")


def _listing(meanings: Mapping[str, str]) -> str:
    lines = (f"- {key_of(name)}: {meaning}".removesuffix(": ") for name, meaning in meanings.items())
    return "\n".join(["Fields:", *lines])


def _joined(*paragraphs: str | None) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _question(text: str, lead: str | None = None) -> Message:
    return {"role": "user", "content": _joined(lead, f"Text: {text.strip()}")}


def _answer(lines: str) -> Message:
    return {"role": "assistant", "content": lines}
