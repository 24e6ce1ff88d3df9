"""Made-up documents in many layouts, each with its fields and its right items. A → stands for a tab."""

from typing import NamedTuple

BOUGHT = {
    "description": {"type": "string", "description": "What was bought, as printed"},
    "quantity": {"type": ["number", "null"], "description": "How many"},
    "amount": {"type": "number", "description": "The line's amount"},
}
TEXT, NUMBER, DATE = {"type": "string"}, {"type": "number"}, {"type": "string", "format": "date"}
MAYBE_NUMBER, MAYBE_TEXT = {"type": ["number", "null"]}, {"type": ["string", "null"]}
IN_AND_OUT = {"date": DATE, "payee": TEXT, "money_in": MAYBE_NUMBER, "money_out": MAYBE_NUMBER}
SIGNED = {"date": DATE, "details": TEXT, "amount": NUMBER}


class Layout(NamedTuple):
    properties: dict
    text: str
    items: list[tuple] | None
    adds_up: bool | None = True


STATEMENT = """Statement for 15 December 2024 to 14 January 2025
Date→Details→Paid out→Paid in→Balance
15 Dec→Balance brought forward→→→1,000.00
16 Dec→Card payment to Marlow Books→20.00→→980.00
→Cash withdrawal→50.00→→930.00
2 Jan→Salary→→2,000.00→2,930.00
3 Jan→Council tax→130.00→→2,800.00
14 Jan→Balance carried forward→→→2,800.00"""
TRANSACTIONS = [
    ("2024-12-16", "Card payment to Marlow Books", -20),
    ("2024-12-16", "Cash withdrawal", -50),
    ("2025-01-02", "Salary", 2000),
    ("2025-01-03", "Council tax", -130),
]

