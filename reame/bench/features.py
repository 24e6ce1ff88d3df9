"""The speed features that a benchmark can turn off, and the runs to compare."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from reame.config import Config
from reame.errors import InvalidRequest

# The config key of each. Prefix reuse has none: a request turns it off.
FEATURES = {
    "kernels": "model.kernels",
    "drafting": "speculative.enabled",
    "archive": "cache.archive",
    "answers": "cache.answers",
    "prefixes": None,
}


class Variant(NamedTuple):
    off: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        if not self.off:
            return "as configured"
        return "all off" if len(self.off) == len(FEATURES) else "no " + ", ".join(self.off)

    @property
    def request_fields(self) -> dict[str, bool]:
        return {"cache_prompt": False} if "prefixes" in self.off else {}

    def applied_to(self, config: Config) -> Config:
        config = copy.deepcopy(config)
        for key in filter(None, map(FEATURES.get, self.off)):
            section, name = key.split(".")
            setattr(getattr(config, section), name, False)
        return config


def variants(without: Sequence[str], compare: bool, has_requests: bool) -> list[Variant]:
    """The configured run, then its rivals. Each entry of `without` is `all`, or features joined by commas."""
    usable = list(FEATURES) if has_requests else ["kernels"]
    chosen = [Variant()]
    for entry in [*usable, "all", *without] if compare else without:
        names = usable if entry == "all" else [name.strip() for name in entry.split(",")]
        for name in names:
            if name not in FEATURES:
                raise InvalidRequest(f"--without takes {', '.join(FEATURES)} or all, not {name!r}.")
            if name not in usable:
                raise InvalidRequest(f"--without {name} needs a file of requests: only kernels change a step's cost.")
        chosen.append(Variant(tuple(name for name in FEATURES if name in names)))
    return list(dict.fromkeys(chosen))
