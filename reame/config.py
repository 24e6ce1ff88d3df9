"""The YAML config: its keys, their defaults, and errors that name the key."""

import datetime
import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from reame.errors import ReameError

Count = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(ge=0, le=1e8)]


class ModelConfig(Struct):
    path: str | None = None
    context_length: Annotated[int, Meta(ge=64, le=1 << 22)] | None = None
    threads: Annotated[int, Meta(ge=1, le=256)] | None = None
    kernels: bool = True
    chat_template: str | None = None
    template_date: datetime.date | None = None
    schema_in_prompt: bool = True
    continue_assistant: bool = False


class EmbeddingsConfig(Struct):
    model: str = "minilm"


class MemoryConfig(Struct):
    kv_cache_type: Literal["auto", "f16", "q8_0", "q4_0"] = "auto"


class SpeculativeConfig(Struct):
    enabled: bool = True
    mode: Literal["lookup", "model"] = "lookup"
    draft_model_path: str | None = None

    @property
    def uses_model(self) -> bool:
        return self.enabled and self.mode == "model"


class CacheConfig(Struct):
    directory: str | None = None
    max_size_mb: Count = 4096
    blocks: bool = True
    answers: bool = True
    archive: bool = True
    weights: bool = True
    warm: list[str] = field(default_factory=list)


class DataConfig(Struct):
    directory: str | None = None


class ServerConfig(Struct):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    api_key: str | None = None
    api_keys: dict[str, str] = field(default_factory=dict)
    allow_keyless: bool = False
    allowed_hosts: list[str] = field(default_factory=list)
    parallel: Annotated[int, Meta(ge=1, le=128)] = 8
    queue: Annotated[int, Meta(ge=0, le=1024)] = 128
    cors_origins: list[str] = field(default_factory=list)
    keepalive_seconds: Seconds = 10
    shutdown_seconds: Seconds = 20
    session_idle_seconds: Seconds = 86400
    saved_sessions_mb: Count = 1024

    @property
    def keys_by_scope(self) -> dict[str, str]:
        """`api_key` has the unnamed scope, as a server without keys does."""
        return {**({"": self.api_key} if self.api_key else {}), **self.api_keys}


class ArcaConfig(Struct):
    remote: str | None = None
    namespace: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,64}\Z")] = "default"
    expire_seconds: Annotated[int, Meta(ge=1, le=10**8)] = 7 * 86400
    timeout_ms: Annotated[int, Meta(ge=10, le=10_000)] = 250
    autosave: bool = False


class JobsConfig(Struct):
    dir: str | None = None
    examples_mb: Count = 16


class Config(Struct):
    model: ModelConfig = field(default_factory=ModelConfig)
    memory: MemoryConfig = field(default_factory=MemoryConfig)
    speculative: SpeculativeConfig = field(default_factory=SpeculativeConfig)
    cache: CacheConfig = field(default_factory=CacheConfig)
    data: DataConfig = field(default_factory=DataConfig)
    server: ServerConfig = field(default_factory=ServerConfig)
    arca: ArcaConfig = field(default_factory=ArcaConfig)
    embeddings: EmbeddingsConfig = field(default_factory=EmbeddingsConfig)
    jobs: JobsConfig = field(default_factory=JobsConfig)


VERSION = 1
KEYS = {
    f"{section.name}.{key.name}": key.type
    for section in msgspec.structs.fields(Config)
    for key in msgspec.structs.fields(section.type)
}
_MODELS = ("model.path", "speculative.draft_model_path", "embeddings.model")
_PATHS = (*_MODELS, "model.chat_template", "cache.directory", "cache.warm", "data.directory", "jobs.dir")
# A name from the catalog, or a repository on Hugging Face.
_MODEL_NAME = re.compile(r"[\w.-]{1,64}(?<!\.gguf)|(https?://)?(hf|huggingface)\.co/.*", re.IGNORECASE)
_SECRETS = ("arca.remote", "server.api_key", "server.api_keys")


