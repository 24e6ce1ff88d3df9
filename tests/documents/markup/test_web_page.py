import base64

import pytest

from reame.documents import limits
from reame.errors import InvalidRequest


@pytest.mark.parametrize(
    "hidden",
    [
        "<style>.a{display:none}</style><p class='b a'>9",
        "<style>div > #a, q{visibility:hidden}</style><div><p id=a>9</div>",
        "<style>@media screen and (min-width:600px){.a{display:none}}</style><p class=a>9",
        "<style>.a{display:none!important}</style><p class=a style='display:block'>9",
        "<style>.a{position:absolute;clip:rect(0,0,0,0)}</style><p class=a>9",
        "<p style='opacity:0'><b>9</b>",
        "<p style='font-size:0'><b>9</b>",
        "<p style='max-height:0;overflow:hidden'>9",
        "<p style='position:absolute;left:-9999px'>9",
        "<p style='color:#fff'>9",
        "<table bgcolor=navy><td><font color=navy>9</table>",
        "<style>.was{text-decoration:line-through red}</style><p><s>9</s><del>9</del><i class=was>9</i>",
        "<title>9</title><dialog>9</dialog><svg><title>9</title></svg>",
    ],
)
def test_what_a_browser_hides_or_strikes_out_is_left_out(parse, hidden):
    assert parse("a.html", f"{hidden}<p>Total 5") == ("Total 5", [])


@pytest.mark.parametrize(
    "shown",
    [
        "<style>p{display:none} p.a{display:block}</style><p class=a>5",
        "<style>@media print{p{display:none}} @media (max-width:480px){p{display:none}}</style><p>5",
        "<style media=print>p{display:none}</style><style>p:hover,p:no-such{display:none}</style><p>5",
        "<div style='visibility:hidden'><p style='visibility:visible'>5",
        "<div style='font-size:0'><p style='font:bold 14px/0 serif'>5",
        "<div style='background:url(a.png)'><p style='color:white'>5",
        "<link rel=stylesheet href=dark.css><p style='color:white'>5",
        "<body style='display:none'><p style='opacity:0;animation:appear 1s forwards'>5",
        "<font>" * 1500 + "5",
    ],
    ids=range(9),
)
def test_what_a_browser_shows_is_kept(parse, shown):
    assert parse("a.html", shown) == ("5", [])


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("$24<sup>95</sup>, 2600<sup>2</sup>, £5<sup>b</sup>, 4<sup>th</sup>", "$24⁹⁵, 2600², £5(b), 4th"),
        ("<style>.c{vertical-align:super}</style>$24<span class=c>95</span>", "$24⁹⁵"),
        ("<style>.credit::before{content:'-'}</style>Due <b class=credit>5.00</b>", "Due -5.00"),
        ("<input type=radio>Post <input type=radio checked>Van", "[ ] Post [x] Van"),
        ("<label><input type=checkbox checked hidden>Van</label> ☐ Post", "[x] Van [ ] Post"),
        ("<font face=Wingdings>þ</font> Van <i role=checkbox aria-checked=false></i>Post", "[x] Van [ ] Post"),
        ("<ol start=3><li><p>Pay<li>Sign</ol><ul><li>Keep</ul>", "3. Pay\n\n4. Sign\n• Keep"),
        ("<pre>a  b\n  c</pre>d<br><br>e", "a  b\n  c\n\nd\n\ne"),
        ("<div style='display:flex'><b>Total</b><b>5</b></div>", "Total\t5"),
        ("<iframe srcdoc='<p>Total 5'></iframe>", "Total 5"),
    ],
)
def test_text_is_written_as_it_is_shown(parse, html, text):
    assert parse("a.html", html) == (text, [])


def test_a_row_is_one_line_with_a_tab_for_each_column(parse):
    items = """<table><tr><th>Item<th>In<th>Out<tr><td rowspan=2><p>Red<p>lamp<td>1<td><tr><td><td>2
        <tr style="display:none"><td>Old<tr><td colspan=2>Total<td>3<tr><td>End</table>"""
    text = "Item\tIn\tOut\nRed lamp\t1\t\n\t\t2\nTotal\t\t3\nEnd\t\t"
    assert parse("a.html", items)[0] == text
    assert parse("a.html", f"<table><tr><td width=9><td>{items}<td>Aside</table>")[0] == f"{text}\nAside"


def test_a_picture_in_the_page_is_read_and_one_elsewhere_is_named(parse, png):
    address = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    html = f"""Receipt:<img src="{address}"><img src="{address}" width=40><img src=logo.png><img src=t.gif height=1>
        <img src="scan.png?key=secret" width=600 height=800><iframe src="bill.html"></iframe>"""
    assert parse("a.html", html) == (
        "Receipt:\npicture 400x300",
        [f"The {part} is not in the file, and nothing is fetched." for part in ("picture scan.png", "frame bill.html")],
    )


@pytest.mark.parametrize(
    ("html", "cause"),
    [
        ("<b>" * (limits.HTML_TAGS + 1), "HTML tags"),
        ("<table><tr>" + "<td>1" * 2000 + "<tr>" * 2000, "table cells"),
        ("<style>" + " " * (4 << 20), "MB of style sheets"),
    ],
    ids=range(3),
)
def test_a_page_that_would_cost_too_much_is_refused(parse, html, cause):
    with pytest.raises(InvalidRequest, match=f"a.html comes to at least .* {cause}, and the limit is"):
        parse("a.html", html)
