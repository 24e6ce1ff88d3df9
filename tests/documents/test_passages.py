import random
from itertools import pairwise

import numpy as np
import pytest

from reame.documents import passages
from tests.fake_embedder import FakeEmbedder

FILLER = "The committee met again on a grey morning and went through the usual business. " * 5


def among_filler(sentence, filler=FILLER, before=20, after=20):
    numbered = [f"{number}: {filler}" for number in range(before + after)]
    return "\n\n".join([*numbered[:before], f"{sentence} {filler}", *numbered[before:]])


def pieces(text):
    return [text[start:end] for start, end in passages.cut(text)]


def no_meaning(texts):
    return np.zeros((len(texts), 1), np.float32)


@pytest.mark.parametrize("seed", range(30))
def test_cutting_loses_nothing_and_keeps_its_bounds(seed):
    rng = random.Random(seed)
    parts = ["word ", "End. ", "\n", "\r\n\r\n", "\f", "字" * 90, "。", "x" * 900, " " * 800, "e\u0301" * 50, "\u2029"]
    text = "".join(rng.choices(parts, [rng.random() ** 4 for _ in parts], k=200))
    spans = passages.cut(text)
    assert "".join("".join(pieces(text)).split()) == "".join(text.split())
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    for piece in pieces(text):
        assert 0 < len(piece) <= passages.LONGEST
        assert piece == piece.strip() and "\f" not in piece and not piece.startswith("\u0301")


@pytest.mark.parametrize(
    "sentence",
    [
        "Dr. J. Smith signed for the\nbuyer, e.g. in ink, and left the\nroom soon after the others did. ",
        "委员会在一个灰色的早晨再次开会，并讨论了日常事务。",
        "समिति की बैठक फिर से हुई, और सामान्य काम पूरा किया गया। ",
    ],
)
def test_passages_end_where_sentences_do(sentence):
    cut = pieces(sentence * 100)
    assert len(cut) > 3
    assert not any((piece + " ").replace(sentence, "").strip() for piece in cut)


def test_a_heading_stays_with_its_paragraph_and_pages_are_counted():
    text = f"Heading\n\n{FILLER}\n\n{FILLER}\f\fLast"
    assert pieces(text) == [f"Heading\n\n{FILLER}".strip(), FILLER.strip(), "Last"]
    assert [passages.page_of(text, start) for start, _ in passages.cut(text)] == [1, 1, 3]


@pytest.mark.parametrize(
    ("sentence", "query"),
    [
        ("Delaware's laws govern this.", "What is the governing law?"),
        ("Le CAFÉ ouvre tôt.", 'cafe" OR NEAR( * -'),
        ("The ﬁnal o\xadffer.", "final"),
        ("本合同适用上海法律。", "适用哪里的法律"),
        ("부산에서 만납니다.", "부산"),
        ("किराया दस हज़ार है।", "किराया कितना"),
    ],
)
def test_words_find_the_passage(sentence, query):
    text = among_filler(sentence)
    [[(start, end)]] = passages.best(text, [query], 1, no_meaning)
    assert sentence in text[start:end]


def test_meaning_decides_when_no_word_matches():
    def about_cars(texts):
        return np.array([["car" in text or "automobile" in text] for text in texts], np.float32)

    text = among_filler("She drives an automobile.")
    [[(start, end), _]] = passages.best(text, ["Whose car is it?"], 2, about_cars)
    assert "automobile" in text[start:end]


def test_only_a_shortlist_is_embedded_and_only_once():
    embedder = FakeEmbedder()
    embed = passages.Memo(embedder.embed)
    text = "\n\n".join(f"{number} {'rent ' * (number % 3 == 0)}{FILLER}" for number in range(90))
    first = passages.best(text, ["rent"], 2, embed)
    assert embedder.backend.texts_embedded == 1 + 2 + passages.SHORTLIST
    assert passages.best(text, ["rent"], 2, embed) == first
    assert embedder.backend.texts_embedded == 1 + 2 + passages.SHORTLIST


def test_a_full_memo_still_gives_every_vector():
    embed, texts = FakeEmbedder().embed, ["a", "b", "c", "a"]
    assert np.allclose(passages.Memo(embed, size=2)(texts), embed(texts))


def test_passages_too_long_for_the_embedder_are_still_chosen():
    text = among_filler("The rent is due.", before=2, after=2)
    [[(start, end)]] = passages.best(text, ["rent " * 100], 1, FakeEmbedder(max_tokens=16).embed)
    assert "rent" in text[start:end]


def test_a_short_text_is_kept_whole_with_no_embedder():
    assert passages.best(" Hello. ", ["a", "b"], 2, None) == [[(1, 7)], [(1, 7)]]
    assert passages.best(" \f ", ["a"], 2, None) == [[]]


def test_an_excerpt_joins_neighbours_as_they_were():
    assert passages.excerpt("ab cd ef gh", [(9, 11), (3, 5), (0, 2), (3, 5)]) == "ab cd\n\ngh"
