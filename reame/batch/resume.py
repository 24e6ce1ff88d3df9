"""What a job's answers depend on, and whether the rows that an earlier run finished still hold."""

import logging
import math
from pathlib import Path
from typing import Any

import msgspec

from reame.cache import keys
from reame.cache.folder import cache_folder
from reame.config import Config, EmbeddingsConfig
from reame.errors import Conflict
from reame.ffi import build
from reame.jobs.files.whole_files import read_text
from reame.jobs.host import embedder_digest
from reame.jobs.spec import OPTIONS, JobSpec, flag_of, response_format
from reame.models import store

log = logging.getLogger(__name__)

Settings = dict[str, Any]  # By the names that the user knows. A missing one equals None, so options can be added.

# Two settings may change. Raising the limit is the cure for a cut-off answer, and any format can hold the results.
TOKEN_LIMIT = "--max-tokens"
OUTPUT_FORMAT = "the output's format"
MODEL, EMBEDDER, EXAMPLES = "the model", "embeddings.model", "--examples"

# They only say how a file is read, or where an answer is kept. What was read is a setting.
_NOT_SETTINGS = ("label_column", "examples_encoding", "follow_links", "cache_prompt", "cache_salt")
_REASONING = ("reasoning_effort", "thinking_token_budget")


def settings_of(spec: JobSpec, config: Config, before: Settings) -> Settings:
    """`spec` is as it was given, and not yet checked. `before` has the settings of the job's last run, if any."""
    template, is_labels = config.model.chat_template, spec.kind == "labels"
    given = {flag_of(key): getattr(spec, key) for key in spec.given if key not in (*_NOT_SETTINGS, *_REASONING)}
    # A document is known by its bytes, since a later release may read it better.
    examples = [(each.file_digest or each.text, each.answer) for each in spec.examples]
    # The labels' names use the embedder too. Journals from before they did have no entry for the default one.
    uses_embedder = spec.shortcut or spec.examples or (is_labels and config.embeddings != EmbeddingsConfig())
    settings = dict.fromkeys(flag_of(key) for key, option in OPTIONS.items() if option.help) | given
    settings |= {
        MODEL: _model_setting(config, before.get(MODEL)),
        EMBEDDER: embedder_digest(config) if uses_embedder else None,
        "model.chat_template": template and read_text(Path(template)),
        "model.schema_in_prompt": config.model.schema_in_prompt,
        "--temp": spec.temperature or 0,
        "--reasoning": spec.reasoning_effort and [getattr(spec, key) for key in _REASONING],
        "--labels": list(spec.labels.items()) if is_labels else None,
        "--confidence": (spec.confidence and not is_labels) or None,
        # A digest, because the order of a schema's fields counts.
        "--schema": None if spec.schema is None else keys.digest(response_format(spec.schema)).hex(),
        EXAMPLES: keys.digest(examples).hex() if examples else None,
    }
    # As they will be read back, where a tuple is a list.
    stored: Settings = msgspec.json.decode(msgspec.json.encode(settings))
    return stored


def _model_setting(config: Config, before: str | None) -> str:
    """The model's digest, or its name for a job that began without the model's file, since no row may need it."""
    given = config.model.path or ""
    name = store.full_name(given)
    if name and (before == name or (before is None and not store.find_stored(given))):
        return name
    return keys.model_digest(store.resolve(given, on_download=build.start), cache_folder(config)).hex()


def starts_over(before: Settings, settings: Settings, has_answers: bool, output: Path) -> bool:
    """Deleting the output starts a changed job again. If nothing else has changed, though, no work is thrown away."""
    names = {*before, *settings} - {TOKEN_LIMIT, OUTPUT_FORMAT}
    changed = sorted(name for name in names if before.get(name) != settings.get(name))
    if changed and has_answers and output.exists():
        raise Conflict(
            f"Cannot resume {output}: {' and '.join(changed)} changed after its first rows were answered. "
            "Undo that, choose another output, or add --overwrite to start over."
        )
    if has_answers and not changed and not output.exists():
        log.warning("restoring %s from its journal; --overwrite has every row answered anew", output)
    return bool(changed)


def raises_limit(before: Settings, settings: Settings) -> bool:
    return bool((settings.get(TOKEN_LIMIT) or math.inf) > (before.get(TOKEN_LIMIT) or math.inf))
