import pytest

from reame.documents.values import check_locale, dates, find, numbers
from reame.errors import InvalidRequest


def values(candidates):
    return [candidate.value for candidate in candidates]


@pytest.mark.parametrize(
    "written",
    [
        *("2004-03-25", "25/03/2004", "3/25/04", "25.03.04", "25. 3. 2004", "2004/3/25", "20040325", "25032004"),
        *("March 25, 2004", "Mar. 25th 2004", "25 MAR 04", "25-Mar-2004", "25MAR2004", "March 25 ,\n2004"),
        *("25th day of March, 2004", "twenty-fifth day of March 2004", "25. März 2004", "25 mars 2004"),
        *("25 de marzo de 2004", "25 marca 2004", "25 марта 2004", "2004. március 25", "2004年3月25日"),
    ],
)
def test_a_date_is_read_however_it_is_written(written):
    text = f"Signed: {written}."
    [date] = dates(text)
    assert (text[date.start : date.end], date.value) == (written, "2004-03-25")


@pytest.mark.parametrize(
    "text",
    ["March 2004", "on 5 March", "March 5, 12 people", "5 March 10:30", "31/02/2020", "10.1.12.20", "2 SET 10", ""],
)
def test_no_date_is_invented(text):
    assert dates(text) == []


@pytest.mark.parametrize(
    ("text", "locale", "value", "sure"),
    [
        ("03/04/25", "en_US", "2025-03-04", True),
        ("03/04/25", "en-GB", "2025-04-03", True),
        ("03/04/25", "ja_JP", "2003-04-25", True),
        ("03/04/25, due 03/18/25", None, "2025-03-04", True),
        ("03/04/25, due 18/04/25", None, "2025-04-03", True),
        ("03/04/25 (March 4, 2025)", None, "2025-03-04", True),
        ("03/04/25 Merci pour le paiement de $5", None, "2025-04-03", False),
        ("03/04/25 Total $5", None, "2025-03-04", False),
        ("03/04/25", None, "2025-04-03", False),
        ("2025-03-04", "de_DE", "2025-03-04", True),
        ("25/12/20188:13 PM", None, "2018-12-25", True),
    ],
)
def test_the_order_comes_from_the_locale_or_the_document(text, locale, value, sure):
    date = dates(text, locale)[0]
    assert (date.value, date.certainty == 1) == (value, sure)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("47,90 €", [47.9]),
        ("Summe 1 250,00", [1250]),
        ("1\u202f250,5 and CHF 1'250.00", [1250.5, 1250]),
        ("$1,234,567.89 or 1.234.567,89 or ₹1,25,000", [1234567.89, 1234567.89, 125000]),
        ("RM8.70, .50 and 0,125", [8.7, 0.5, 0.125]),
        ("-5, −$3.50, $-2, 4.00- and (7.25)", [-5, -3.5, -2, -4, -7.25]),
        ("3-5 days, A-4, two (2) years, 47,-", [3, 5, 4, 2, 2, 47]),
        ("Bolts 2 100.00", [2, 100]),
        ("twenty-one, two three, one hundred and five, two thousand six hundred", [21, 2, 3, 105, 2600]),
        ("$1.1 million, $2k, 5m", [1100000, 2000, 5]),
        ("on 25.03.2004, someone", []),
        ("9" * 5000, []),
    ],
)
def test_numbers(text, expected):
    assert values(numbers(text)) == expected


@pytest.mark.parametrize(
    ("text", "locale", "value", "sure"),
    [
        ("1.250", "de_DE", 1250, True),
        ("1.250", "en_US", 1.25, True),
        ("1,250", "fr", 1.25, True),
        ("47.90", "de_DE", 47.9, True),
        ("1.250 at 3,50", None, 1250, True),
        ("1.250 at 3.50", None, 1.25, True),
        ("Der Betrag ist 1.250", None, 1250, False),
        ("The amount is 1.250", None, 1.25, False),
        ("1,250", None, 1250, False),
    ],
)
def test_the_decimal_mark_comes_from_the_locale_or_the_document(text, locale, value, sure):
    number = numbers(text, locale)[0]
    assert (number.value, number.certainty == 1) == (value, sure)


@pytest.mark.parametrize("name", ["", "xx_YY", "German", "../de", "de_DE_x_y_z"])
def test_an_unknown_locale_is_refused(name):
    with pytest.raises(InvalidRequest, match="such as de_DE") as refusal:
        check_locale(name)
    assert refusal.value.param == "locale"


@pytest.mark.parametrize(
    ("text", "value", "kind", "expected"),
    [
        ("a table in Gary, IN", "IN", "text", ["IN", "in"]),
        ("a barbecue", "bar", "text", []),
        ("Việt", "Vi", "text", []),
        ("by ACME,\nINC. today", "Acme Inc.", "text", ["ACME,\nINC."]),
        ("Große Straße 5, Café", "grosse strasse 5", "text", ["Große Straße 5"]),
        ("at 12 Harbour Raod, Portsmouth. Tel", "12 Harbour Road Portsmouth", "text", ["12 Harbour Raod, Portsmouth"]),
        ("no. INV-2O17", "INV-2017", "text", ["INV-2O17"]),
        ("no. INV-2018", "INV-2017", "text", []),
        ("for two years", "2 years", "text", ["two years"]),
        ("我住在北京市", "北京", "text", ["北京"]),
        ("anything", " ", "text", []),
        ("03/04/25 or 4 March 2025", "2025-03-04", "date", ["4 March 2025", "03/04/25"]),
        ("18.70 8,70 -8.70", 8.7, "number", ["8,70", "8.70"]),
        ("18.70", "none", "number", []),
    ],
)
def test_find(text, value, kind, expected):
    assert [text[start:end] for start, end in find(text, value, kind)] == expected
