import queue
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from reame.config import Config
from reame.engine import embedding_steps
from reame.engine.embedding_steps import EmbeddingSteps
from reame.errors import BackendError, Cancelled, InvalidRequest
from reame.service.embeddings import Embedder
from tests.fake_embedder import BagOfWords, FakeEmbedder, run_at_once


@pytest.fixture(scope="module")
def minilm(minilm_path):
    config = Config()
    config.model.threads, config.embeddings.model = 1, str(minilm_path)
    with closing(Embedder(SimpleNamespace(run_between_steps=run_at_once), config)) as embedder:
        yield embedder


def test_a_long_text_is_read_to_its_end_and_leaves_short_ones_as_they_are():
    embedder = FakeEmbedder(max_tokens=64)
    both, apple, pear, empty = embedder.embed(["apple " * 200 + "pear " * 200, "apple", "pear", ""])
    assert min(both @ apple, both @ pear) > 0.4
    assert np.linalg.norm([both, empty], axis=1) == pytest.approx(1)
    assert np.array_equal(apple, embedder.embed_tokens([embedder.tokenize("apple")])[0])


def test_a_huge_text_costs_bounded_work():
    embedder = FakeEmbedder(max_tokens=256)
    embedder.embed([" ".join(map(str, range(300_000)))])
    assert embedder.backend.texts_embedded == 8
    with pytest.raises(Cancelled):
        embedder.embed(["any"], abandoned=lambda: True)


def test_minilm_reads_in_parts_what_is_longer_than_it_was_trained_on(minilm):
    first, second = "the train was late " * 35, "cook it with butter " * 35
    mean = minilm.embed([first, second]).sum(axis=0)
    whole = minilm.embed_tokens([minilm.tokenize(first + second)])[0]
    assert whole @ mean / np.linalg.norm(mean) > 0.9999
    assert whole @ minilm.embed([first + second])[0] > 0.9999


@pytest.mark.parametrize("text", ["วันนี้อากาศดีมาก", "iPhone 15 ของฉันเปิดไม่ติดเลย", "我们想预订两张票", "ሰላም ለዓለም"])
def test_a_text_in_a_script_that_minilm_lacks_is_refused(minilm, text):
    with pytest.raises(InvalidRequest, match=r"Input 3 .* minilm-multilingual"):
        minilm.checked_tokens(3, text)


@pytest.mark.parametrize("text", ["Thanks 🙂 🙂 🙂", "The sign says ยินดี on the door", "Где моя карта?", "12.50"])
def test_a_few_unknown_words_are_no_reason_to_refuse(minilm, text):
    assert minilm.checked_tokens(0, text) == minilm.tokenize(text)


def test_texts_in_another_language_get_the_multilingual_embedder(minilm):
    english = ["My card has not arrived yet.", "Can I top up in Zürich?", "404"]
    german = ["Meine Karte ist noch nicht angekommen.", "Wie kann ich mein Konto aufladen?"]
    french = ["Ma carte n'est pas encore arrivée.", "Comment puis-je recharger mon compte ?"]
    assert minilm.suited_to(english) is minilm.suited_to([]) is minilm
    assert minilm.suited_to(german) is minilm.suited_to(french) is minilm.suited_to(["วันนี้อากาศดีมาก"])
    assert minilm.suited_to(german) is not minilm
    assert FakeEmbedder().suits(german)


def test_one_text_passes_a_hundred_long_lists_and_all_of_them_finish(monkeypatch):
    monkeypatch.setattr(embedding_steps, "TURN_SECONDS", 0)
    turns, arrived = queue.Queue(), threading.Semaphore(0)

    def queue_turn(function):
        turns.put((function, future := Future()))
        return future

    def take_turn():
        function, future = turns.get(timeout=0.1)
        future.set_result(function())

    def embed(texts):
        return steps.embed(texts, abandoned=lambda: arrived.release() or False)

    backend = BagOfWords()
    served, run = [], backend.run
    backend.run = lambda texts: served.extend(texts) or run(texts)
    steps = EmbeddingSteps(backend, queue_turn)
    with ThreadPoolExecutor(101) as pool:
        callers = []
        for texts in [*([[number] * 128] * 3 for number in range(100)), [[777]]]:
            callers.append(pool.submit(embed, texts))
            arrived.acquire()
        while not all(caller.done() for caller in callers):
            take_turn() if turns.qsize() else time.sleep(0.001)
    assert served.index([777]) < 2
    assert [len(caller.result()) for caller in callers] == [3] * 100 + [1]


def test_a_failed_step_fails_its_caller_and_not_the_next():
    def run(texts):
        raise BackendError("broken")

    backend = BagOfWords()
    backend.run, steps = run, EmbeddingSteps(backend, run_at_once)
    with pytest.raises(BackendError, match="broken"):
        steps.embed([[1]], bool)
    del backend.run
    assert steps.embed([[1]], bool).shape == (1, 96)
