"""Reame: an LLM inference server for cheap CPUs.

The public surface is the command line, the config keys and the HTTP routes. In Python it is the names in `__all__`,
and `reame.cli.main`. Every other module is internal.
"""

from typing import TYPE_CHECKING, Any

from reame.errors import InvalidRequest, ReameError

if TYPE_CHECKING:
    from reame.api import Answer, Document, Job, Labelled, Model, Record, load, read

__version__ = "0.4.0"
__all__ = [
    "Answer",
    "Document",
    "InvalidRequest",
    "Job",
    "Labelled",
    "Model",
    "ReameError",
    "Record",
    "__version__",
    "load",
    "read",
]


def __getattr__(name: str) -> Any:
    """The rest is imported on first use, so that `import reame` is instant."""
    if name not in __all__:
        raise AttributeError(f"module 'reame' has no attribute {name!r}")
    from reame import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
