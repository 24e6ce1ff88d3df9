"""Word files, web pages and mails are read in this process here, with a stand-in for OCR that reports a size."""

import io

import pytest
from PIL import Image

from reame.documents import limits
from reame.documents.formats import image, kinds
from reame.documents.formats.source import Source


@pytest.fixture
def png():
    Image.new("L", (400, 300), "white").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def parse(monkeypatch):
    """Returns a file's text and its omissions."""

    def size_of(data, name, source):
        return "picture {}x{}".format(*Image.open(io.BytesIO(data)).size)

    monkeypatch.setattr(limits, "start_page", lambda: None)
    monkeypatch.setattr(image, "text_of_embedded", size_of)

    def of(name, content):
        source = Source(content if isinstance(content, bytes) else content.encode(), name, "utf-8")
        return "\f".join(kinds.pages_of(source)).strip("\n"), source.omissions

    return of
