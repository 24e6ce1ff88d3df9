"""The models that Reame knows by name."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from reame.errors import ReameError

MB = 10**6
RECOMMENDED = "qwen2.5-1.5b"
READER = "roberta-reader"


@dataclass(frozen=True)
class Entry:
    name: str
    repository: str
    # None when the repository holds safetensors, which we import and quantise here.
    gguf_file: str | None
    quantization: str
    approximate_size: int
    summary: str
    kind: Literal["language model", "embedder", "reader"] = "language model"


def _qwen25(parameters: str, size: int, summary: str) -> Entry:
    name = f"qwen2.5-{parameters.lower()}"
    repository = f"Qwen/Qwen2.5-{parameters}-Instruct-GGUF"
    return Entry(name, repository, f"{name}-instruct-q4_k_m.gguf", "Q4_K_M", size, summary)


def _smollm2(parameters: str, quantization: str, size: int, summary: str) -> Entry:
    repository = f"HuggingFaceTB/SmolLM2-{parameters}-Instruct"
    return Entry(f"smollm2-{parameters.lower()}", repository, None, quantization, size, summary)


def _minilm(name: str, repository: str, size: int, summary: str) -> Entry:
    return Entry(name, f"sentence-transformers/{repository}", None, "Q8_0", size, summary, kind="embedder")


CATALOG = (
    _qwen25("0.5B", 490 * MB, "small and multilingual"),
    _qwen25("1.5B", 1100 * MB, "a good balance on a few cores"),
    _qwen25("3B", 2100 * MB, "stronger and slower"),
    Entry(
        name="qwen3.5-9b",
        repository="unsloth/Qwen3.5-9B-GGUF",
        gguf_file="Qwen3.5-9B-Q4_K_M.gguf",
        quantization="Q4_K_M",
        approximate_size=5700 * MB,
        summary="the largest; reasons only when asked to",
    ),
    Entry(
        name="olmoe",
        repository="bartowski/OLMoE-1B-7B-0924-Instruct-GGUF",
        gguf_file="OLMoE-1B-7B-0924-Instruct-Q4_K_M.gguf",
        quantization="Q4_K_M",
        approximate_size=4200 * MB,
        summary="7B of experts, 1B active per token",
    ),
    Entry(
        name="tinyllama",
        repository="TheBloke/TinyLlama-1.1B-Chat-v1.0-GGUF",
        gguf_file="tinyllama-1.1b-chat-v1.0.Q4_K_M.gguf",
        quantization="Q4_K_M",
        approximate_size=670 * MB,
        summary="an older 1.1B chat model",
    ),
    _smollm2("135M", "Q8_0", 145 * MB, "the smallest; for trying things out"),
    _smollm2("360M", "Q8_0", 386 * MB, "fast, for simple tasks in English"),
    _smollm2("1.7B", "Q4_K_M", 1056 * MB, "the strongest SmolLM2"),
    _minilm("minilm", "all-MiniLM-L6-v2", 25 * MB, "embeddings, for English"),
    _minilm("minilm-multilingual", "paraphrase-multilingual-MiniLM-L12-v2", 132 * MB, "embeddings, for 50 languages"),
    Entry(
        name=READER,
        repository="deepset/tinyroberta-squad2",
        gguf_file=None,
        quantization="Q8_0",
        approximate_size=90 * MB,
        summary="finds an answer's words in an English text",
        kind="reader",
    ),
)


def matching(prefix: str) -> list[Entry]:
    """The entries that `prefix` could mean, in any case. A full name means only itself."""
    wanted = prefix.lower()
    exact = [entry for entry in CATALOG if entry.name == wanted]
    return exact or [entry for entry in CATALOG if wanted and entry.name.startswith(wanted)]


def find(name: str) -> Entry:
    """The one entry that has this name or prefix."""
    matches = matching(name)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ReameError(f"The model name {name!r} is ambiguous: it could be {_one_of([m.name for m in matches])}.")
    names = [entry.name for entry in CATALOG]
    wanted = name.lower()
    similar = [known for known in names if wanted and wanted in known] or get_close_matches(wanted, names)
    hint = f" Did you mean {_one_of(similar)}?" if similar else ""
    raise ReameError(f"Unknown model {name!r}.{hint} Give a name from `reame list` or the path of a GGUF file.")


def format_size(size: int) -> str:
    return f"{size / (1000 * MB):.1f} GB" if size >= 1000 * MB else f"{size / MB:.0f} MB"


def _one_of(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}" if len(names) > 1 else names[0]
