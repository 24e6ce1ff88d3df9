import pytest

from reame.documents import sentences, support
from reame.jobs.question_kinds import kind_of


@pytest.mark.parametrize(
    "pieces",
    [
        ["Dr. Rao pays 3.50 a\nday. ", "Is that all?\n\n", "yes"],
        ["Part\tWeight\n", "Pump\t2 kg\n", "| Fan | 1 kg |\n", "and more"],
        ["Weight: 31 kg\n", "Height: 70 cm\n", "- one item that is\n  wrapped\n", "- another"],
    ],
)
def test_a_quote_is_a_sentence_a_row_or_an_item(pieces):
    text = "".join(pieces)
    assert [text[start:end] for start, end in sentences.cut(text)] == [piece.strip() for piece in pieces]


@pytest.mark.parametrize(("part", "whole"), [("rate", "--limit-rate"), ("50", "$4.50"), ("Neil", "O'Neil")])
def test_a_span_widens_to_whole_words(part, whole):
    text = "Use --limit-rate, at $4.50 (O'Neil's)."
    start, end = sentences.whole_words(text, text.index(part), text.index(part) + len(part))
    assert text[start:end] == whole


@pytest.mark.parametrize(
    ("answer", "quote", "contradicts"),
    [
        ("Yes, pets are allowed.", "Pets are not allowed.", True),
        ("Yes.", "Pets are never allowed.", True),
        ("Pets are allowed.", "Pets aren't allowed.", True),
        ("No, pets are not allowed.", "Pets are allowed; however, smoking is not.", True),
        ("No.", "Pets are not allowed.", False),
        ("Yes.", "If there is no garden, pets are allowed.", False),
    ],
)
def test_an_answer_may_not_deny_its_quote(answer, quote, contradicts):
    assert support.contradicts(answer, "Are pets allowed?", quote, quote) == contradicts


@pytest.mark.parametrize(
    ("kind", "questions"),
    [
        ("fact", ["How many retries are there?", "In what year was it built", "Can you tell me who signed?"]),
        ("yes or no", ["Does it stop when it is hot?", "Was the rent paid?"]),
        ("other", ["How do I bleed it?", "What is this about?", "Who signed? Answer in French.", "Was wiegt er?"]),
    ],
)
def test_the_kind_of_a_question(kind, questions):
    assert set(map(kind_of, questions)) == {kind}
