"""From a spec to its fitted job."""

from reame.jobs.checks import checked
from reame.jobs.fitted import Conversation, FittedJob
from reame.jobs.host import JobHost
from reame.jobs.labels.job import LabelJob
from reame.jobs.questions.job import PassagesJob, QuestionJob
from reame.jobs.records.job import RecordJob
from reame.jobs.spec import JobSpec
from reame.jobs.text import TextJob
from reame.service.events import Caller


def fit(service: JobHost, spec: JobSpec, caller: Caller, conversation: Conversation | None = None) -> FittedJob:
    """Learns and measures, or finds both in the cache of the caller's scope."""
    spec = checked(spec)
    if spec.docs or (spec.passages and spec.kind != "records"):  # A record job finds passages for each field.
        inner = fit(service, spec.but(docs=None, passages=None), caller, conversation)
        return QuestionJob(service, spec, caller, inner) if spec.docs else PassagesJob(service, spec, inner)
    if spec.kind == "text":
        return TextJob(service, spec)
    return (LabelJob if spec.kind == "labels" else RecordJob)(
        service, spec, caller, conversation or Conversation.of(spec)
    )
