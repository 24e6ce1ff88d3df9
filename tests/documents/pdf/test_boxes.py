import io

import numpy as np
import pypdfium2
import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader

from reame.documents.read import read, render_page
from reame.errors import InvalidRequest
from tests.documents.pdf.making import column, pdf, saved, scan


def turned_and_cropped(rotation):
    document = pypdfium2.PdfDocument(pdf(column(50, "First"), column(150, "Amount due", "18.75", start=5)))
    document[1].set_cropbox(100, 600, 400, 800)
    document[1].set_rotation(rotation)
    document.save(file := io.BytesIO())
    return file.getvalue()


def photo_on_its_side():
    exif = Image.Exif()
    exif[0x0112] = 6  # A viewer turns it clockwise.
    return saved(scan("Amount due", "18.75", width=200), "JPEG", exif=exif, quality=95)


def pasted():
    picture = ImageReader(scan("Amount due", "18.75", width=200))
    return pdf(lambda canvas: canvas.drawImage(picture, 90, 40, 200, 96), pagesize=(400, 200))


@pytest.mark.parametrize(
    "content",
    [*map(turned_and_cropped, (0, 90, 180, 270)), photo_on_its_side(), pasted()],
    ids=["upright", "90", "180", "270", "photo", "scanned PDF"],
)
def test_the_boxes_hold_the_ink_of_the_rendered_page(tmp_path, content):
    (path := tmp_path / "file").write_bytes(content)
    document = read(path)
    words = document.words(document.text.index("Amount"))
    assert [document.text[word.start : word.end] for word in words] == ["Amount", "due", "18.75"]
    ink = np.array(Image.open(io.BytesIO(render_page(path, words[0].page, 600))).convert("L")) < 128
    all_ink = ink.sum()
    for word in words:
        left, top, right, bottom = np.round(np.multiply(word.box, ink.shape[::-1] * 2)).astype(int)
        assert ink[top:bottom, left:right].mean() > 0.05
        ink[top:bottom, left:right] = False
    assert ink.sum() < 0.05 * all_ink


@pytest.mark.parametrize(
    ("content", "page", "side", "cause"),
    [(b"Typed", 1, 600, "not a PDF or a scan"), (pdf([]), 2, 600, "has no page 2"), (pdf([]), 1, 9000, "long side")],
    ids=["text", "page", "side"],
)
def test_a_page_that_cannot_be_shown_is_named(tmp_path, content, page, side, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InvalidRequest, match=cause):
        render_page(tmp_path / "file", page, side)
