import io
import zipfile

import docx
import pytest
from PIL import Image, ImageDraw, ImageFont

from reame.documents.read import read
from reame.errors import InvalidRequest

NAMESPACES = 'xmlns:w="w" xmlns:r="r" xmlns:a="a"'


def word(body, files=(), **parts):
    """`parts` are the contents of word/NAME.xml. Each of `files` is related by its own name."""
    files = dict(files) | {f"{name}.xml": f"<w:{name} {NAMESPACES}>{xml}</w:{name}>" for name, xml in parts.items()}
    relations = "".join(f'<Relationship Id="{name}" Target="{name}"/>' for name in files)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        package.writestr("word/document.xml", f"<w:document {NAMESPACES}><w:body>{body}</w:body></w:document>")
        package.writestr("word/_rels/document.xml.rels", f"<Relationships>{relations}</Relationships>")
        for name, content in files.items():
            if content is not None:
                package.writestr(f"word/{name}", content)
    return file.getvalue()


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(*content, properties=""):
    runs = "".join(each if each.startswith("<") else run(each) for each in content)
    return f"<w:p><w:pPr>{properties}</w:pPr>{runs}</w:p>"


def value(tag, text):
    return f'<w:{tag} w:val="{text}"/>'


def field(kind, data=""):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'


def table(*rows):
    def cell(content):
        return f"<w:tc>{content if content.startswith('<') else paragraph(content)}</w:tc>"

    return "<w:tbl>" + "".join(f"<w:tr>{''.join(map(cell, row))}</w:tr>" for row in rows) + "</w:tbl>"


def drawing(name, inches=4, crop=""):
    size = f'<a:extent cx="{inches * 914400}" cy="{inches * 914400}"/>'
    fill = f'<a:fill><a:blip r:embed="{name}"/>{crop}</a:fill>'
    return f"<w:r><w:drawing><a:inline>{size}{fill}</a:inline></w:drawing></w:r>"


def test_text_that_is_hidden_by_a_style_struck_out_or_white_is_left_out(parse):
    styles = f"""<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>
        <w:style w:styleId="Note">{value("basedOn", "Secret")}</w:style>"""
    unseen = value("rStyle", "Note"), "<w:strike/>", "<w:dstrike/>", value("color", "FFFFFF"), value("sz", 2)
    body = paragraph("Due ", *(run("9", each) for each in unseen), "5")
    body += paragraph("9", run("shown", value("vanish", 0)), properties=value("pStyle", "Note"))
    body += paragraph(run("on black", value("color", "FFFFFF")), properties='<w:shd w:fill="000000"/>')
    assert parse("a.docx", word(body, styles=styles)) == ("Due 5\nshown\non black", [])


def test_raised_digits_and_notes_do_not_join_an_amount(parse):
    reference = '<w:r><w:footnoteReference w:id="7"/></w:r>'
    body = paragraph("$24", run("95", value("vertAlign", "superscript")), " or 2600", reference)
    notes = "".join(f'<w:footnote w:id="{n}">{paragraph(text)}</w:footnote>' for n, text in [(6, "Old"), (7, "Net")])
    assert parse("a.docx", word(body, footnotes=notes))[0] == "$24⁹⁵ or 2600⁽¹⁾\n⁽¹⁾ Net"


def control(properties, text):
    return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{run(text)}</w:sdtContent></w:sdt>"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (field("begin", f"<w:checkBox>{value('default', 1)}</w:checkBox>") + field("end"), "[x]"),
        (field("begin", f"<w:checkBox>{value('default', 1)}{value('checked', 0)}</w:checkBox>") + field("end"), "[ ]"),
        (
            field(
                "begin", f"<w:ddList>{value('result', 1)}{value('listEntry', 'A')}{value('listEntry', 'B')}</w:ddList>"
            )
            + field("end"),
            "B",
        ),
        (field("begin") + run("IF a") + field("separate") + run("Oslo") + field("end"), "Oslo"),
        (control(f"<w:checkbox>{value('checked', 1)}</w:checkbox>", "■"), "[x]"),
        (control("<w:showingPlcHdr/>", "Click to enter a date"), ""),
        ('<w:r><w:sym w:font="Wingdings 2" w:char="F052"/><w:sym w:font="Wingdings" w:char="F06F"/></w:r>', "[x][ ]"),
        ('<w:r><w:sym w:font="Symbol" w:char="F02D"/></w:r>', "−"),
        (run("þ", '<w:rFonts w:ascii="Wingdings"/>') + run("☐"), "[x][ ]"),
    ],
    ids=range(9),
)
def test_a_form_shows_what_is_ticked_chosen_or_typed(parse, content, text):
    assert parse("a.docx", word(paragraph("(", content, ")")))[0] == f"({text})"


