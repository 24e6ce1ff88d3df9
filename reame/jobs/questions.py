"""Find the passages that a row is about, and put them to a text, label or record job."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from reame.cache import keys
from reame.documents import passages, support
from reame.documents.index import FolderIndex, Found, Storage
from reame.errors import OptionError
from reame.jobs.answers import Answer
from reame.jobs.job import FittedJob
from reame.jobs.prompt import Segments, longest_cell
from reame.jobs.question_evidence import LEAST_CONFIDENCE, MOST_UNCHECKED, SURE, Claim, Evidence, nearest_sentence
from reame.jobs.question_kinds import kind_of
from reame.jobs.router import Router
from reame.jobs.runner import Steps
from reame.jobs.task import Task
from reame.service.events import Caller

DEFAULT_PASSAGES, READER_PASSAGES = 3, 5
# Unless a number is asked for, the model does not read a passage whose score is so far behind the best: it misleads.
FAR_BEHIND = 0.2
# A small model may repeat itself until the context is full. No answer needs more than its passages hold.
ANSWER_TOKENS_A_PASSAGE = 170
NOT_TOLD = "The documents do not tell."


class QuestionJob(FittedJob):
    """Each row is a question about the folder `docs`."""

    def __init__(self, task: Task, router: Router) -> None:
        super().__init__(task, router)
        spec = self.spec
        # These options are about how the model answers, so the reader only checks it.
        self._model_writes = bool(spec.instructions or spec.best_of or spec.reasoning_effort not in (None, "none"))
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

    def still_holds(self, row: Segments, answer: Answer, caller: Caller) -> bool:
        """Whether the row's question finds the passages that it found for `answer`. It needs only the embedder."""
        return answer.passages_digest == _digest(self._find("".join(row).strip(), caller))

    def _find(self, question: str, caller: Caller) -> list[Found]:
        usual = READER_PASSAGES if self.spec.kind == "text" else DEFAULT_PASSAGES
        return self._index.find(question, self.spec.passages or usual, caller.abandoned)

    def _ask(self, question: str, caller: Caller) -> Steps[Answer]:
        found = self._find(question, caller)
        read = found if self.spec.passages else _without_stragglers(found[:DEFAULT_PASSAGES])
        nearest = max((each.cosine for each in read), default=0)
        if not support.is_relevant(question, [each.with_path for each in read], nearest):
            answer = self._not_told()
        elif self.spec.kind == "text":
            answer = yield from self._answer_in_words(question, found, read, caller)
        else:
            answer = yield from self._ask_model(question, read, caller)
            answer = replace(answer, sources=_sources(read, question, answer.text))
        return replace(answer, passages_digest=_digest(found))

    def _answer_in_words(self, question: str, found: list[Found], read: list[Found], caller: Caller) -> Steps[Answer]:
        """The reader reads all that was `found`, and the model those that it is to `read`."""
        kind, only_reader = kind_of(question), self.spec.answer_with == "reader"
        if not ((kind != "other" or only_reader) and self._reader_suits(found)):
            written = yield from self._ask_model(question, read, caller)
            return self._given(Evidence(question, found).unchecked_claim(written.value, read), question, read, written)

        spans = self.service.reader.read([(question, each.text) for each in found], caller.abandoned)
        evidence = Evidence(question, found, spans)
        readers = evidence.readers_claim()
        if only_reader:
            if readers.confidence < LEAST_CONFIDENCE:
                return self._not_told(readers.confidence)
            if kind != "fact":  # No few words answer it.
                readers = readers.as_whole_quote()
            return self._given(readers, question, [], Answer())
        if kind == "yes or no":
            written = yield from self._ask_model(question, read, caller)
            return self._given(evidence.yes_or_no_claim(written.value, read), question, read, written)

        if readers.confidence >= SURE and not self._model_writes:
            return self._given(readers, question, [], Answer())
        if evidence.most_confidence < LEAST_CONFIDENCE:
            return self._not_told(readers.confidence)
        written = yield from self._ask_model(question, read, caller)
        claim = evidence.checked_claim(written.value, read)
        if self._model_writes and not claim and readers.confidence >= LEAST_CONFIDENCE:
            # It may be in the form or the language that was asked for.
            return self._given(evidence.unchecked_claim(written.value, read) or readers, question, read, written)
        if not claim or (claim.confidence < readers.confidence and not self._model_writes):
            claim = readers
        if claim.confidence < LEAST_CONFIDENCE:
            return replace(self._not_told(claim.confidence), tokens=written.tokens)
        return self._given(claim, question, read, written)

    def _reader_suits(self, found: list[Found]) -> bool:
        reader, texts = self.service.reader, [each.text for each in found]
        if self.spec.answer_with == "reader":
            if not reader.suits(texts):
                raise OptionError("`answer_with` reader knows only English, and these documents are not in it.", "docs")
            return True
        return self.spec.answer_with != "model" and not reader.problem and reader.suits(texts)

    def _ask_model(self, question: str, read: list[Found], caller: Caller) -> Steps[Answer]:
        # Only the passages are the row's own texts, so a quote never comes from the question or a file's name.
        row = [piece for each in read for piece in (f"\n\nFrom {each.path}:\n", each.text)]
        row[0] = row[0].lstrip()
        [steps] = self.router.answer([[*row, f"\n\nAnswer from the text above.\nQuestion: {question}"]], caller)
        return steps

    def _given(self, claim: Claim | None, question: str, read: list[Found], written: Answer) -> Answer:
        """`written` is the model's answer, or an empty one if it was not asked."""
        if not claim:
            return replace(self._not_told(), tokens=written.tokens)
        if claim.answered_by == "reader":
            written, read = Answer(tokens=written.tokens), []
        others = _sources([each for each in read if each != claim.passage], question, claim.text)
        sources = [_source(claim.passage, claim.quote), *others]
        return replace(
            written, value=claim.text, confidence=claim.confidence, answered_by=claim.answered_by, sources=sources
        )

    def _not_told(self, best_confidence: float = 0.0) -> Answer:
        """`best_confidence` is that of the answer which is withheld. The search may also have missed the passage."""
        if self.spec.kind != "text":
            return Answer(answered_by=None, sources=[])
        return Answer(NOT_TOLD, MOST_UNCHECKED * (1 - best_confidence), answered_by=None, sources=[])


