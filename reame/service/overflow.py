"""Say what can be done about a prompt that does not fit."""

import json

from reame.config import Config
from reame.engine.runtime import Runtime
from reame.errors import ContextOverflow
from reame.service import bodies, structured


def advice(error: ContextOverflow, body: bodies.Generation, runtime: Runtime, config: Config) -> str:
    return " ".join([*_large_parts(error, body, runtime, config), _remedy(error, runtime.load().trained_context)])


def _large_parts(error: ContextOverflow, body: bodies.Generation, runtime: Runtime, config: Config) -> list[str]:
    """Name the schema or the tools, if they take a large part of the prompt."""
    if not isinstance(body, bodies.Chat):
        return []
    tokenize, notes = runtime.engine.vocab.tokenize, []
    large = min(error.tokens - error.limit + 1, error.limit // 4)
    schema = len(tokenize("".join(structured.schema_instructions(body)))) if config.model.schema_in_prompt else 0
    if schema >= large:
        notes.append(
            f"The schema takes {schema} tokens. With model.schema_in_prompt set to false it takes none, "
            "and still holds the answer."
        )
    if body.tools and body.tool_choice != "none":
        tools = len(tokenize(json.dumps(structured.tools_of(body), ensure_ascii=False)))
        if tools >= large:
            notes.append(f"The tools' parameters take {tools} tokens.")
    return notes


def _remedy(error: ContextOverflow, trained: int | None) -> str:
    if trained is None:
        return "Shorten the prompt or raise model.context_length."
    if error.tokens < trained:
        return f"Shorten the prompt, or raise model.context_length, up to the model's own {trained}."
    return (
        f"The model was trained on {trained} tokens, and no setting goes beyond that. "
        "Shorten or split the text, or use a model with a longer context."
    )
