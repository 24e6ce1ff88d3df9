"""Read a PDF with PDFium, which is built without JavaScript. A page with no usable text goes to OCR."""

import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pypdfium2
from pypdfium2 import raw

from reame.documents import limits
from reame.documents.formats import ocr
from reame.documents.formats.reading_order import CELL_GAP, Piece, text_of_pieces
from reame.documents.formats.source import Source
from reame.errors import InvalidRequest

# A scan may carry this much real text, such as a page number or the scanner's stamp.
STAMP_CHARACTERS = 100
UPRIGHT = 0.4  # In radians. Slanted letters count as turned a little.

_LAST_HYPHEN = "\x02"  # PDFium's mark for one that ends a line. It puts no line break after it.
_UNMAPPED = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")


def pages_of(source: Source) -> list[str]:
    try:
        pdf = pypdfium2.PdfDocument(source.data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InvalidRequest(f"{source.name} is locked with a password. Save a copy without it.") from error
        raise
    with closing(pdf):
        limits.check(len(pdf), limits.PAGES, f"{source.name} has {{}} pages")
        pdf.init_forms()
        return [_page(pdf, number) for number in range(len(pdf))]


def _page(pdf: Any, number: int) -> str:
    limits.start_page()
    if pdf.formenv:
        # What was typed into a form is not part of the page until then.
        with closing(pdf[number]) as page:
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    with closing(pdf[number]) as page:
        text = _text(page.get_textpage())
        if not _needs_ocr(page, text):
            return text
        picture = page.render(scale=ocr.LONG_SIDE / max(page.get_size())).to_pil()
        return max(ocr.text_of(picture), "" if _is_garbled(text) else text, key=len)


def _is_garbled(text: str) -> bool:
    """A font need not say which letters its shapes are."""
    return 4 * len(_UNMAPPED.findall(text)) > len(text)


def _needs_ocr(page: Any, text: str) -> bool:
    if not text:
        return bool(raw.FPDFPage_CountObjects(page))
    if len(text) > STAMP_CHARACTERS or _is_garbled(text):
        return _is_garbled(text)
    bounds = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(covered > page.get_width() * page.get_height() / 4)


def _text(characters: Any) -> str:
    handle, count = characters.raw, characters.count_chars()
    drawn = [chr(min(raw.FPDFText_GetUnicode(handle, at), 0x10FFFF)) for at in range(count)]
    inked = [at for at in range(count) if not drawn[at].isspace()]
    turned = {at for at in inked if UPRIGHT < raw.FPDFText_GetCharAngle(handle, at) < math.tau - UPRIGHT}
    if 2 * len(turned) > len(inked):
        text = "".join(drawn).replace("\r\n", "\n").replace(_LAST_HYPHEN, "-\n")
    else:
        # A watermark, or a note up the margin.
        aside = "".join(" " * (at - 1 not in turned) + drawn[at] for at in sorted(turned)).strip()
        text = text_of_pieces(_pieces(handle, drawn, [at for at in inked if at not in turned])) + "\n" + aside
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text).replace(_LAST_HYPHEN, "-")
    # PDFium gives a character beyond 16 bits as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


def _pieces(handle: Any, drawn: list[str], places: list[int]) -> Iterator[Piece]:
    """By each character's place, since PDFium may put no space between a cell and the one below it."""
    box, text, first = raw.FS_RECTF(), "", 0
    left = top = right = bottom = 0.0
    for at in places:
        raw.FPDFText_GetLooseCharBox(handle, at, box)
        height = max(top - bottom, box.top - box.bottom)
        # On either side, since some scripts run to the left.
        gap = max(box.left - right, left - box.right)
        if text and abs(box.top + box.bottom - top - bottom) <= height and gap <= CELL_GAP * height:
            text += " " * drawn[at - 1].isspace() + drawn[at]
            left, right = min(left, box.left), max(right, box.right)
            continue
        if text:
            yield Piece(text, left, -top, right, -bottom, first)
        text, first, left, top, right, bottom = drawn[at], at, box.left, box.top, box.right, box.bottom
    if text:
        yield Piece(text, left, -top, right, -bottom, first)
