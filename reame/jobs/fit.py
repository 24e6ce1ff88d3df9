"""From a spec to its fitted job."""

import logging
from collections.abc import Callable

from reame.jobs.answerer import Answerer, ModelAnswerer
from reame.jobs.answerers import ANSWERERS
from reame.jobs.answerers.items import TableFinder
from reame.jobs.answerers.label_model.model import LabelModel
from reame.jobs.answerers.list_model import ModelWithLists, task_for
from reame.jobs.answerers.record_model.model import RecordModel
from reame.jobs.answerers.text_model import TextModel
from reame.jobs.checks import checked
from reame.jobs.date_order import with_order_of_examples
from reame.jobs.host import JobHost
from reame.jobs.job import FittedJob
from reame.jobs.questions import PassagesJob, QuestionJob, inner_task
from reame.jobs.report import lines_of
from reame.jobs.router import Router
from reame.jobs.spec import JobSpec, Kind, with_flags
from reame.jobs.task import Conversation, Task
from reame.service.events import Caller

log = logging.getLogger(__name__)

_MODELS: dict[Kind, Callable[[Task], ModelAnswerer]] = {"text": TextModel, "labels": LabelModel, "records": RecordModel}


def fit(
    service: JobHost, spec: JobSpec, caller: Caller, conversation: Conversation | None = None, is_checked: bool = False
) -> FittedJob:
    """Learn and measure, or find both in the cache of the caller's scope."""
    spec = with_order_of_examples(spec if is_checked else checked(spec))
    conversation = conversation or Conversation.of(spec)
    task = Task(service, spec, conversation, caller)
    # A record job's model finds passages for each field by itself.
    if not (spec.docs or (spec.passages and spec.kind != "records")):
        return FittedJob(task, _fit_router(task))
    router = _fit_router(inner_task(task))
    return QuestionJob(task, router) if spec.docs else PassagesJob(task, router)


def fit_and_report(service: JobHost, spec: JobSpec, is_checked: bool = False) -> FittedJob:
    """Fit a job for a command, and log what was measured."""
    job = fit(service, spec, Caller(), is_checked=is_checked)
    for line in lines_of(job.report):
        log.info("%s", with_flags(line))
    return job


def _fit_router(task: Task) -> Router:
    plain = [field for field in task.schema.fields if field.kind != "objects"]
    if len(plain) == len(task.schema.fields):
        model = _MODELS[task.spec.kind](task)
        return Router(task, _fit_others(task, model), model)
    # Lists of objects are answered apart, so the other fields are learnt and asked just as they would be alone.
    others: list[Answerer] = []
    plain_model = None
    if plain:
        plain_task = task_for(task, plain)
        plain_model = RecordModel(plain_task)
        others = _fit_others(plain_task, plain_model)
    with_lists = ModelWithLists(task, plain_model)
    if task.spec.answer_with != "model":
        others += map(TableFinder, with_lists.lists)
    return Router(task, others, with_lists)


def _fit_others(task: Task, model: ModelAnswerer) -> list[Answerer]:
    return [answerer for fit_answerer in ANSWERERS if (answerer := fit_answerer(task, model))]
