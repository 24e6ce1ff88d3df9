"""Check a spec before the model loads."""

from reame.errors import OptionError
from reame.jobs.labels import checks as labels
from reame.jobs.prompt import Prompt
from reame.jobs.questions import checks as questions
from reame.jobs.records import checks as records
from reame.jobs.spec import OPTIONS, JobSpec
from reame.service import bodies, structured

_NEEDS = {
    ("labels",): "`labels` or `examples`",
    ("records",): "`schema`",
    ("labels", "records"): "`labels`, `examples` or `schema`",
}
_LEARNERS = {"labels": "classifier", "records": "extractor"}


def checked(spec: JobSpec) -> JobSpec:
    """The spec as a job runs it: with its labels filled in, and its examples spelt as its answers will be."""
    Prompt(spec.prompt)
    check_sampling(spec)
    questions.check(spec)
    for key in spec.given:
        if spec.kind == "records" and "records" not in OPTIONS[key].kinds:
            raise OptionError(f"`{key}` does not go with `schema`: an answer is a label or a record.", key)
        if spec.kind not in OPTIONS[key].kinds:
            raise OptionError(f"`{key}` needs {_NEEDS[OPTIONS[key].kinds]}.", key)
    for key in "label_column", "examples_encoding", "nearest":
        if key in spec.given and not spec.examples:
            raise OptionError(f"`{key}` needs `examples`, and there are none.", key)
    if spec.answer_with and spec.answer_with not in ("model", learner := _LEARNERS[spec.kind]):
        raise OptionError(f"In this job, `answer_with` is model or {learner}.", "answer_with")
    if spec.split and (spec.passages or spec.docs):
        raise OptionError(
            f"`split` reads everything, so it does not go with `{'docs' if spec.docs else 'passages'}`.", "split"
        )
    if spec.answer_with not in (None, "model") and not spec.examples:
        raise OptionError(f"`answer_with` {spec.answer_with} needs `examples` to learn from.", "answer_with")
    for example in spec.examples:
        if not example.text.strip():
            raise OptionError(f"{example.source}: the example has no text.", "examples")
    return {"labels": labels.checked, "records": records.checked}.get(spec.kind, lambda same: same)(spec)


def check_sampling(spec: JobSpec) -> None:
    """All that applies where the spec only gives a chat its settings."""
    if spec.vote_on and (spec.best_of or 1) < 2:
        raise OptionError("`vote_on` needs `best_of` 2 or more.", "vote_on")
    structured.check(bodies.parse(spec.chat_fields(), bodies.Warm))
