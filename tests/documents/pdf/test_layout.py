import io

import pypdfium2
import pytest
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from reame.documents.layout.lines import Word
from reame.documents.layout.page import Layer, page_of
from reame.documents.read import read_bytes
from tests.documents.pdf.making import by_rows, column, pdf, text_of, write

ITEMS = column(50, "Item", "Lamp", "Desk") + column(250, "Count", "2", "4") + column(400, "Price", "9.50", "80.00")
TABLE = "Item\tCount\tPrice\nLamp\t2\t9.50\nDesk\t4\t80.00"
LEFT, RIGHT = ([f"words that carry on the {side} {n}" for n in range(5)] for side in ("left", "right"))


@pytest.mark.parametrize(
    ("drawn", "expected"),
    [
        (ITEMS, TABLE),
        (by_rows(ITEMS), TABLE),
        (ITEMS[::-1], TABLE),
        (
            by_rows(ITEMS) + by_rows(column(300, "Net", "Total", start=3) + column(400, "99", "100", start=3)),
            TABLE + "\n\tNet\t99\n\tTotal\t100",
        ),
        (column(50, "Name:", "City:") + column(200, "Quill Ltd", "Oslo"), "Name:\tQuill Ltd\nCity:\tOslo"),
        (
            column(50, "From", "Quill Ltd")
            + column(300, "To", "Fen Inc.")
            + by_rows([(x, n + 2, t) for x, n, t in ITEMS]),
            "From\nQuill Ltd\nTo\nFen Inc.\n" + TABLE,
        ),
        (column(50, *LEFT) + column(300, *RIGHT), "\n".join(LEFT + RIGHT)),
        (by_rows(column(50, *LEFT) + column(300, *RIGHT)), "\n".join(LEFT + RIGHT)),
        (
            [(50, -1, "A title that is as wide as a cell"), *by_rows(ITEMS), (50, 3, "Thank you")],
            f"A title that is as wide as a cell\n{TABLE}\nThank you",
        ),
    ],
)
def test_a_pdf_is_in_reading_order_however_it_was_drawn(drawn, expected):
    assert text_of(pdf(drawn)) == expected


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
@pytest.mark.parametrize("rotation", [0, 90, 270])
def test_a_table_is_read_by_rows_however_it_and_its_page_are_turned(turn, rotation):
    def draw(canvas):
        canvas.translate(300, 400)
        canvas.rotate(turn)
        canvas.translate(-250, -790)
        write(canvas, ITEMS)

    document = pypdfium2.PdfDocument(pdf(draw))
    document[0].set_rotation(rotation)
    document.save(file := io.BytesIO())
    assert text_of(file.getvalue()) == TABLE


def test_an_empty_cell_keeps_its_tab_under_headings_that_stand_to_the_left():
    def draw(canvas):
        write(canvas, [(50, 0, "Day"), (120, 0, "What"), (280, 0, "Out"), (400, 0, "In")])
        write(canvas, [(50, 1, "2 May"), (120, 1, "Water")])
        canvas.drawRightString(380, 785, "31.20")
        write(canvas, [(120, 2, "Wages")])
        canvas.drawRightString(500, 770, "950.00")

    [table] = read_bytes(pdf(draw), "a.pdf").tables
    assert table.rows == [["Day", "What", "Out", "In"], ["2 May", "Water", "31.20", ""], ["", "Wages", "", "950.00"]]


WRAPPED = [
    ["Code", "Description", "Count", "Price before tax"],
    ["A-1", "Brass reading lamp with a green shade and a long cord", "2", "9.50"],
    ["B-2", "Desk", "", "80.00"],
    ["C-3", "Oak Bookcase With Five Shelves, Two Drawers And A Glass Door That Locks With A Key", "1", "240.00"],
]


def wrapped_table(*style):
    rows = [[Paragraph(cell, ParagraphStyle("cell")) for cell in row] for row in WRAPPED]
    SimpleDocTemplate(file := io.BytesIO()).build([Table(rows, [50, 180, 60, 70], style=style)])
    return file.getvalue()


@pytest.mark.parametrize("alignment", ["TOP", "MIDDLE", "BOTTOM"])
def test_a_wrapped_cell_is_one_cell(alignment):
    aligned = "VALIGN", (0, 0), (-1, -1), alignment
    for content in wrapped_table(aligned), wrapped_table(aligned, ("GRID", (0, 0), (-1, -1), 0.5, "black")):
        assert read_bytes(content, "a.pdf").tables[0].rows == WRAPPED