def _without_stragglers(found: list[Found]) -> list[Found]:
    """The nearest in meaning stays, since one stray word can put another far ahead."""
    nearest = max((each.cosine for each in found), default=0)
    return [each for each in found if each.score > found[0].score - FAR_BEHIND or each.cosine == nearest]


def _source(passage: Found, quote: str) -> dict[str, Any]:
    return {"path": passage.path, "page": passage.page, "text": passage.text, "quote": quote}


def _sources(read: list[Found], question: str, answer: str) -> list[dict[str, Any]]:
    return [_source(each, nearest_sentence(each.text, question, answer)) for each in read]


def _digest(found: list[Found]) -> str:
    return keys.digest([(each.path, each.page, each.text) for each in found]).hex()[:32]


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


def inner_task(task: Task) -> Task:
    """The task that is given the passages. What it stores of a folder has its own scope, so that it can be erased."""
    spec, conversation = task.spec.but(docs=None, passages=None), task.conversation
    if spec.kind == "labels":  # The label answers a question about the passages, and need not be like them.
        spec = spec.but(answer_with="model")
    if task.spec.docs:
        salt = f"{task.body.cache_salt or ''}\n{keys.digest('docs', str(Path(task.spec.docs).resolve())).hex()}"
        spec = spec.but(cache_salt=salt)
        conversation = conversation._replace(body=structs.replace(task.body, cache_salt=salt))
    most_tokens = ANSWER_TOKENS_A_PASSAGE * (task.spec.passages or DEFAULT_PASSAGES) if task.spec.docs else None
    return Task(task.service, spec, conversation, task.caller, most_tokens)


def _index_of(task: Task) -> FolderIndex:
    """The jobs of one scope share a folder's index, even while the cache is off."""
    service, follow_links = task.service, task.spec.follow_links
    root, runtime, embedder = Path(task.spec.docs or "").resolve(), service.runtime, service.embedder
    scope = service.cache_scope_of(task.body, task.caller)
    if scope is None:
        return FolderIndex(root, embedder.embed, None, follow_links)
    storage = None
    if runtime.folder:
        forget_answers = partial(runtime.forget, inner_task(task).scope)
        storage = Storage(runtime.folder, scope, embedder.identity, runtime.trim_blocks, forget_answers)
    name = keys.digest("docs", scope, str(root), follow_links)
    return service.learnt_jobs.shared(name, lambda: FolderIndex(root, embedder.embed, storage, follow_links))