def test_a_row_is_one_line_with_a_tab_for_each_column(parse):
    wide = f"<w:tcPr>{value('gridSpan', 2)}</w:tcPr>{paragraph('Total')}"
    wrapped = paragraph("Red") + paragraph("lamp " * 50, "<w:r><w:tab/></w:r>", "shade")
    items = table(["", "In", "Out"], [wrapped, "1", ""], [wide, "3"])
    text = f"\tIn\tOut\nRed {'lamp ' * 50}shade\t1\t\nTotal\t\t3"
    assert parse("a.docx", word(items))[0] == text
    assert parse("a.docx", word(table([items + paragraph(), "Aside"])))[0] == f"{text}\nAside"


def test_lists_are_numbered(parse):
    levels = [("decimal", "%1."), ("lowerLetter", "%1(%2)"), ("bullet", "o")]
    defined = "".join(
        f'<w:lvl w:ilvl="{depth}">{value("numFmt", kind)}{value("lvlText", pattern)}</w:lvl>'
        for depth, (kind, pattern) in enumerate(levels)
    )
    numbering = f"""<w:abstractNum w:abstractNumId="0">{defined}</w:abstractNum>
        <w:num w:numId="1">{value("abstractNumId", 0)}</w:num>"""
    body = "".join(
        paragraph("x", properties=f"<w:numPr>{value('ilvl', depth)}{value('numId', 1)}</w:numPr>")
        for depth in (0, 1, 1, 2, 0, 1)
    )
    assert parse("a.docx", word(body, numbering=numbering))[0] == "1. x\n1(a) x\n1(b) x\n• x\n2. x\n2(a) x"


def test_a_header_that_is_switched_off_is_left_out(parse):
    references = '<w:headerReference w:type="first" r:id="a.xml"/><w:headerReference w:type="default" r:id="b.xml"/>'
    file = word(f"{paragraph('Body')}<w:sectPr>{references}</w:sectPr>", a=paragraph("Old"), b=paragraph("New"))
    assert parse("a.docx", file)[0] == "New\nBody"


def test_a_picture_is_read_in_its_place_as_it_is_cropped(parse, png):
    body = paragraph("Above", drawing("a.png", crop='<a:srcRect l="25000" b="50000"/>'), "Below")
    body += paragraph(drawing("a.png", inches=1))
    assert parse("a.docx", word(body, {"a.png": png})) == ("Above\npicture 300x150\nBelow", [])


def test_embedded_parts_are_read_or_named(parse):
    files = {"a.html": "<p>Due 5", "b.docx": word(paragraph("Inner")), "c.rtf": r"{\rtf1 a}", "d.png": None}
    body = "".join(f'<w:altChunk r:id="{name}"/>' for name in list(files)[:3]) + paragraph(drawing("d.png"))
    body += paragraph('<w:r><a:chart r:id="chart.xml"/><a:relIds r:dm="diagram.xml"/></w:r>')
    text, omissions = parse("a.docx", word(body, files, chart="", diagram=paragraph("Step")))
    assert text.split() == ["Due", "5", "Inner", "Step"]
    assert all(name in omission for name, omission in zip(["c.rtf", "d.png", "chart.xml"], omissions, strict=True))


@pytest.mark.parametrize(
    ("repeated", "times", "cause"), [(" ", 51 << 20, "51 MB of markup"), ("<w:p/>", 2_000_000, "tags and attributes")]
)
def test_a_small_file_that_would_take_gigabytes_is_refused(parse, repeated, times, cause):
    with pytest.raises(InvalidRequest, match=f"a.docx comes to at least .*{cause}, and the limit is"):
        parse("a.docx", word(repeated * times))


def test_a_pasted_receipt_goes_through_ocr(tmp_path):
    receipt = Image.new("L", (600, 200), "white")
    lines = "Fen Hardware Ltd\nReceipt number 2291\nTotal paid 18.40"
    ImageDraw.Draw(receipt).text((20, 20), lines, font=ImageFont.load_default(32), spacing=16)
    receipt.save(tmp_path / "receipt.png")
    document = docx.Document()
    document.add_paragraph("My expenses")
    document.add_picture(str(tmp_path / "receipt.png"))
    document.save(tmp_path / "a.docx")
    assert read(tmp_path / "a.docx").text == f"My expenses\n{lines}"
