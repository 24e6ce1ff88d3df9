import io

import pypdfium2
import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader

from reame.documents.read import read_bytes
from reame.errors import InvalidRequest
from tests.documents.pdf.making import column, pdf, raw_pdf, shown, stream, text_of, write

CAPTION, OLD, NEW = shown(50, 700, "Due:"), shown(80, 700, "990.00"), shown(81, 700, "12.40")
COVER = "78 696 60 16 re f "


@pytest.mark.parametrize(
    ("content", "page"),
    [
        (shown(50, 200, "Due: 990.00"), "/CropBox [0 400 595 842]"),
        (shown(700, 700, "990.00"), ""),
        (f"{OLD} 1 g {COVER} 0 g", ""),
        (f"{shown(50, 600, 'Old: 990.00')} 0 g 40 590 200 30 re f", ""),
        (f"{OLD} q 60 0 0 16 78 696 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \xff EI Q", ""),
        (f"1 g {shown(50, 600, '990.00')} 0 g", ""),
        (f"0 0 0.5 rg 40 590 200 30 re f {shown(50, 600, '990.00')} 0 g", ""),
        (f"q 3 Tr {shown(50, 600, '990.00')} Q", ""),
        (f"q 0 0 9 9 re W n {shown(50, 600, '990.00')} Q", ""),
        ("BT /F 0.1 Tf 50 600 Td (990.00) Tj ET", ""),
        (f"{shown(50, 600, '990.00')} 49 604 m 88 604 l S", ""),
        (f"/OC /Layer BDC {shown(50, 600, '990.00')} EMC", ""),
    ],
    ids=[
        "cropped",
        "outside",
        "whited-out",
        "redacted",
        "patched",
        "white",
        "blended",
        "unpainted",
        "clipped",
        "tiny",
        "struck",
        "layer",
    ],
)
def test_what_a_viewer_does_not_show_is_left_out(content, page):
    layers = "/OCProperties << /OCGs [6 0 R] /D << /OFF [6 0 R] >> >>" if "/OC" in content else ""
    assert text_of(raw_pdf(f"{CAPTION} {content} {NEW}", page, layers, "<< /Type /OCG /Name (Old) >>")) == "Due: 12.40"


@pytest.mark.parametrize(
    "content",
    [
        f"0 g {COVER} 1 g {NEW}",
        f"{NEW} 70 690 80 30 re 74 694 72 22 re f*",
        f"{NEW} 80 698 m 112 698 l S",
        f"{NEW} 0 704 m 595 704 l S",
    ],
    ids=["white on black", "framed", "underlined", "crossed by a border"],
)
def test_what_a_viewer_shows_is_kept(content):
    assert text_of(raw_pdf(CAPTION + content)) == "Due: 12.40"


def test_only_the_covered_part_of_a_line_is_left_out():
    assert text_of(raw_pdf(f"{shown(50, 700, 'Due: 990.00')} 1 g {COVER} 0 g {NEW}")) == "Due: 12.40"


def letter_by_letter(canvas, text, spacing=0.0, again=0.0):
    x = 50
    for letter in text:
        canvas.drawString(x, 700, letter)
        if again:
            canvas.drawString(x + again, 700, letter)
        x += canvas.stringWidth(letter) + spacing


@pytest.mark.parametrize(
    "draw",
    [
        lambda canvas: letter_by_letter(canvas, "Bill 1100.50", spacing=2.5),
        lambda canvas: letter_by_letter(canvas, "Bill 1100.50", again=0.4),
        lambda canvas: canvas.drawString(50, 700, "Bill 1100.50", charSpace=3),
        lambda canvas: [canvas.drawString(50 + shift, 700 - shift, "Bill 1100.50") for shift in (0, 0.5, 1)],
    ],
    ids=["spaced", "doubled letters", "tracked", "overprinted"],
)
def test_spaced_and_doubled_letters_make_their_words(draw):
    assert text_of(pdf(draw)) == "Bill 1100.50"


def test_an_accent_that_is_drawn_apart_joins_its_letter():
    content = r"BT /F 12 Tf 50 700 Td [(Caf) -112 (\264) 444 (e M) (u) 444 (\250) -112 (hle, it\264s 2^3)] TJ ET"
    assert text_of(raw_pdf(content)) == "Café Mühle, it\xb4s 2^3"


def test_raised_digits_stay_apart_from_the_number_before_them():
    raised = "/F 7 Tf 4 Ts ({}) Tj /F 12 Tf 0 Ts"
    content = f"BT /F 12 Tf 50 700 Td (Net 830) Tj {raised.format(2)} ( or $24) Tj {raised.format(95)} ( each) Tj ET"
    assert text_of(raw_pdf(content)) == "Net 830² or $24⁹⁵ each"


def test_a_watermark_and_a_note_up_the_margin_come_after_the_page():
    def draw(canvas):
        write(canvas, column(50, "One line of text", "And another one"))
        canvas.rotate(45)
        canvas.drawString(540, 430, "PAID")
        canvas.rotate(45)
        canvas.drawString(760, -30, "Copy 2")

    assert text_of(pdf(draw)) == "One line of text\nAnd another one\nCopy 2\nPAID"


