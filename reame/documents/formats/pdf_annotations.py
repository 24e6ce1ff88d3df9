"""Read what was ticked, chosen or typed onto a PDF's page."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from pypdfium2 import raw

from reame.documents.layout.lines import TICKED, UNTICKED, Rectangle

_NOT_ON_THE_PAGE = raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_FILEATTACHMENT
_TICK_BOXES = raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON
_COMB = 1 << 24  # A field with a box for each letter.


class Entry(NamedTuple):
    bounds: Rectangle  # The PDF's own: left, bottom, right and top.
    text: str
    replaces: bool  # Whether it stands for what is drawn there. Otherwise it counts only where nothing is.


def flatten(pdf: Any, page: Any) -> list[Entry] | None:
    """Make the page's fields and annotations a part of it, as it is when it is next loaded. None if it has none."""
    entries: list[Entry] = []
    has_any = False
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, at)
        is_unseen = raw.FPDFAnnot_GetFlags(annotation) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW)
        if is_unseen or raw.FPDFAnnot_GetSubtype(annotation) in _NOT_ON_THE_PAGE:
            raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
        else:
            has_any = True
            entries += _entries(pdf.formenv, annotation)
        raw.FPDFPage_CloseAnnot(annotation)
    if not has_any:
        return None
    # Flattening knows nothing of a size that the page inherits.
    bounds = page.get_bbox()
    page.set_mediabox(*bounds)
    page.set_cropbox(*bounds)
    raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    return entries


def _entries(form: Any, annotation: Any) -> Iterator[Entry]:
    raw.FPDFAnnot_GetRect(annotation, place := raw.FS_RECTF())
    (left, right), (bottom, top) = sorted([place.left, place.right]), sorted([place.bottom, place.top])
    bounds, subtype = (left, bottom, right, top), raw.FPDFAnnot_GetSubtype(annotation)
    if subtype == raw.FPDF_ANNOT_FREETEXT:
        yield Entry(bounds, _string(partial(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")), False)
    if subtype != raw.FPDF_ANNOT_WIDGET:
        return
    state = _string(partial(raw.FPDFAnnot_GetStringValue, annotation, b"AS"))
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation) if form else None
    if kind in _TICK_BOXES or (state and not form):  # Merging PDFs often keeps the boxes and drops their form.
        is_ticked = state != "Off" if state else raw.FPDFAnnot_IsChecked(form, annotation)
        yield Entry(bounds, TICKED if is_ticked else UNTICKED, True)
    elif kind == raw.FPDF_FORMFIELD_LISTBOX:
        options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
        chosen = [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, at)]
        labels = [_string(partial(raw.FPDFAnnot_GetOptionLabel, form, annotation, at)) for at in chosen]
        yield Entry(bounds, ", ".join(labels), True)
    elif kind in (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX):
        flags = raw.FPDFAnnot_GetFormFieldFlags(form, annotation)
        if not flags & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
            value = _string(partial(raw.FPDFAnnot_GetFormFieldValue, form, annotation))
            yield Entry(bounds, value, bool(value and flags & _COMB))


def _string(get: Callable[[Any, int], int]) -> str:
    size = get(None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    get(buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
