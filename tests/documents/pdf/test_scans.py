import socket

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageDraw
from reportlab.lib.utils import ImageReader

from reame.documents import limits
from reame.documents.formats import kinds, ocr, ocr_models
from reame.documents.formats.source import Source
from reame.documents.read import read_bytes
from reame.errors import InvalidRequest
from tests.documents.pdf.making import column, pdf, raw_pdf, saved, scan, shown, stream, text_of, write

RECEIPT = "Fen Hardware", "Receipt 20931", "Paid: 18.75"
RUSSIAN = "Магазин Берёза", "Чек от 5 июня", "Всего к уплате 310"


@pytest.fixture
def read_here(monkeypatch):
    """In this process, so that a test can change the reader."""
    monkeypatch.setattr(limits, "start_page", lambda: None)
    return lambda content, name: kinds.pages_of(Source(content, name, "utf-8"))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 3])
def test_a_scanned_table_is_read_whichever_way_up(degrees):
    items = column(50, "Item", "Lamp", "Desk") + column(150, "Count", "2", "4") + column(230, "Price", "9.50", "80.00")
    picture = pypdfium2.PdfDocument(pdf(items))[0].render(scale=2, crop=(30, 740, 300, 10)).to_pil()
    picture = picture.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    document = read_bytes(saved(picture), "a.png")
    assert (document.text, document.omissions) == ("Item\tCount\tPrice\nLamp\t2\t9.50\nDesk\t4\t80.00", [])


def test_a_pasted_picture_is_read_in_its_place_among_the_text():
    stamp = "Scanned at the records office, where this copy was made from the paper original and then checked by hand."

    def draw(canvas):
        write(canvas, [(50, 0, "Expenses"), (10, 40, stamp)])
        canvas.drawImage(ImageReader(scan(*RECEIPT)), 50, 500, 210, 64)

    assert text_of(pdf(draw)).split("\n") == ["Expenses", *RECEIPT, stamp]


def test_a_font_that_does_not_name_its_letters_is_read_by_its_shapes():
    codes = {letter: f"{code:02x}" for code, letter in enumerate("Paidto", 14)}
    names = " ".join(f"/{letter}" for letter in codes)
    private = " ".join(f"<{code}> <e0{code}>" for code in codes.values())
    table = stream(f"1 begincodespacerange <00> <ff> endcodespacerange 6 beginbfchar {private} endbfchar")
    encoding = f"<< /Differences [14 {names}] >>"
    font = f"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding {encoding} /ToUnicode 7 0 R >>"
    spelt = "".join(codes[letter] for letter in "Paid"), "".join(codes[letter] for letter in "to")
    content = f"BT /G 12 Tf 50 700 Td [<{spelt[0]}> -300 <{spelt[1]}>] TJ ET {shown(50, 680, 'Fen Hardware')}"
    document = raw_pdf(content, "", "", font, table).replace(b"/F 5 0 R", b"/F 5 0 R /G 6 0 R")
    assert text_of(document) == "Paid to\nFen Hardware"


def test_a_logo_is_not_read(read_here, monkeypatch):
    logo = Image.new("RGB", (420, 96), "teal")
    logo.paste(scan("Fen Hardware Stores", width=260), (150, 16))
    ImageDraw.Draw(logo).ellipse((20, 10, 100, 90), "orange")

    def draw(canvas):
        canvas.drawImage(ImageReader(logo), 50, 770, 210, 48)
        canvas.drawString(50, 700, "Invoice")

    monkeypatch.setattr(ocr, "read", lambda pixels: pytest.fail("OCR was run"))
    assert read_here(pdf(draw), "a.pdf") == ["Invoice"]


def test_ticks_in_a_scan_are_read():
    picture = scan("Send the parcel by", "☐ Air   ☒ Sea", "☑ Rail")
    assert text_of(saved(picture), "a.png").split() == [
        "Send",
        "the",
        "parcel",
        "by",
        "[",
        "]",
        "Air",
        "[x]",
        "Sea",
        "[x]",
        "Rail",
    ]


def test_a_long_receipt_loses_no_line():
    lines = [f"Nail {number}" for number in range(110, 210)]
    assert text_of(saved(scan(*lines, size=18, width=260)), "a.png").split("\n") == lines


@pytest.mark.parametrize(
    "lines",
    [
        RUSSIAN,
        ("Απόδειξη λιανικής", "Σύνολο πληρωμής 31"),
        ("Phiếu thu tiền điện", "Số tiền phải trả 310"),
        ("חשבונית מס קבלה", "סכום לתשלום 310"),
    ],
    ids=["Cyrillic", "Greek", "Vietnamese", "Hebrew"],
)
def test_a_script_that_ocr_does_not_know_fails_by_name(lines):
    with pytest.raises(InvalidRequest, match=r"a\.png, OCR cannot read the script"):
        text_of(saved(scan(*lines)), "a.png")


def test_a_scan_that_cannot_be_read_is_an_omission_or_fails_if_there_is_no_more():
    def draw(canvas):
        canvas.drawImage(ImageReader(scan(*RUSSIAN)), 50, 500, 210, 64)
        canvas.drawString(280, 30, "Page 2")

    document = read_bytes(pdf(column(50, "Cover letter"), draw), "a.pdf")
    assert document.pages == ["Cover letter", "Page 2"]
    assert [omission[:37] for omission in document.omissions] == ["On page 2, OCR cannot read the script"]
    with pytest.raises(InvalidRequest, match="OCR cannot read the script"):
        text_of(pdf(draw))


def test_sixteen_bits_and_a_clear_background_are_read():
    grey = scan("Paid: 18.75", width=160)
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    clear = Image.merge("LA", [Image.new("L", grey.size), grey.point(lambda value: 255 - value)])
    assert text_of(saved(deep), "a.png") == text_of(saved(clear), "a.png") == "Paid: 18.75"


@pytest.mark.parametrize(("content", "cause"), [(None, "cannot be read"), (b"other", "is damaged or was changed")])
def test_a_missing_or_altered_model_is_named_and_not_fetched(read_here, monkeypatch, tmp_path, content, cause):
    if content:
        (tmp_path / ocr_models.DETECTOR[0]).write_bytes(content)
    monkeypatch.setattr(ocr_models, "FOLDER", tmp_path)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a host was looked up"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    ocr_models._loaded.cache_clear()
    with pytest.raises(InvalidRequest, match=f"OCR's model .* {cause}.* pip install"):
        read_here(saved(scan(cause)), "a.png")
