"""Make PDFs and scans to read."""

import io
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

from reame.documents.read import read_bytes

# It has Hebrew, Arabic, Cyrillic, Greek and Vietnamese letters.
FONT_FILE = str(Path(find_spec("matplotlib").origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")
pdfmetrics.registerFont(TTFont("DejaVu", FONT_FILE))


def pdf(*sheets, **options):
    """Each sheet is a function that draws, or texts with their places, in the order in which they are drawn."""
    canvas = Canvas(file := io.BytesIO(), **options)
    for sheet in sheets:
        if callable(sheet):
            sheet(canvas)
        else:
            write(canvas, sheet)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def write(canvas, texts):
    for x, line, text in texts:
        canvas.drawString(x, 800 - 15 * line, text)


def column(x, *lines, start=0):
    return [(x, number, text) for number, text in enumerate(lines, start)]


def by_rows(drawn):
    return sorted(drawn, key=lambda each: each[1])


def raw_pdf(content, page="", catalog="", *others):
    """One page, written by hand, whose size is inherited. `others` are the objects from number 6 on."""
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 /MediaBox [0 0 595 842] >>",
        "<< /Type /Page /Parent 2 0 R /Contents 4 0 R"
        f" /Resources << /Font << /F 5 0 R >> /Properties << /Layer 6 0 R >> >> {page} >>",
        stream(content),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        *others,
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF".encode("latin-1")


def stream(content, entries=""):
    return f"<< /Length {len(content)} {entries} >>\nstream\n{content}\nendstream"


def shown(x, y, text):
    return f"BT /F 12 Tf {x} {y} Td ({text}) Tj ET "


def scan(*lines, size=20, width=420):
    picture = Image.new("L", (width, round(1.6 * size * (len(lines) + 1))), "white")
    for number, line in enumerate(lines):
        ImageDraw.Draw(picture).text(
            (size, size * (0.8 + 1.6 * number)), line, font=ImageFont.truetype(FONT_FILE, size)
        )
    return picture


def saved(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def text_of(content, name="a.pdf"):
    return read_bytes(content, name).text
