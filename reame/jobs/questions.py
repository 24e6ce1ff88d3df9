"""Find the passages that a row is about, and put them to a text, label or record job."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from reame.cache import keys
from reame.documents import passages, support
from reame.documents.index import FolderIndex, Storage
from reame.errors import OptionError
from reame.jobs.answers import Answer
from reame.jobs.job import FittedJob
from reame.jobs.prompt import Segments, longest_cell
from reame.jobs.router import Router
from reame.jobs.runner import Steps
from reame.jobs.task import Task
from reame.service.events import Caller

DEFAULT_PASSAGES = 3
# Unless a number is asked for, a passage whose score is so far behind the best is left out: it only misleads.
FAR_BEHIND = 0.2
NOT_TOLD = "The documents do not tell."


class QuestionJob(FittedJob):
    """Each row is a question about the folder `docs`."""

    def __init__(self, task: Task, router: Router) -> None:
        super().__init__(task, router)
        self._index = _index_of(task)
        self._index.refresh(task.caller.abandoned)
        self.report["files"] = self._index.file_count
        if not self._index.file_count:
            self.report["notes"].append("`docs` has no file that can be read, so no question can be answered yet")

    def _begin(self, rows: Sequence[Segments], caller: Caller) -> Iterable[Steps[Answer]]:
        self._index.refresh(caller.abandoned)
        self.report["files"] = self._index.file_count
        return (self._ask("".join(row).strip(), caller) for row in rows)

    def tokens_of(self, row: Segments, caller: Caller) -> None:
        """Each row's prompt depends on its passages."""

    def _ask(self, question: str, caller: Caller) -> Steps[Answer]:
        is_text = self.spec.kind == "text"
        not_told = Answer(NOT_TOLD if is_text else None, answered_by=None, sources=[])
        found = self._index.find(question, self.spec.passages or DEFAULT_PASSAGES, caller.abandoned)
        nearest = max((each.cosine for each in found), default=0)
        if not self.spec.passages:  # The nearest in meaning stays, since one stray word can put another far ahead.
            found = [each for each in found if each.score > found[0].score - FAR_BEHIND or each.cosine == nearest]
        read = [f"{each.path}\n{each.text}" for each in found]
        if not support.is_relevant(question, read, nearest):
            return not_told
        # Only the passages are the row's own texts, so a quote never comes from the question or a file's name.
        row = [piece for each in found for piece in (f"\n\nFrom {each.path}:\n", each.text)]
        row[0] = row[0].lstrip()
        [steps] = self.router.answer([[*row, f"\n\nAnswer from the text above.\nQuestion: {question}"]], caller)
        answer = yield from steps
        if is_text and not support.is_supported(answer.value, question, read):
            return replace(not_told, tokens=answer.tokens)
        return replace(answer, sources=[{"path": each.path, "page": each.page, "text": each.text} for each in found])


class PassagesJob(FittedJob):
    """A row's longest cell is the document, and the rest of the prompt is the question."""

    def __init__(self, task: Task, router: Router) -> None:
        super().__init__(task, router)
        self._embed = passages.Memo(task.service.embedder.embed)

    def _begin(self, rows: Sequence[Segments], caller: Caller) -> Iterable[Steps[Answer]]:
        return (self._ask(row, caller) for row in rows)

    def tokens_of(self, row: Segments, caller: Caller) -> None:
        """Each row's prompt depends on its passages."""

    def _ask(self, row: Segments, caller: Caller) -> Steps[Answer]:
        longest = longest_cell(row)
        before, text, after = row[:longest], row[longest], row[longest + 1 :]
        labels = [f"{label} {meaning}" for label, meaning in self.spec.labels.items()]
        question = " ".join([" ".join([*before, *after]).strip() or self.spec.instructions or "", *labels])
        if not question.strip():
            raise OptionError("`passages` needs a question to choose them by, beside the text.", "passages")
        [spans] = passages.best(text, [question], self.spec.passages or DEFAULT_PASSAGES, self._embed)
        [steps] = self.router.answer([[*before, passages.excerpt(text, spans), *after]], caller)
        return (yield from steps)


def _index_of(task: Task) -> FolderIndex:
    """The jobs of one scope share a folder's index, even while the cache is off."""
    service = task.service
    root, runtime, embedder = Path(task.spec.docs or "").resolve(), service.runtime, service.embedder
    scope = service.cache_scope_of(task.body, task.caller)
    if scope is None:
        return FolderIndex(root, embedder.embed, None)
    storage = Storage(runtime.folder, scope, embedder.identity, runtime.trim_blocks) if runtime.folder else None
    name = keys.digest("docs", scope, str(root))
    return service.learnt_jobs.shared(name, lambda: FolderIndex(root, embedder.embed, storage))