def load(file: Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """The defaults, then the file, then REAME_API_KEY, then each `section.key=value`."""
    values = {key: _value(key, text, file.parent, str(file)) for key, text in _read(file).items()} if file else {}
    if api_key := os.environ.get("REAME_API_KEY"):
        values["server.api_key"] = api_key
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise ReameError(f"--set takes section.key=value, not {_masked(override)!r}.")
        given: Any = text
        if key.startswith("server.api_keys."):
            key, name = "server.api_keys", key.removeprefix("server.api_keys.")
            given = {**(values.get(key) or {}), name: text}
        elif (KEYS.get(key), text[:1]) in ((list[str], "["), (dict[str, str], "{")):
            given = _yaml(text, "--set")
        values[key] = _value(key, given, Path(), "the command line")

    config = Config()
    for key, value in values.items():
        section, name = key.split(".")
        if value is not None:
            setattr(getattr(config, section), name, value)
    _check_keys(config.server)
    # As browsers send them.
    config.server.cors_origins = [origin.strip().rstrip("/").lower() for origin in config.server.cors_origins]
    if config.arca.autosave and not config.arca.remote:
        raise ReameError("arca.autosave is set, but would not be used. Set arca.remote to the fleet's Redis.")
    speculative = config.speculative
    if speculative.uses_model and not speculative.draft_model_path:
        raise ReameError("speculative.mode is model, so speculative.draft_model_path must name the draft model.")
    if speculative.draft_model_path and speculative.mode != "model":
        raise ReameError("speculative.draft_model_path is set, but would not be used. Set speculative.mode to model.")
    return config


def _check_keys(server: ServerConfig) -> None:
    for name, key in server.api_keys.items():
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise ReameError("server.api_keys: a name may hold 1 to 64 letters, digits, and any of _ . @ -")
        if key.strip() in ("", "~", "null"):
            raise ReameError(f"server.api_keys: {name!r} has no key.")
        if list(server.keys_by_scope.values()).count(key) > 1:
            raise ReameError(f"server.api_keys: the key of {name!r} is set twice, so its scope would be unclear.")


def _yaml(text: str | bytes, where: str) -> Any:
    """Every scalar stays text until its key gives it a type, so that a key like 0123 is not a number."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            names = [str(name.value) for name, _ in node.value]
            if repeated := next((name for name in names if names.count(name) > 1), None):
                raise ReameError(f"{where}: {repeated!r} is set twice.")
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        # Without the indented lines that quote the file, which may hold a password.
        problem = "\n".join(line for line in str(error).splitlines() if not line.startswith("    "))
        raise ReameError(f"{where} is not valid YAML: {problem}") from None


def _read(file: Path) -> dict[str, Any]:
    try:
        sections = _yaml(file.read_bytes(), str(file)) or {}
    except OSError as error:
        raise ReameError(f"Could not read the config {file}: {error.strerror}.") from error
    if not isinstance(sections, dict):
        raise ReameError(f"{file} should hold sections such as `model:` and `server:`.")
    if (version := sections.pop("version", str(VERSION))) != str(VERSION):
        raise ReameError(f"{file} has version {version}, and this release reads version {VERSION}.")
    values = {}
    for section, keys in sections.items():
        if isinstance(keys, dict):
            values.update({f"{section}.{key}": value for key, value in keys.items()})
        elif section not in Config.__struct_fields__:
            values[section] = keys
        elif keys:
            example = next(key for key in KEYS if key.startswith(section))
            raise ReameError(f"{file}: {section!r} is a section. Indent its keys under it, such as {example}.")
    return values


def _value(key: str, given: Any, base: Path, where: str) -> Any:
    """Convert what was given to the key's type. Returns None where the default is meant."""
    if key not in KEYS:
        same_name = [known for known in KEYS if known.endswith("." + key.lower().rpartition(".")[2])]
        close = same_name or difflib.get_close_matches(key.lower(), KEYS, n=1, cutoff=0.5)
        raise ReameError(f"{where}: unknown key {_masked(key)!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
    kind = KEYS[key]
    if isinstance(given, str):
        is_text = kind in (str, str | None, list[str])
        if given in ("", "~", "null") or (given.lower() == "auto" and key in ("model.context_length", "model.threads")):
            return None
        if not is_text:
            given = {"yes": "true", "on": "true", "no": "false", "off": "false"}.get(given.lower(), given.lower())
        if kind == list[str]:
            given = [given]
    try:
        value = msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        choices = f" Choose from {', '.join(kind.__args__)}." if getattr(kind, "__origin__", None) is Literal else ""
        if key == "server.api_keys":
            choices = " Indent one `NAME: KEY` line under it for each key."
        shown = "that" if key in _SECRETS else repr(given)
        raise ReameError(f"{where}: {key} cannot be {_masked(shown)}: {error}.{choices}") from error
    if key not in _PATHS:
        return value
    return [_path(key, each, base) for each in value] if isinstance(value, list) else _path(key, value, base)


def _masked(text: str) -> str:
    """Hide any Redis address in a text for an error message, since it may hold a password."""
    return re.sub(r"(rediss?://).*|:.*@.*", r"\1...", text, flags=re.IGNORECASE | re.DOTALL)


def _path(key: str, text: str, base: Path) -> str:
    if key in _MODELS and _MODEL_NAME.fullmatch(text) and not os.path.isfile(base / text):  # noqa: PTH113 - Path's raises
        return text
    return str((base / os.path.expanduser(text)).absolute())  # noqa: PTH111 - Path's raises on an unknown ~name
