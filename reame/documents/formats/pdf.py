"""Read a PDF with PDFium, which is built without JavaScript."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import pypdfium2
from pypdfium2 import raw

from reame.documents import limits
from reame.documents.document import Page
from reame.documents.formats import kinds, pdf_annotations, pdf_pictures
from reame.documents.formats.pdf_objects import Objects
from reame.documents.formats.pdf_page import PageReader
from reame.documents.formats.source import MissingLibrary, Source
from reame.errors import InvalidRequest

_PORTFOLIO = re.compile(rb"/Collection\s*(<<|\d+ \d+ R)")
_FOR_PROGRAMS = ".xml", ".json", ".joboptions"  # Such as the data of an electronic invoice.


def pages_of(source: Source) -> list[Page]:
    """A portfolio shows the files that it holds, after its cover. Other PDFs do not show what is attached to them."""
    with _opened(source) as pdf:
        pages = _own_pages(pdf, source)
        attachments = [pdf.get_attachment(at) for at in range(pdf.count_attachments())]
        if attachments and _PORTFOLIO.search(source.data):
            for attachment in attachments:
                pages += _attached_pages(attachment, source)
                limits.check(len(pages), limits.PAGES, f"{source.name} has at least {{}} pages")
        else:
            names = (attachment.get_name() for attachment in attachments)
            source.omissions += [
                f"The attached file {name} is not read. Save it as a file of its own."
                for name in names
                if not name.lower().endswith(_FOR_PROGRAMS)
            ]
        return pages


def picture_of(source: Source, number: int, long_side: int) -> Any:
    with _opened(source) as pdf:
        if not 1 <= number <= len(pdf):
            raise InvalidRequest(f"{source.name} has no page {number} to show.")
        with closing(pdf[number - 1]) as page:
            pdf_pictures.check_sizes(Objects(page), source.name)
            return page.render(scale=long_side / max(page.get_size())).to_pil().copy()


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    try:
        pdf = pypdfium2.PdfDocument(source.data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InvalidRequest(f"{source.name} is locked with a password. Save a copy without it.") from error
        raise
    with closing(pdf):
        limits.check(len(pdf), limits.PAGES, f"{source.name} has {{}} pages")
        if _is_only_xfa(pdf):
            raise InvalidRequest(
                f"{source.name} is an XFA form, which only Adobe's programs can show. Print it to a PDF from one."
            )
        pdf.init_forms()
        yield pdf


def _is_only_xfa(pdf: Any) -> bool:
    """Whether the PDF is an XFA form with no ordinary pages or fields. Its one page then says "Please wait..."."""
    kind = pdf.get_formtype()
    if kind == raw.FORMTYPE_XFA_FOREGROUND and len(pdf) == 1:
        with closing(pdf[0]) as page:
            return not raw.FPDFPage_GetAnnotCount(page)
    return bool(kind == raw.FORMTYPE_XFA_FULL)


def _own_pages(pdf: Any, source: Source) -> list[Page]:
    has_layers = b"/OCProperties" in source.data
    pages, characters, lost = [], 0, 0
    for at in range(len(pdf)):
        limits.start_page()
        page = pdf[at]
        if (entries := pdf_annotations.flatten(pdf, page)) is not None:
            page.close()
            page = pdf[at]
        with closing(page):
            reader = PageReader(page, at + 1, source)
            pages.append(reader.read(entries or [], has_layers))
        lost += reader.is_lost
        characters += len(pages[-1].text)
        limits.check(characters, limits.CHARACTERS, f"{source.name} has at least {{}} characters")
    if pages and lost == len(pages):  # A stamp alone would pass for the document.
        raise InvalidRequest(f"{source.name} cannot be read. {source.omissions.pop()}")
    return pages


def _attached_pages(attachment: Any, source: Source) -> list[Page]:
    name = attachment.get_name()
    try:
        attached = source.part(bytes(attachment.get_data()), name)
        source.spend(len(attached.data), "MB unpacked", limits.UNPACKED_MB, 1 << 20)
        texts = kinds.pages_of(attached)
    except MissingLibrary:
        raise
    except (InvalidRequest, pypdfium2.PdfiumError) as error:
        source.omissions.append(f"The attachment {name} could not be read: {error}")
        return []
    first, *rest = texts or [""]
    return [Page(f"Attachment: {name}\n{first}"), *map(Page, rest)]
