import pytest

from reame.documents.document import Document, Table, pack_boxes


def test_tables_are_the_runs_of_rows_with_their_empty_cells():
    document = Document(["Statement", "Day\tOut\tIn\n1 May\t\t5.00\n2 May\t3.00\t\nThanks\nNet\t2.00"])
    rows = [["Day", "Out", "In"], ["1 May", "", "5.00"], ["2 May", "3.00", ""]]
    assert document.tables == [Table(2, rows), Table(2, [["Net", "2.00"]])]


def test_words_are_found_by_their_offsets():
    boxes = [pack_boxes([(0, 0, 1, 1)]), pack_boxes([(0.1, 0.2, 0.3, 0.4), (0.5, -1, 2, 0.6)])]
    document = Document(["One", "Total\t9.50"], packed_boxes=boxes)
    assert [document.text[word.start : word.end] for word in document.words()] == ["One", "Total", "9.50"]
    [word] = document.words(document.text.index(".50"), len(document.text))
    assert (word.page, word.box) == (2, pytest.approx((0.5, 0, 1, 0.6), abs=1e-4))
    assert Document(["Typed"]).words() == []
