from email.message import EmailMessage

import pytest

from reame.documents import limits
from reame.errors import InvalidRequest


def mail(plain, html):
    message = EmailMessage()
    message.set_content(plain)
    message.add_alternative(html, subtype="html")
    return message


@pytest.mark.parametrize(
    ("plain", "html", "text"),
    [
        ("Your program cannot show this message, which is in HTML. " * 5, "<p>Due 5", "Due 5"),
        ("Due 40 25", "<p>Due <s>40</s> 25", "Due 25"),
        ("Due 5", "<p> ", "Due 5"),
    ],
)
def test_the_html_is_read_unless_it_is_empty(parse, plain, html, text):
    assert parse("a.eml", bytes(mail(plain, html))) == (text, [])


def test_a_pasted_picture_is_read_in_its_place_and_once(parse, png):
    html = "Above<img src='cid:A%40b'>Below<img src='cid:icon' width=20><p hidden><img src='cid:old'>"
    message = mail("Above", html)
    for identity in "a@b", "icon", "old":
        message.get_payload(1).add_related(png, "image", "png", cid=f"<{identity}>")
    assert parse("a.eml", bytes(message)) == ("Above\npicture 400x300\nBelow", [])


def test_a_picture_that_the_body_does_not_name_follows_it_and_a_lost_one_is_named(parse, png):
    message = mail("See", "See<img src='cid:gone'>")
    message.get_payload(1).add_related(png, "image", "png", cid="<other>")
    text, omissions = parse("a.eml", bytes(message))
    assert text == "See\n\n\fAttachment: unnamed.png\npicture 400x300"
    assert omissions == ["The picture cid:gone is not in the file, and nothing is fetched."]


def test_a_saved_page_brings_its_style_sheet(parse):
    message = EmailMessage()
    message.set_content("<link rel=stylesheet href=a.css><p class=old>9<p>5", subtype="html")
    message.add_related(".old{display:none}", subtype="css", headers=["Content-Location: http://shop.example/a.css"])
    assert parse("a.mht", bytes(message)) == ("5", [])


def test_flowed_lines_are_joined(parse):
    text = "Content-Type: text/plain; format=flowed; delsp=yes\n\nINV-20 \n17 is due\n-- \nFen"
    assert parse("a.eml", text)[0] == "INV-2017 is due\n-- \nFen"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Content-Type: multipart/mixed; boundary=x\n\n" + "--x\n\na\n" * 5000, "at least 2,001 parts"),
        ("Content-Type: message/rfc822\n\n" * 5000, "a part within 51 others"),
        ("Content-Type: text/plain" + "; a=b" * 50_000 + "\n\na", "a header of 244 kB"),
    ],
    ids=range(3),
)
def test_a_mail_that_would_cost_too_much_is_refused(parse, content, cause):
    with pytest.raises(InvalidRequest, match=f"{cause}, and the limit is"):
        parse("a.eml", content)


def test_attachments_share_one_limit(parse, monkeypatch):
    monkeypatch.setattr(limits, "TAGS_AND_ATTRIBUTES", 100)
    message = EmailMessage()
    message.set_content("See")
    for name in "one.html", "two.html":
        message.add_attachment("<b>" * 60 + "Due", subtype="html", filename=name)
    text, [omission] = parse("a.eml", bytes(message))
    assert text.endswith("one.html\nDue\fAttachment: two.html\n(It could not be read.)")
    assert omission.startswith("two.html comes to at least 120 tags and attributes")