def test_each_field_stands_beside_its_caption():
    def draw(canvas):
        form = canvas.acroForm
        write(canvas, [(50, 0, "Sender:"), (50, 2, "Carrier:"), (50, 4, "Town:"), (50, 6, "Money:")])
        for line, value in (0, "Quill Ltd"), (2, ""), (4, "Oslo"):
            form.textfield(value=value, x=120, y=794 - 15 * line, height=18)
        form.choice(value="NOK", options=["EUR", "NOK"], x=120, y=704, height=18)
        write(canvas, [(70, 12, "Air"), (70, 14, "Sea"), (70, 16, "Paid"), (70, 18, "Owed")])
        form.checkbox(checked=False, x=50, y=618, size=12)
        form.checkbox(checked=True, x=50, y=588, size=12)
        form.radio(name="state", value="paid", selected=True, x=50, y=558, size=12)
        form.radio(name="state", value="owed", selected=False, x=50, y=528, size=12)

    fields = "Sender:\tQuill Ltd\nCarrier:\t\nTown:\tOslo\nMoney:\tNOK"
    assert text_of(pdf(draw)) == fields + "\n[ ] Air\n[x] Sea\n[x] Paid\n[ ] Owed"


def test_boxes_that_are_drawn_as_shapes_are_ticks_too():
    boxes = "".join(
        f"50 {y} 10 10 re S {shown(66, y, text)}" for y, text in ((700, "Air"), (680, "Sea"), (660, "Rail"))
    )
    assert (
        text_of(raw_pdf(boxes + "52 685 m 54 682 l 58 688 l S " + shown(51, 661, "X"))) == "[ ] Air\n[x] Sea\n[x] Rail"
    )


def test_a_list_gives_only_what_is_chosen():
    def draw(canvas):
        write(canvas, [(50, 0, "Size:")])
        canvas.acroForm.listbox(value="Large", options=["Small", "Large"], x=120, y=770, height=40)

    assert text_of(pdf(draw)) == "Size:\tLarge"


LOOKS = stream(shown(2, 4, "Ada Holm"), "/Subtype /Form /BBox [0 0 150 18] /Resources << /Font << /F 5 0 R >> >>")


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ("/Subtype /FreeText /AP << /N 7 0 R >>", "Signed:\tAda Holm"),
        ("/Subtype /FreeText /Contents (Ada Holm)", "Signed:\tAda Holm"),
        ("/Subtype /Stamp /AP << /N 7 0 R >>", "Signed:\tAda Holm"),
        ("/Subtype /Widget /FT /Tx /T (name) /V (Ada Holm)", "Signed:\tAda Holm"),
        ("/Subtype /Widget /FT /Tx /T (name) /V (AH42) /Ff 16777216 /MaxLen 4 /DA (/F 12 Tf)", "Signed:\tAH42"),
        ("/Subtype /FreeText /AP << /N 7 0 R >> /F 32", "Signed:"),
    ],
)
def test_what_is_typed_onto_a_page_is_read(annotation, expected):
    form = "/AcroForm << /Fields [6 0 R] >>" if "Widget" in annotation else ""
    annotation = f"<< /Type /Annot /Rect [120 816 270 834] {annotation} >>"
    assert text_of(raw_pdf(shown(50, 820, "Signed:"), "/Annots [6 0 R]", form, annotation, LOOKS)) == expected


@pytest.mark.parametrize("entry", ["/NeedsRendering true", ""])
def test_an_xfa_form_fails_by_name(entry):
    form = raw_pdf(shown(50, 700, "Please wait..."), "", f"/AcroForm << /XFA 6 0 R >> {entry}", stream("<xdp/>"))
    with pytest.raises(InvalidRequest, match=r"a\.pdf is an XFA form"):
        text_of(form)


def with_attachments(catalog):
    document = pypdfium2.PdfDocument(raw_pdf(shown(50, 700, "Cover"), "", catalog))
    for name, content in ("bill.pdf", pdf(column(50, "Bill"))), ("data.xml", b"<a/>"), ("old.doc", b"\xd0\xcf"):
        document.new_attachment(name).set_data(content)
    document.save(file := io.BytesIO())
    return read_bytes(file.getvalue(), "a.pdf")


def test_the_files_of_a_portfolio_are_read():
    found = with_attachments("/Collection << >>")
    assert found.pages[:2] == ["Cover", "Attachment: bill.pdf\nBill"]
    assert ["old.doc could not be read" in omission for omission in found.omissions] == [True]


def test_other_attached_files_are_named_unless_they_are_for_programs():
    found = with_attachments("")
    assert (found.pages, [omission.split()[3] for omission in found.omissions]) == (["Cover"], ["bill.pdf", "old.doc"])


@pytest.mark.parametrize("is_painted", [False, True])
def test_a_scan_with_a_text_layer_is_read_from_that(is_painted):
    def draw(canvas):
        canvas.drawString(50, 700, "As the scanner read it", mode=0 if is_painted else 3)
        canvas.drawImage(ImageReader(Image.new("L", (60, 80), 240)), 0, 0, 595, 842)

    assert text_of(pdf(draw)) == "As the scanner read it"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (shown(0, 700, "a" * 30_000) + "".join(shown(0, y, "b" * 30_000) for y in range(0, 600, 100)), "characters"),
        ("q 500 0 0 500 0 0 cm BI /W 20000 /H 20000 /BPC 1 /CS /G /F /AHx ID 00> EI Q", "400 megapixels"),
    ],
    ids=["characters", "pixels"],
)
def test_a_small_pdf_cannot_ask_for_much(content, cause):
    with pytest.raises(InvalidRequest, match=f"{cause}, and the limit is"):
        text_of(raw_pdf(content))
