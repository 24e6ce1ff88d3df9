"""What a job's answers depend on, as its journal keeps it: by the names that the user knows."""

from pathlib import Path
from typing import Any

import msgspec

from reame.batch.whole_files import read_text
from reame.cache import keys
from reame.config import Config
from reame.engine.runtime import cache_folder
from reame.jobs.spec import OPTIONS, JobSpec, flag_of, response_format

# They only say how a file is read, or where an answer is kept. What was read is a setting.
_NOT_SETTINGS = ("label_column", "examples_encoding", "cache_prompt", "cache_salt")
_REASONING = ("reasoning_effort", "thinking_token_budget")


def settings_of(spec: JobSpec, config: Config, model: Path) -> dict[str, Any]:
    """`spec` is as it was given, and not yet checked. A missing setting equals None, so options can be added."""
    template, is_labels = config.model.chat_template, spec.kind == "labels"
    embeds = spec.shortcut or spec.nearest or (spec.examples and (is_labels or spec.edition > 1))
    given = {flag_of(key): getattr(spec, key) for key in spec.given if key not in (*_NOT_SETTINGS, *_REASONING)}
    settings = dict.fromkeys(flag_of(key) for key, option in OPTIONS.items() if option.help) | given
    settings |= {
        "the model": keys.model_digest(model, cache_folder(config)).hex(),
        "embeddings.model": Path(config.embeddings.model).name if embeds else None,
        "model.chat_template": template and read_text(Path(template)),
        "model.schema_in_prompt": config.model.schema_in_prompt,
        "--temp": spec.temperature or 0,
        "--reasoning": spec.reasoning_effort and [getattr(spec, key) for key in _REASONING],
        "--labels": list(spec.labels.items()) if is_labels else None,
        "--confidence": (spec.confidence and not is_labels) or None,
        # A digest, because the order of a schema's fields counts.
        "--schema": None if spec.schema is None else keys.digest(response_format(spec.schema)).hex(),
        "--examples": keys.digest([each[:2] for each in spec.examples]).hex() if spec.examples else None,
    }
    # As they will be read back, where a tuple is a list.
    stored: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(settings))
    return stored