def test_a_wrapped_cell_is_known_by_its_width_where_lines_are_drawn_in_turn():
    rows = [(50, 0, "Item"), (250, 0, "Count"), (400, 0, "Price")]
    rows += [(50, 1, "Brass Reading Lamp With Green"), (250, 1, "2"), (400, 1, "9.50"), (50, 2, "Shade")]
    rows += [(50, 3, "Desk"), (250, 3, "4"), (400, 3, "80.00"), (50, 4, "Services")]
    rows += [(50, 5, "Delivery"), (400, 5, "5.00")]
    assert text_of(pdf(rows)).split("\n")[1:] == [
        "Brass Reading Lamp With Green Shade\t2\t9.50",
        "Desk\t4\t80.00",
        "Services\t\t",
        "Delivery\t\t5.00",
    ]


def test_a_note_in_other_type_stays_below_its_row():
    def draw(canvas):
        write(canvas, [(50, 0, "Code"), (120, 0, "Item"), (400, 0, "Price"), (50, 1, "A-1"), (120, 1, "Lamp")])
        canvas.setFont("Times-Italic", 12)
        write(canvas, [(120, 2, "Ships in May")])
        canvas.setFont("Helvetica", 12)
        write(canvas, [(400, 1, "9.50")])

    assert text_of(pdf(draw)) == "Code\tItem\tPrice\nA-1\tLamp\t9.50\n\tShips in May\t"


def test_a_heading_that_wraps_upwards_is_one_row_with_the_others():
    rows = [(250, 0, "Unit"), (400, 0, "Net"), (50, 1, "Item"), (250, 1, "price"), (400, 1, "amount")]
    rows += [(50, 3, "Lamp"), (250, 3, "9.50"), (400, 3, "19.00"), (50, 5, "Desk"), (250, 5, "80"), (400, 5, "80.00")]
    assert text_of(pdf(rows)) == "Item\tUnit price\tNet amount\nLamp\t9.50\t19.00\nDesk\t80\t80.00"


def test_a_border_parts_cells_that_nearly_touch():
    def draw(canvas):
        canvas.drawRightString(198, 800, "Tax")
        canvas.drawString(202, 800, "7.00")
        canvas.line(200, 790, 200, 815)

    assert text_of(pdf(draw)) == "Tax\t7.00"


def test_hebrew_is_read_from_the_right_with_its_numbers_and_latin_words_in_place():
    def draw(canvas):
        canvas.setFont("DejaVu", 12)
        canvas.drawRightString(500, 800, "7310 Acme Tools " + "הזמנה מאת"[::-1])
        for y, row in (770, ["פריט"[::-1], "כמות"[::-1], "מחיר"[::-1]]), (755, ["כסא עץ"[::-1], "2", "1,250.00"]):
            for x, cell in zip((500, 350, 200), row, strict=True):
                canvas.drawRightString(x, y, cell)
        canvas.drawRightString(500, 650, "(17% " + "מע״מ"[::-1] + ") 90.50 :" + "לתשלום"[::-1])

    assert text_of(pdf(draw)).split("\n") == [
        "הזמנה מאת Acme Tools 7310",
        "פריט\tכמות\tמחיר",
        "כסא עץ\t2\t1,250.00",
        "לתשלום: 90.50 (מע״מ 17%)",
    ]


def test_arabic_comes_as_plain_letters_in_reading_order():
    def draw(canvas):
        canvas.setFont("DejaVu", 12)
        total = "\ufe8d\ufef9\ufe9f\ufee4\ufe8e\ufedf\ufef2"  # Shaped, and with a ligature.
        canvas.drawRightString(500, 800, f"2025/03/14 ٤٥٠ :{total[::-1]}")

    assert text_of(pdf(draw)) == "الإجمالي: ٤٥٠ 2025/03/14"


def test_a_hebrew_name_in_an_english_line_stays_in_its_place():
    spellings = ["Supplier", "name:", "ץע", "תיב", "invoice", "42"]
    words = [Word(text, 30 * at, 0, 30 * at + 27, 10, (0, 0, 0, 0)) for at, text in enumerate(spellings)]
    assert page_of([Layer(words)]).text == "Supplier name: בית עץ invoice 42"
