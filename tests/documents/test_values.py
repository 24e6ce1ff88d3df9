import pytest

from reame.documents.values import agreed_date_order, check_locale, dates, find, numbers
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


@pytest.mark.parametrize(
    "written",
    [
        *("£52.50 CR", "52.50CR", "52,50 EUR Cr", "CR £52.50", "£52.50 (CR)", "₹52.50 CR", "52.50 €-", "52.50- €"),
        *("52.50-€", "52,50 EUR-", "52.50 -", "52.50–", "- £52.50", "- 52.50", "− 52.50", "£ -52.50", "£- 52.50"),
        *("EUR-52.50", "-R$ 52,50", "‑52.50", "(52.50 EUR)", "(USD 52.50)", "£(52.50)", "( 52.50 )", "<52.50>"),
        *("▲52.50", "minus £52.50", "(52,50 zł)"),
    ],
)
@pytest.mark.parametrize("label", ["Balance\t", "Balance: ", ""])
def test_a_negative_amount_keeps_its_sign(label, written):
    assert values(numbers(f"Note\n{label}{written}\nThanks")) == [-52.5]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Due\t2,600-\t(2,600)\t(£26)\t26-\t(26)\t£26 CR\t-2.600,-", [-2600, -2600, -26, -26, -26, -26, -2600]),
        ("Lamp - £9.50", [9.5]),
        ("- £9.50 for a lamp", [9.5]),
        ("£10 - £20, 10 €-20 €, 10 € - 20 €, £10-£20", [10, 20] * 4),
        ("Discount\t-\t9.50", [9.5]),
        ("five hundred dollars ($500.00)", [500, 500]),
        ("(1) Call (020) 7946", [1, 20, 7946]),
        ("3- and 4-room flats", [3, 4]),
        ("9.50 CR CARD, 9.50 DR, 9.50 CREAM, ¥2,600-", [9.5, 9.5, 9.5, 2600]),
        ("The total is 2.600,- € or CHF 2'600.– or Rs 2,600/- or 2 600:- or 26,--", [2600, 2600, 2600, 2600, 26]),
        ("$24⁹⁵, 24⁹⁵ €, 2600¹, 24.95², 10¹²", [24.95, 24.95, 2600, 24.95, 10]),
    ],
)
def test_a_dash_a_bracket_or_a_raised_digit_is_read_by_its_place(text, expected):
    assert values(numbers(text)) == expected


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *(("₹2.5 lakh", 250_000), ("Rs. 2.5 Lacs", 250_000), ("₹2.5L", 250_000), ("INR 3 crores", 30_000_000)),
        *(("₹2.5 Cr", 25_000_000), ("1 crore 20 lakh", 12_000_000), ("two lakh fifty thousand", 250_000)),
        *(("2,5 Mio. €", 2_500_000), ("2,5 Millionen", 2_500_000), ("2,5 M€", 2_500_000), ("25 TEUR", 25_000)),
        *(("25 k€", 25_000), ("USD 2.5m", 2_500_000), ("$2.5B", 2_500_000_000), ("$5MM", 5_000_000), ("2.5k", 2500)),
        *(("2,5 млн руб.", 2_500_000), ("3万5000円", 35_000), ("1億2000万円", 120_000_000), ("25 kEUR", 25_000)),
        *(("(£2.5m)", -2_500_000), ("$3.99 T", 3.99), ("25 mm", 25), ("2 L", 2), ("£5 million 12 May", 5_000_000)),
    ],
)
def test_a_magnitude_multiplies_its_number(written, value):
    found = values(numbers(f"Total\t{written}\n"))
    assert found == ([value, 12] if "May" in written else [value])


@pytest.mark.parametrize(
    "written",
    [
        *("14-Oct-24\n1790 Mill Lane", "14 Oct 24\n2010 Mill Lane", "14-Oct-24 2010 Mill Lane", "14 Oct 24\t1990"),
        *("14 Oct 24 1790 Mill Lane", "14-Oct-24 at noon", "Oct-14-24", "14–Oct–2024", "14‑10‑2024", "14-OKT-24"),
        *("14 OKT 24", "14/out/24", "14.X.2024", "14. X. 2024", "14-x-24", "2024.X.14", "14/10-2024", "14 Oct 24¹"),
        *("14/10/2567", "14 ต.ค. 2567", "14 ต.ค. 67", "๑๔ ตุลาคม พ.ศ. ๒๕๖๗", "วันที่ 14/10/67", "令和6年10月14日"),
        *(
            "R6.10.14",
            "民國113年10月14日",
            "113/10/14",
            "ngày 14 tháng 10 năm 2024",
            "14 thg 10, 2024",
            "２０２４／１０／１４",
        ),
        *("١٤/١٠/٢٠٢٤", "14 أكتوبر 2024", "14 באוקטובר 2024", "14 अक्टूबर 2024", "2024 m. spalio 14 d."),
    ],
)
def test_a_date_is_read_in_other_scripts_and_eras_and_beside_other_numbers(written):
    assert values(dates(f"Issued: {written}")) == ["2024-10-14"]


@pytest.mark.parametrize(
    "text", ["14 October\n1790 Mill Lane", "14 Oct 2000.00", "2 X 2000", "11/04/1446", "2081-06-28 B.S.", "192.168.1.1"]
)
def test_other_numbers_and_calendars_make_no_date(text):
    assert dates(text) == []


def test_short_years_and_ranges():
    assert values(dates("1/1/49 1/1/50 1-Jan-99")) == ["2049-01-01", "1950-01-01", "1999-01-01"]
    assert values(dates("2024-01-02–2024-02-03")) == ["2024-01-02", "2024-02-03"]


@pytest.mark.parametrize("locale", ["en_CA", "fr_CA", "en_ZA", "sv_SE"])
def test_a_locale_that_writes_whole_years_first_does_not_move_a_short_one(locale):
    found = [dates(text, locale)[0].value for text in ("27/02/24", "05/02/24", "02/27/24", "2024-02-05")]
    assert found == ["2024-02-27", "2024-02-05", "2024-02-27", "2024-02-05"]


def test_a_given_order_counts_only_where_the_text_and_the_locale_are_silent():
    assert values(dates("05/02/24", order="mdy")) == ["2024-05-02"]
    assert values(dates("05/02/24 $5", order="dmy")) == ["2024-02-05"]
    assert values(dates("05/02/24 27/02/24", order="mdy")) == ["2024-02-05", "2024-02-27"]
    assert values(dates("05/02/24", "en_GB", order="mdy")) == ["2024-02-05"]


def test_texts_agree_on_an_order_only_if_none_shows_the_other():
    assert agreed_date_order(["05/02/24", "02/27/24", "2024-02-27", "version 27.2.10"]) == "mdy"
    assert agreed_date_order(["02/27/24", "27/02/24"]) is None
    assert agreed_date_order(["05/02/24"]) is None
