import base64
import io
import os
import signal
import sys
import threading
import zipfile
from email.message import EmailMessage

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image

from reame.cache import texts, upkeep
from reame.cache.folder import CacheFolder
from reame.documents import limits, worker
from reame.documents.folder import files_in
from reame.documents.formats import kinds
from reame.documents.formats.source import Source
from reame.documents.read import read
from reame.errors import InvalidRequest
from tests.documents.pdf.making import column, pdf, saved


@pytest.fixture
def pages(tmp_path):
    def of(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(tmp_path / name, **options).pages

    return of


def saved_word(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def mail(body="See attached.", **attachments):
    message = EmailMessage()
    message["From"], message["Subject"], message["X-Other"] = "Café <a@example.com>", "Größe", "left out"
    message.set_content(body, charset="iso-8859-1", cte="base64")
    for name, content in attachments.items():
        message.add_attachment(content, "application", "octet-stream", filename=name.replace("_", "."))
    return message


def test_pages_are_counted_by_form_feeds(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(column(50, "One"), [], column(50, "Three")))
    document = read(tmp_path / "a.pdf")
    assert document.pages == ["One", "", "Three"]
    assert document.text.count("\f", 0, document.text.index("Three")) + 1 == 3


def test_a_word_file_has_its_tables_headers_and_accepted_changes(pages):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Quill Ltd"
    changes = "<w:del><w:r><w:delText>5</w:delText></w:r></w:del><w:ins><w:r><w:t>7</w:t></w:r></w:ins>"
    control = f"<w:sdt {nsdecls('w')}><w:sdtContent>{changes}</w:sdtContent></w:sdt>"
    document.add_paragraph("Number ")._p.append(parse_xml(control))
    document.add_paragraph().add_run("hidden").font.hidden = True
    for cell, text in zip(document.add_table(2, 2)._cells, ["Red\nlamp", "2", "Desk", "1"], strict=True):
        cell.text = text
    document.add_page_break()
    document.add_paragraph("Two").runs[0]._r.insert(0, parse_xml(f"<w:lastRenderedPageBreak {nsdecls('w')}/>"))
    assert pages("a.docx", saved_word(document)) == ["Quill Ltd\nNumber 7\n\nRed lamp\t2\nDesk\t1", "Two"]


def test_a_web_page_is_what_a_browser_shows(pages, tmp_path):
    (tmp_path / "other.txt").write_text("private")
    page = f"""<meta charset=iso-8859-1><style>p {{}}</style><script>document.write("run")</script>
        <iframe src="{(tmp_path / "other.txt").as_uri()}"></iframe><p hidden>x</p><p style="display: none">y</p>
        <div>Café &amp; 5 €</div><table><tr><td>From<br>Quill<td>To<br>Fen<tr><td>Lamp<td>9.50</table></html>After"""
    assert pages("a.html", page.encode("cp1252")) == ["Café & 5 €\nFrom\nQuill\nTo\nFen\nLamp\t9.50\n\nAfter"]


def test_a_web_page_keeps_its_empty_cells_and_filled_fields(pages):
    page = """<p>Prices<table><tr><td><td>Net<tr><td>Lamp<td>9.50</table>Order<input value=42>
        <input type=hidden value=x><select><option>Oslo<option selected>Rome</select>"""
    assert pages("a.html", page) == ["Prices\n\n\tNet\nLamp\t9.50\n\nOrder 42 Rome"]


def test_the_given_encoding_serves_where_the_stated_one_is_wrong(pages):
    assert pages("a.html", "<meta charset=utf-8>é".encode("cp1252"), encoding="cp1252") == ["é"]
    assert pages("a.eml", "Content-Type: text/plain; charset=unknown-8bit\n\né") == ["é"]


def test_a_mail_has_its_headers_body_and_attachments(pages, caplog):
    message = mail("Grüße", bill_pdf=pdf(column(50, "One"), column(50, "Two")), junk_zip=b"PK\x03\x04\0")
    message.add_attachment(mail("Forwarded"))
    headers = "\n\nFrom: Café <a@example.com>\nSubject: Größe"
    assert pages("a.eml", bytes(message)) == [
        "Grüße" + headers,
        "Attachment: bill.pdf\nOne",
        "Two",
        "Attachment: junk.zip\n(It could not be read.)",
        f"Attachment: unnamed.eml\nForwarded{headers}",
    ]
    assert "a.eml is left out" in caplog.text


def test_a_mail_is_read_as_careless_programs_write_it(pages):
    head = 'From: a@example.com\nCc: "\nContent-Type: multipart/mixed; boundary=x\n\n--x\n\nHello\n--x\n'
    encoded = base64.encodebytes(bytes(mail("Forwarded"))).decode()
    inner = f"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n{encoded}--x\n"
    report = "Content-Type: message/delivery-status\n\nStatus: 5.1.1\n--x--\n"
    assert pages("a.eml", head + inner + report) == [
        'Hello\n\nFrom: a@example.com\nCc: "',
        "Attachment: unnamed.eml\nForwarded\n\nFrom: Café <a@example.com>\nSubject: Größe",
        "Attachment: unnamed\nStatus: 5.1.1",
    ]


@pytest.mark.parametrize("plain", ["The whole message is here", "See HTML"])
def test_a_mail_with_two_bodies_gives_one(pages, plain):
    message = mail(plain)
    message.add_alternative("<p>The whole <b>message</b> is here</p>", subtype="html")
    message.get_payload(1).add_related(b"logo", "image", "png", cid="<logo>")
    [page] = pages("a.eml", bytes(message))
    assert page.partition("\n\n")[0] == "The whole message is here"


def test_a_wrong_name_does_not_hide_the_kind(pages):
    assert pages("a.txt", pdf(column(50, "One"))) == pages("b", "<!DOCTYPE html><p>One") == ["One"]
    assert pages("1234", bytes(mail()))[0].startswith("See attached.\n\nFrom: ")
    assert pages("c.txt", "\ufeffa\r\nb\fc\n") == ["a\nb", "c"]


def unpacks_large():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as package:
        package.writestr("word/document.xml", "")
        package.infolist()[0].file_size = 300 << 20
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", pdf(column(50, "One"))[:300], "is damaged, or is not a PDF"),
        ("a.pdf", pdf(column(50, "One"), encrypt="secret"), "locked with a password"),
        ("a.pdf", pdf([]), "No text was found"),
        ("a.pdf", b"", "is empty"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "locked with a password"),
        ("a.docx", b"PK\x03\x04", "is not a Word file"),
        ("a.docx", unpacks_large(), "unpacks to 300 MB, and the limit is 200 MB"),
        ("a.eml", bytes(mail(a_txt=b"x" * 200))[:-100], "cut short"),
        ("a.html", "<p>é".encode("cp1252"), "--encoding"),
        ("a.jpg", b"\xff\xd8", "is not an image"),
        ("a.png", saved(Image.new("1", (12000, 12000)), "PNG"), "144 megapixels"),
        ("a.rtf", b"{\\rtf1 a}", "cannot read this kind"),
        ("a.dat", b"ab\0\1\2", "control characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(pages, name, content, cause):
    with pytest.raises(InvalidRequest, match=cause) as caught:
        pages(name, content)
    assert name in str(caught.value)


def test_limits_and_a_missing_extra_are_named(pages, monkeypatch):
    monkeypatch.setattr(limits, "start_page", lambda: None)
    monkeypatch.setattr(limits, "PAGES", 1)
    with pytest.raises(InvalidRequest, match="has 2 pages, and the limit is 1"):
        kinds.pages_of(Source(pdf([], []), "a.pdf", "utf-8"))
    monkeypatch.setitem(sys.modules, "reame.documents.formats.pdf", None)
    with pytest.raises(InvalidRequest, match="`documents` extra"):
        kinds.pages_of(Source(bytes(mail(a_pdf=pdf([]))), "a.eml", "utf-8"))
    monkeypatch.setattr(limits, "FILE_MB", 1)
    with pytest.raises(InvalidRequest, match="has 2 MB"):
        pages("a.txt", "a" * (2 << 20))


@pytest.mark.parametrize(("death", "cause"), [(signal.SIGSEGV, "its reader crashed"), (signal.SIGPROF, "took over")])
def test_a_reader_that_dies_fails_one_file(pages, monkeypatch, death, cause):
    ask = worker._Worker.ask
    with monkeypatch.context() as patch, pytest.raises(InvalidRequest, match=cause):
        patch.setattr(worker._Worker, "ask", lambda self, source: self.process.send_signal(death) or ask(self, source))
        pages("a.html", "<p>One")
    assert pages("a.html", "<p>One") == ["One"]


def test_threads_each_get_their_own_file(pages):
    found = {}
    threads = [threading.Thread(target=lambda n=n: found.update({n: pages(f"{n}.html", f"<p>{n}")})) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {n: [str(n)] for n in range(6)}


def test_a_text_is_kept_by_its_content_until_the_cache_is_cleared(pages, tmp_path, monkeypatch):
    cache, parsed, parse = CacheFolder(tmp_path / "cache", 64 << 20), [], worker.parse
    monkeypatch.setattr(worker, "parse", lambda source: parsed.append(source.data) or parse(source))
    for name, text in ("a.html", "one"), ("moved.html", "one"), ("a.html", "two"):
        assert pages(name, text, cache=cache) == [text]
    assert parsed == [b"one", b"two"]
    assert ("documents", "2 texts") in [part[:2] for part in upkeep.usage(cache)]
    upkeep.clear(cache)
    assert (pages("a.html", "two", cache=cache), len(parsed)) == (["two"], 3)


def test_the_least_recently_used_texts_make_room(tmp_path):
    cache = CacheFolder(tmp_path, 8 << 20)
    for number in range(40):
        texts.put(cache, bytes([number]), os.urandom(10_000))
        assert texts.get(cache, b"\0")
    [size] = (part.size for part in upkeep.usage(cache) if part.part == "documents")
    assert (texts.get(cache, b"\1"), size <= cache.budget("texts")) == (None, True)


def test_a_folder_leaves_out_hidden_and_lock_files(tmp_path):
    for name in "b.txt", "a/c.pdf", ".git/d", "~$e.docx", "~WRL0001.tmp", "a/c.pdf:Zone.Identifier":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [name for name, _ in files_in(tmp_path)] == ["a/c.pdf", "b.txt"]
