"""Read a PDF with PDFium, which is built without JavaScript. A page with no usable text goes to OCR."""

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

# PDFium puts \x02 for a hyphen that ends a line, and no line break after it.
_WORD = re.compile(r"[^\s\x02]+\x02?")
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
    handle = characters.raw
    drawn = "".join(chr(min(raw.FPDFText_GetUnicode(handle, at), 0x10FFFF)) for at in range(characters.count_chars()))
    words = list(_WORD.finditer(drawn))
    turned = [word for word in words if 0.1 < raw.FPDFText_GetCharAngle(handle, word.start()) < 6.18]
    if 2 * len(turned) > len(words):
        text = drawn.replace("\r\n", "\n").replace("\x02", "\x02\n")
    else:
        aside = set(turned)  # A watermark, or a note up the margin.
        upright = text_of_pieces(_pieces(characters, [word for word in words if word not in aside]))
        text = upright + "\n" + " ".join(word[0] for word in turned)
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text).replace("\x02", "-")
    # PDFium gives a character beyond 16 bits as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


def _pieces(characters: Any, words: list[re.Match[str]]) -> Iterator[Piece]:
    piece = None
    for word in words:
        ends = [characters.get_charbox(at, loose=True) for at in (word.start(), word.end() - 1)]
        lefts, bottoms, rights, tops = zip(*ends, strict=True)
        new = Piece(word[0], min(lefts), -max(tops), max(rights), -min(bottoms), word.start())
        if piece and _continues(piece, new):
            left, right = min(piece.left, new.left), max(piece.right, new.right)
            piece = piece._replace(text=f"{piece.text} {new.text}", left=left, right=right)
            continue
        if piece:
            yield piece
        piece = new
    if piece:
        yield piece


def _continues(piece: Piece, word: Piece) -> bool:
    """On either side, since some scripts run to the left."""
    height = max(piece.height, word.height)
    gap = max(word.left - piece.right, piece.left - word.right)
    return abs(word.middle - piece.middle) < height / 2 and gap <= CELL_GAP * height