LAYOUTS = {
    "receipt": Layout(
        BOUGHT,
        """   CORNER CAFE
12/03/2025 14:02   Table 4
 2 Flat white @3.10     6.20 A
 1 Total Greek yoghurt  2.45 B
   Extra honey          0.50 A
   Subtotal             9.15
   VAT 20%              1.83
   Total               10.98
   Cash                20.00
   Change               9.02""",
        [("Flat white", 2, 6.2), ("Total Greek yoghurt", 1, 2.45), ("Extra honey", None, 0.5)],
    ),
    "receipt in an unknown language": Layout(
        BOUGHT,
        """Ruisleipä     2,49
Kahvi 500 g   5,95
Omena         1,10
Yhteensä      9,54
Käteinen     10,00
Takaisin      0,46""",
        [("Ruisleipä", None, 2.49), ("Kahvi 500 g", None, 5.95), ("Omena", None, 1.1)],
    ),
    "quantities on their own lines": Layout(
        BOUGHT,
        "BANANAS       0.57\n  3 @ 0.19\nRED ONIONS\n  2 @ 0.99    1.98\nOAT MILK      1.60\nTOTAL         4.15",
        [("BANANAS", 3, 0.57), ("RED ONIONS", 2, 1.98), ("OAT MILK", None, 1.6)],
    ),
    "an item that equals those before it": Layout(
        BOUGHT,
        "Bun      1.00\nTea      1.00\nSoup     2.00\nPie      3.50\nTotal    7.50",
        [("Bun", None, 1), ("Tea", None, 1), ("Soup", None, 2), ("Pie", None, 3.5)],
    ),
    "a scanned receipt with tabs": Layout(
        BOUGHT,
        "Till 4→Anna\n2 Lemonade→5.00\n1 Club sandwich→8.50\nSubtotal→13.50\nTax→1.08\nTotal→14.58",
        [("Lemonade", 2, 5), ("Club sandwich", 1, 8.5)],
    ),
    "whole amounts": Layout(
        BOUGHT,
        "Ramen      ¥900\nGyoza      ¥450\nGreen tea  ¥200\nTotal    ¥1,550",
        [("Ramen", None, 900), ("Gyoza", None, 450), ("Green tea", None, 200)],
    ),
    "a list in a mail": Layout(
        BOUGHT,
        "Hello,\nyour order of 3 May 2025:\n\n- 2 x Desk lamp - $59.80\n- 1 x Cable, 3 m - $7.50\n\nTotal: $67.30",
        [("Desk lamp", 2, 59.8), ("Cable, 3 m", 1, 7.5)],
    ),
    "dot leaders": Layout(
        BOUGHT,
        "Oil change.........45.00\nWiper blades.......18.50\nTotal..............63.50",
        [("Oil change", None, 45), ("Wiper blades", None, 18.5)],
    ),
    "tax after the amount, and a tax table": Layout(
        BOUGHT,
        """Rechnung Nr.→2025-17
Pos.→Art.-Nr.→Bezeichnung→Menge→Einheit→Einzelpreis→Gesamtpreis→MwSt.
1→A-100→Schrauben M6→200→Stk→0,05→10,00→19,00
2→B-220→Fachbuch Statik→1→Stk→1.049,00→1.049,00→7,00
Steuersatz→Netto→Steuer→Brutto
19 %→10,00→1,90→11,90
7 %→1.049,00→73,43→1.122,43
Nettosumme→1.059,00
Rechnungsbetrag→1.134,33""",
        [("Schrauben M6", 200, 10), ("Fachbuch Statik", 1, 1049)],
    ),
    "net, tax and gross": Layout(
        {"product": TEXT, "net_amount": NUMBER, "vat_rate": NUMBER, "vat_amount": NUMBER, "gross_amount": NUMBER},
        """Item→Qty→Price→Net→VAT %→VAT→Total incl. VAT
Toner→2→40.00→80.00→20%→16.00→96.00
Paper→5→4.00→20.00→20%→4.00→24.00
Total→→→100.00→→20.00→120.00""",
        [("Toner", 80, 20, 16, 96), ("Paper", 20, 20, 4, 24)],
    ),
    "French, with discounts and sections": Layout(
        BOUGHT,
        """Réf.→Désignation→Qté→P.U. HT→Remise→Montant HT→TVA
→Fournitures→→→→→
P12→Peinture blanche→10→125,00 €→10 %→1 125,00 €→20 %
P13→Rouleau→2→8,00 €→→16,00 €→20 %
→Sous-total→→→→1 141,00 €→
→Main d'œuvre→→→→→
M01→Pose→3,5 h→40,00 €→→140,00 €→10 %
→Sous-total→→→→140,00 €→
Total HT→1 281,00 €
TVA→242,20 €
Total TTC→1 523,20 €""",
        [("Peinture blanche", 10, 1125), ("Rouleau", 2, 16), ("Pose", 3.5, 140)],
    ),
    "sections with only amounts": Layout(
        BOUGHT,
        """Description→Amount
Brake pads→120.00
Brake discs→180.00
Subtotal parts→300.00
Fitting→60.00
Road test→15.00
Subtotal labour→75.00
Net total→375.00
VAT 20%→75.00
Total→450.00""",
        [("Brake pads", None, 120), ("Brake discs", None, 180), ("Fitting", None, 60), ("Road test", None, 15)],
    ),
    "a discount that the subtotal counts": Layout(
        BOUGHT,
        """Service→Hours→Rate→Amount
Tax advice→2→150.00→300.00
Total quality review→1→90.00→90.00
Loyalty discount→→→-39.00
→→Subtotal→351.00
→→Shipping→5.00
→→Total→356.00""",
        [("Tax advice", 2, 300), ("Total quality review", 1, 90), ("Loyalty discount", None, -39)],
    ),
    "carried across pages": Layout(
        BOUGHT,
        """Menge→Artikel→Preis→Betrag
2→Hammer→10,00→20,00
1→Zange→15,00→15,00
→Übertrag→→35,00
Seite 1 von 3→Werkzeug GmbH
\f
Datum→Kundennummer→Rechnung
04.03.2025→4411→R-17
Menge→Artikel→Preis→Betrag
→Übertrag→→35,00
4→Feile→2,50→10,00
→Übertrag→→45,00
\f
Werkzeug GmbH
3→Säge→20,00→60,00
→Summe→→105,00""",
        [("Hammer", 2, 20), ("Zange", 1, 15), ("Feile", 4, 10), ("Säge", 3, 60)],
    ),
    "Markdown": Layout(
        {"sku": TEXT, "title": TEXT, "count": {"type": "integer"}, "unit_price": NUMBER, "line_total": NUMBER},
        """| SKU | Product | Qty | Each | Total |
|-----|:--------|----:|-----:|------:|
| 0042 | USB hub | 3 | $12.00 | $36.00 |
| K-7 | Keyboard | 1 | $49.00 | $49.00 |
| | **Total** | | | **$85.00** |""",
        [("0042", "USB hub", 3, 12, 36), ("K-7", "Keyboard", 1, 49, 49)],
    ),
    "spaces, with wrapped cells and headings": Layout(
        BOUGHT,
        """No  Description                    Qty     Unit      Line
                                          price     total
--  ----------------------------   ---   ------   -------
1   Annual maintenance of the        1   400.00    400.00
    heating system
2   Filter                           4    12.50     50.00
    Batch: 2231
3   Replacement of a valve in
    the upper bathroom               2    35.00     70.00

                                       Subtotal    520.00
                                       Tax          41.60
                                       Total       561.60""",
        [
            ("Annual maintenance of the heating system", 1, 400),
            ("Filter", 4, 50),
            ("Replacement of a valve in the upper bathroom", 2, 70),
        ],
    ),
    "no headings, and tax last": Layout(
        BOUGHT,
        """Oak shelf    3    20.00    60.00    12.00
Bracket      6     1.50     9.00     1.80
Net    69.00
Total    82.80""",
        [("Oak shelf", 3, 60), ("Bracket", 6, 9)],
    ),
    "unknown headings": Layout(
        BOUGHT,
        "Lp→Nazwa towaru→Ilość→Cena→Wartość\n1→Krzesło→4→120,00→480,00\n2→Stół→1→900,00→900,00\nRazem→1 380,00",
        [("Krzesło", 4, 480), ("Stół", 1, 900)],
    ),
    "fields that say nothing": Layout(
        {"a": TEXT, "b": {"type": "integer"}, "c": NUMBER},
        "Description→Qty→Unit price→Amount\nPens→10→0.50→5.00\nInk→2→7.25→14.50\nTotal→19.50",
        [("Pens", 10, 5), ("Ink", 2, 14.5)],
    ),
    "German fields on an English invoice": Layout(
        {"bezeichnung": TEXT, "menge": NUMBER, "einheit": MAYBE_TEXT, "einzelpreis": NUMBER},
        "Description→Qty→Unit price→Amount\nSand→2.5 kg→4.00→10.00\nBucket→2→3.00→6.00\nTotal→16.00",
        [("Sand", 2.5, "kg", 4), ("Bucket", 2, None, 3)],
    ),
    "only the total with tax": Layout(
        BOUGHT,
        "Item→Qty→Amount\nChair→2→80.00\nStool→1→20.00\nVAT 20%→20.00\nTotal→120.00",
        [("Chair", 2, 80), ("Stool", 1, 20)],
    ),
    "a wrong total": Layout(
        BOUGHT,
        "Item→Qty→Amount\nChair→2→80.00\nStool→1→25.00\nTotal→115.00",
        [("Chair", 2, 80), ("Stool", 1, 25)],
        False,
    ),
    "the tax table, when that is asked for": Layout(
        {"tax_rate": NUMBER, "taxable_amount": NUMBER, "tax_amount": NUMBER},
        """Description→Qty→Price→Amount
Wine→2→10.00→20.00
Bread→5→2.00→10.00
Milk→5→1.00→5.00
VAT rate→Taxable→VAT amount
20%→20.00→4.00
5%→15.00→0.75
Total VAT→4.75
Total→39.75""",
        [(20, 20, 4), (5, 15, 0.75)],
        None,
    ),
    "a statement": Layout(
        IN_AND_OUT,
        STATEMENT,
        [(day, text, max(amount, 0) or None, max(-amount, 0) or None) for day, text, amount in TRANSACTIONS],
    ),
    "a statement, with one field for money": Layout(SIGNED, STATEMENT, TRANSACTIONS),
    "a statement in spaces": Layout(
        IN_AND_OUT | {"balance": NUMBER},
        """Date        Description            Withdrawals     Deposits      Balance
03/01/2025  Opening balance                                       500.00
03/04/2025  Grocer 221                   45.10                    454.90
03/15/2025  Payroll                                1,200.00     1,654.90
03/20/2025  Service fee                   5.00                  1,649.90
            Totals                       50.10     1,200.00""",
        [
            ("2025-03-04", "Grocer 221", None, 45.1, 454.9),
            ("2025-03-15", "Payroll", 1200, None, 1654.9),
            ("2025-03-20", "Service fee", None, 5, 1649.9),
        ],
    ),
    "a statement with no headings": Layout(
        SIGNED,
        """Opening balance 100.00
2025-02-03 Bakery 4.50 95.50
2025-02-04 Refund from Lamps Ltd 20.00 115.50
2025-02-09 Bus pass 30.00 85.50
Closing balance 85.50""",
        [("2025-02-03", "Bakery", -4.5), ("2025-02-04", "Refund from Lamps Ltd", 20), ("2025-02-09", "Bus pass", -30)],
    ),
    "a German statement": Layout(
        IN_AND_OUT,
        """Kontoauszug vom 31.03.2025
Alter Kontostand→250,00
Buchungstag→Wertstellung→Verwendungszweck→Betrag
03.03.→04.03.→Miete März→-600,00
28.03.→28.03.→Gehalt→+1.900,00
Neuer Kontostand→1.550,00""",
        [("2025-03-03", "Miete März", None, 600), ("2025-03-28", "Gehalt", 1900, None)],
    ),
    "an order with no prices": Layout(
        {"part_number": TEXT, "name": TEXT, "quantity": {"type": "integer"}},
        """Order→PO-77
Line→Part no.→Description→Qty ordered
1→X-19→Gasket→40
2→X-23→O-ring 12 mm→100
Deliver to→Gate 2""",
        [("X-19", "Gasket", 40), ("X-23", "O-ring 12 mm", 100)],
        None,
    ),
    "an order in a mail": Layout(
        {"product": TEXT, "quantity": NUMBER},
        "Hi Jo,\nplease send:\n3 x printer paper\n12 x blue pens\n1 x stapler\nThanks\n14 Mill Road",
        [("printer paper", 3), ("blue pens", 12), ("stapler", 1)],
        None,
    ),
    "test results": Layout(
        {"test": TEXT, "result": NUMBER, "unit": TEXT, "flag": {"enum": ["low", "normal", "high"]}},
        """Patient→K. Example
Test→Result→Units→Range→Flag
Sodium→139→mmol/L→135-145→Normal
Total protein→5.1→g/dL→6.0-8.3→LOW""",
        [("Sodium", 139, "mmol/L", "normal"), ("Total protein", 5.1, "g/dL", "low")],
        None,
    ),
    "a table of words": Layout(
        {"city": TEXT, "person": {"type": "string", "description": "The attendee's name"}, "role": TEXT},
        "Name     Role       City\nAda      Chair      Leeds\nBo Lin   Treasurer  York\n\nThe meeting began at ten.",
        [("Leeds", "Ada", "Chair"), ("York", "Bo Lin", "Treasurer")],
        None,
    ),
    "a timesheet": Layout(
        {"day": DATE, "task": TEXT, "hours": NUMBER},
        "Date→Activity→Hours\n3 Feb 2025→Site survey→7.5\n4 Feb 2025→Report→3\nTotal→→10.5",
        [("2025-02-03", "Site survey", 7.5), ("2025-02-04", "Report", 3)],
        None,
    ),
    "a price for a hundred, and the quantity before the name": Layout(
        BOUGHT,
        """Pos→Anzahl→Einh.→Artikelnummer→Leistung→Preis/100→Rabatt→Nettowert→USt
10→500→St→4711→Dübel 8 mm→4,00→→20,00→A
20→250→m→4712→Kabel NYM 3x1,5→60,00→10,00→135,00→A
Warenwert→155,00
USt A 19 %→29,45
Endbetrag→184,45""",
        [("Dübel 8 mm", 500, 20), ("Kabel NYM 3x1,5", 250, 135)],
    ),
    "a credit note": Layout(
        BOUGHT,
        """Description→Quantity→Unit price→Total
Returned kettle→-1→30.00→(30.00)
Mugs→-4→2.50→(10.00)
Total credit→(40.00)""",
        [("Returned kettle", -1, -30), ("Mugs", -4, -10)],
    ),
    "one item, in a row that lost its empty cells": Layout(
        BOUGHT,
        """Code→Description→Period→Qty→Rate→Amount
Annual insurance premium→240.00
Insurance tax 12%→28.80
Total→268.80""",
        [("Annual insurance premium", None, 240)],
    ),
    "the name above its figures": Layout(
        BOUGHT,
        """Item         Qty    Price    Amount
9556001 WHITE BREAD 400G
               2     2.50      5.00
9556002 FRESH MILK 1L
               1     6.90      6.90
Total Qty: 3                  11.90
Rounding                       0.00
Cash                          20.00""",
        [("9556001 WHITE BREAD 400G", 2, 5), ("9556002 FRESH MILK 1L", 1, 6.9)],
    ),
    "single spaces": Layout(
        BOUGHT,
        """Description Qty Price Total
Web design 10 50.00 500.00
Hosting 2024 plan 1 99.00 99.00
Subtotal 599.00
Total 718.80""",
        [("Web design", 10, 500), ("Hosting 2024 plan", 1, 99)],
    ),
    "the amount before the name": Layout(
        BOUGHT,
        "Amount→Qty→Item\n12.00→3→Notebook\n4.50→1→Ruler\n16.50→→Total",
        [("Notebook", 3, 12), ("Ruler", 1, 4.5)],
    ),
    "a hotel's bill": Layout(
        SIGNED,
        """Date→Description→Charges→Credits
03/10/25→Room charge→120.00→
03/10/25→City tax→4.00→
03/11/25→Room charge→120.00→
03/11/25→City tax→4.00→
03/13/25→Breakfast→18.00→
→Total→266.00→""",
        [
            ("2025-03-10", "Room charge", 120),
            ("2025-03-10", "City tax", 4),
            ("2025-03-11", "Room charge", 120),
            ("2025-03-11", "City tax", 4),
            ("2025-03-13", "Breakfast", 18),
        ],
    ),
    "a card statement": Layout(
        {"date": DATE, "merchant": TEXT, "amount": NUMBER},
        """Statement date: 20 March 2025
Previous balance      £100.00
02 Mar   03 Mar   TOTAL FUEL STATION 12        40.00
05 Mar   05 Mar   PAYMENT RECEIVED            100.00 CR
11 Mar   12 Mar   BOOKSHOP YORK                12.99
New balance            £52.99""",
        [
            ("2025-03-02", "TOTAL FUEL STATION 12", 40),
            ("2025-03-05", "PAYMENT RECEIVED", -100),
            ("2025-03-11", "BOOKSHOP YORK", 12.99),
        ],
    ),
    "a statement with DR and CR": Layout(
        SIGNED,
        """Date→Particulars→Amount→Balance
14/01/2025→Rent→500.00 DR→700.00 CR
15/01/2025→Interest→2.10 CR→702.10 CR
16/01/2025→Transfer→800.00 DR→97.90 DR
Opening balance→1,200.00 CR
Closing balance→97.90 DR""",
        [("2025-01-14", "Rent", -500), ("2025-01-15", "Interest", 2.1), ("2025-01-16", "Transfer", -800)],
    ),
    "a statement with the newest first": Layout(
        SIGNED,
        """Date        Details        Amount    Balance
2025-05-09  Gym              30.00     170.00
2025-05-08  Refund           25.00     200.00
2025-05-07  Gift             75.00     175.00""",
        [("2025-05-09", "Gym", -30), ("2025-05-08", "Refund", 25), ("2025-05-07", "Gift", 75)],
        False,
    ),
    "a statement whose details take two lines": Layout(
        IN_AND_OUT,
        """Date         Details                     Paid out    Paid in    Balance
01 Apr 2025  Balance brought forward                             300.00
02 Apr 2025  Direct debit
             Northern Water                 28.00                272.00
04 Apr 2025  Transfer from savings                    100.00     372.00
             Balance carried forward                             372.00""",
        [("2025-04-02", "Direct debit Northern Water", None, 28), ("2025-04-04", "Transfer from savings", 100, None)],
    ),
    "labour and materials under their own headings": Layout(
        BOUGHT,
        """Labour→Hours→Rate→Amount
Plastering→8→35.00→280.00
Painting→4→30.00→120.00
Materials→Qty→Unit price→Amount
Plaster, 25 kg→3→9.00→27.00
Subtotal→427.00""",
        [("Plastering", 8, 280), ("Painting", 4, 120), ("Plaster, 25 kg", 3, 27)],
    ),
    "only a unit price": Layout(
        {"name": TEXT, "quantity": NUMBER, "price": NUMBER},
        "Product→Price→Quantity\nTent→120.00→1\nPeg→0.50→12\nTotal→126.00",
        [("Tent", 1, 120), ("Peg", 12, 0.5)],
    ),
    "a menu": Layout(
        {"dish": TEXT, "price": NUMBER},
        "STARTERS\nSoup of the day  6.50\nOlives  4.00\n\nMAINS\nRisotto  14.00\nFish pie  15.50",
        [("Soup of the day", 6.5), ("Olives", 4), ("Risotto", 14), ("Fish pie", 15.5)],
        False,
    ),
    "expenses with a category": Layout(
        {"date": DATE, "vendor": TEXT, "category": TEXT, "cost": NUMBER},
        """Date→Vendor→Category→Cost
2025-06-02→City Cabs→Travel→23.00
2025-06-03→Inn on the Green→Lodging→90.00
Total→113.00""",
        [("2025-06-02", "City Cabs", "Travel", 23), ("2025-06-03", "Inn on the Green", "Lodging", 90)],
    ),
    "codes with the name, and positions in its column": Layout(
        BOUGHT,
        """Pos Description→Qty→Price→Amount
1 Desk lamp SKU: L-20 Our part no.: 4711→2→10.00→20.00
EAN: 4000000000017→1→5.00→5.00
Cable, length: 3m→→→
Total→25.00""",
        [("Desk lamp", 2, 20), ("Cable, length: 3m", 1, 5)],
    ),
    "a statement's references": Layout(
        SIGNED,
        "Date→Details→Amount\n2025-01-02→Water Ref: 88120031→-20.00\n2025-01-03→Rent→-500.00\nTotal→-520.00",
        [("2025-01-02", "Water Ref: 88120031", -20), ("2025-01-03", "Rent", -500)],
    ),
    "headings that a gap broke in two": Layout(
        {"name": TEXT, "vat_rate": NUMBER, "amount": NUMBER},
        "Qté→Désignation\nPrix unitaire→% TVA→Montant HT\n2→Chambre→80,00→10→160,00\nTotal HT→160,00",
        [("Chambre", 10, 160)],
    ),
    "prose": Layout(BOUGHT, "I bought two lamps for $30.00 and a rug, which cost $45.50.\nIn all I paid $75.50", None),
    "a short sentence": Layout(BOUGHT, "Yesterday Sam ordered three coffees at the station, £7.50.", None),
    "a form": Layout(BOUGHT, "Invoice number:→17\nDate:→3 May 2025\nTotal due:→120.00", None),
}
