"""The names of a model that is split over several GGUF files, as in `NAME-00001-of-00003.gguf`."""

import re
from pathlib import Path

_SPLIT = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<total>\d{5})\.gguf")


def part_names(name: str) -> list[str]:
    """The names of all parts, in order, given that of any one. A file that is not split is its only part."""
    split = _SPLIT.fullmatch(name)
    if not split or not int(split["total"]):
        return [name]
    return [f"{split['stem']}-{part:05}-of-{split['total']}.gguf" for part in range(1, int(split["total"]) + 1)]


def parts(path: Path) -> list[Path]:
    return [path.with_name(name) for name in part_names(path.name)]


def total_size(path: Path) -> int:
    """A missing part counts as nothing."""
    return sum(part.stat().st_size for part in parts(path) if part.is_file())


def stem(name: str) -> str:
    """A model's file name without its part number and extension."""
    split = _SPLIT.fullmatch(name)
    return split["stem"] if split else Path(name).stem
