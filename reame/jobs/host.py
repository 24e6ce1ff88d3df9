"""The service, with what all jobs in a process share."""

from collections import Counter
from pathlib import Path

from reame.cache import keys
from reame.cache.folder import cache_folder
from reame.config import Config
from reame.engine.runtime import Runtime
from reame.jobs.learnt import LearntJobs
from reame.jobs.runner import Runner
from reame.service.middle_layer import MiddleLayer
from reame.service.service import Service

# Beyond those that the engine runs, so that a free place is taken at the very next step.
SPARE_REQUESTS = 4


class JobHost(Service):
    def __init__(self, runtime: Runtime, config: Config) -> None:
        super().__init__(runtime, config)
        self.learnt_jobs = LearntJobs(runtime.learnt)
        self.middle_layer = MiddleLayer(runtime, config)
        self.width = config.server.parallel + SPARE_REQUESTS
        self.runner = Runner(self.width)
        self.rows_answered: Counter[str] = Counter()  # By who answered them.

    def close(self) -> None:
        self.learnt_jobs.close()
        self.middle_layer.close()
        super().close()


def embedder_digest(config: Config) -> str:
    """What tells one embedder from another without loading it: a file's digest, or else the catalog's name."""
    path = Path(config.embeddings.model).expanduser()
    return keys.model_digest(path, cache_folder(config)).hex() if path.is_file() else config.embeddings.model
