"""All that can answer a job's fields. Each is one module, and the language model has one for each kind of job."""

from collections.abc import Callable

from reame.jobs.answerer import Answerer
from reame.jobs.answerers import classifier, extractor, names, reader, shortcut
from reame.jobs.task import Task

# Each is given the task and the language model's answerer, and gives None if it has nothing to offer the job.
# They are asked in this order, and the model last.
ANSWERERS: list[Callable[[Task, Answerer], Answerer | None]] = [
    classifier.fit,
    names.fit,
    shortcut.fit,
    extractor.fit,
    reader.fit,
]
