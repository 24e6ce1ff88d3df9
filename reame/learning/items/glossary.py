"""What the usual words of tables mean, in English, German, French, Spanish, Italian and Dutch.

It lets the heading "Menge" meet a field called `count`. Other headings and fields meet by their words, types and sums.
"""

import re
from enum import Enum
from functools import lru_cache

from reame.documents.values_phrases import unaccented


class Role(str, Enum):
    """What a column holds."""

    POSITION = "position"
    CODE = "code"
    DESCRIPTION = "description"
    DATE = "date"
    QUANTITY = "quantity"
    UNIT = "unit"
    CURRENCY = "currency"
    PRICE = "price"
    DISCOUNT = "discount"
    TAX = "tax"
    TAX_RATE = "tax rate"
    TAX_BASE = "tax base"
    AMOUNT = "amount"
    PAID_IN = "paid in"
    PAID_OUT = "paid out"
    BALANCE = "balance"


class Summary(Enum):
    """What a line with an amount is, if it is no item."""

    CARRIED = "carried"
    TOTAL = "total"
    TAX = "tax"
    PAYMENT = "payment"
    DISCOUNT = "discount"
    CHARGE = "charge"


MONEY_ROLES = (Role.AMOUNT, Role.PAID_IN, Role.PAID_OUT)
NUMBER_ROLES = (
    *MONEY_ROLES,
    Role.QUANTITY,
    Role.PRICE,
    Role.DISCOUNT,
    Role.TAX,
    Role.TAX_RATE,
    Role.TAX_BASE,
    Role.BALANCE,
)

_TAX = r"(?:\b(?:tax(?:es|e)?|vat|gst|[chips]st|[csi]gst|ust|mwst|tva|iva|btw|moms|tps|tvq)\b|steuer)"
_NUMBER = r"(?:no|nr|n|num|number|nummer|numero|id|code|#)"
_WITHOUT_TAX = rf"\b(?:ex|exc|excl\w*|exkl|ohne|before|without|hors|sin|zzgl) \w*{_TAX}|\bnet\b|netto|\bneto\b|\bh ?t\b"
_WITH_TAX = rf"\b(?:inc|incl\w*|inkl|mit|with|after|con) \w*{_TAX}|\bgross\b|brutto|\bbruto?\b|\bt ?t ?c\b"
_TAX_MENTION = re.compile(
    rf"\b(?:ex|exc|excl\w*|exkl|ohne|before|without|hors|zzgl|inc|incl\w*|inkl|mit|with) \w*{_TAX}"
)

# The first that matches counts, so "unit price" comes before "unit", and "tax amount" before "amount".
_ROLE_PATTERNS = [
    (Role.DATE, r"\bdate[ds]?\b|datum|\bfecha\b|^data\b|^(?:day|tag|when|posted)$|buchungstag|valuta|wertstellung"),
    (Role.BALANCE, r"balance|saldo|\bsolde\b|kontostand"),
    (
        Role.PAID_OUT,
        r"\b(?:paid|money|amount) out\b|debit|withdraw|^(?:out|soll|af|payments|cargos?|dare)\b|belastung|ausgang",
    ),
    (
        Role.PAID_IN,
        r"\b(?:paid|money|amount) in$|credit|deposit|^(?:in$|haben|bij|receipts|abonos?|avere)|gutschrift|eingang",
    ),
    (Role.DISCOUNT, r"discount|^disc\b|rabat|remise|nachlass|abschlag|descuento|\bdto\b|sconto|korting"),
    (Role.TAX_BASE, r"taxable|^base\b|basisbetrag|imponib|bemessung"),
    (Role.TAX_RATE, rf"{_TAX}.*(?:rate|satz|%|percent)|(?:taux|%|rate of).*{_TAX}|^taux$|aliquota"),
    (Role.TAX, _TAX),
    (
        Role.PRICE,
        r"\b(?:unit|each|per|unitaire|unitario)\b.*(?:price|cost|rate|amount)|(?:price|cost|prix|precio|prezzo|preis)"
        r".*\b(?:unit\w*|each|per|pro|je|ea)\b|(?:einzel|stuck|\be ?)preis|^(?:p ?u|ep|each|hourly rate)\b|stuksprijs",
    ),
    (
        Role.QUANTITY,
        r"quantit|\bq(?:ty|te|ta|t|nty|uan|uant)\b|menge|\banz(?:ahl)?\b|\bcant(?:idad)?\b|\baant(?:al)?\b"
        r"|^(?:count|units|hours|hrs|days|nights|pcs|pieces|stk|stuck|stunden|std|heures|uds|nombre|nb"
        r"|ordered|shipped)\b|hoeveelheid|how many|\b(?:number|no) of\b",
    ),
    (
        Role.AMOUNT,
        r"amount|\bamt\b|total|betrag|summe|gesamt|montant|import[eo]\b|bedrag|totaal|beitrag|\bext(?:ended|ension)?\b"
        r"|^(?:sum|value|valor|charges?|fees?|paid|umsatz|g ?preis|gp)\b|wert\b|how much",
    ),
    (Role.PRICE, r"price|\bcost\b|\brate\b|preis|\bprix\b|precio|prezzo|prijs|\btarif|^mrp$"),
    (Role.UNIT, r"^(?:units?|uom|u m|unit of \w+|measure|\w*einheit|einh|me|unite|unidad|eenheid)$"),
    (Role.CURRENCY, r"^(?:currency|ccy|wahrung|devise|moneda)"),
    (Role.POSITION, rf"^(?:pos|position|line|ln|ligne|lfd|s|sr|sl)(?: ?{_NUMBER})?$|^(?:no|nr|n|#)$"),
    (
        Role.CODE,
        rf"\b(?:sku|ean|gtin|upc|isbn|plu|ref|reference|referenz|code|codigo|codice|id)\b"
        rf"|\b(?:item|part|product|produkt|art|article|artikel|cat|model|material|bestell) ?{_NUMBER}(?!\w)",
    ),
    (
        Role.DESCRIPTION,
        r"descr|\bdesc\b|beschreibung|bezeichnung|designation|libelle|omschrijving|concepto|particulars"
        r"|\b(?:items?|products?|produ[ki]t|producto|articles?|artikel|articulo|services?|leistung(?:en)?"
        r"|prestations?|goods|details?|name|title|dish|narrative|memo|text|transactions?|operations?|activity|task"
        r"|payee|merchant|what)\b|verwendungszweck|buchungstext|vorgang",
    ),
    (Role.AMOUNT, rf"^(?:{_WITH_TAX}|{_WITHOUT_TAX})(?: \w{{3}})?$|^(?:eur|usd|gbp|chf)$"),
]
_ROLES = [(role, re.compile(pattern)) for role, pattern in _ROLE_PATTERNS]

# Words of five letters or more are found across spaces, which scans put anywhere.
_SUMMARY_WORDS = {
    Summary.CARRIED: "carriedforward broughtforward carriedover carryover carryforward ubertrag uebertrag areporter "
    "sumaysigue riporto openingbalance closingbalance previousbalance beginningbalance endingbalance startingbalance "
    "newbalance kontostand anfangssaldo endsaldo altersaldo neuersaldo anciensolde nouveausolde",
    Summary.TOTAL: "subtotal subtota soustotal total totaal totai tota totl subt ttl tot subttl summe gesamt "
    "betrag warenwert amount amt balance due topay apayer apagar zuzahlen montant importe netto brutto net gross "
    "sum saldo solde ht ttc",
    Summary.TAX: "tax tx txtl taxes taxable vat gst hst pst cgst sgst ust mwst steuer tva iva btw moms tps tvq",
    Summary.PAYMENT: "cash change chng tend card visa mastercard amex debit credit payment paid tender eftpos "
    "bar gegeben ruckgeld zuruck especes rendu carte cb efectivo cambio tarjeta contante resto anzahlung acompte",
    Summary.DISCOUNT: "discount disc saving saved save coupon cpn voucher promo offer off rabatt nachlass "
    "abschlag skonto remise descuento sconto korting",
    Summary.CHARGE: "gratuity tip service svc chg rounding roundoff round trinkgeld zuschlag",
}
# These go with summary words, and mean nothing alone.
_FILLERS = (
    "grand sales sale order bill item items sub food the for of to incl inc excl ex included charge eur usd gbp page"
)
_FILLERS += " invoice you your take out eat in state local payable"
_FILLERS += " rechnungs zwischen positions zahl end umsatz mehrwert zzgl inkl"
_UNITS = (
    "x × ea each pc pcs pk pack packs unit units box boxes roll rolls set sets kg kilo kilos lb lbs m m2 m² h hr hrs "
    "hour hours day days st stk stck stück std gal gallon"
)
UNITS = frozenset(_UNITS.split())


def plain_words(text: str) -> str:
    """The text in lower case, without accents or punctuation, and with `unitPrice` and `unit_price` as two words."""
    parted = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", re.sub(r"(?<=[a-z])- (?=[a-z])", "", text))
    return " ".join(re.findall(r"[^\W\d_]+|[%#]", unaccented(parted).casefold()))


@lru_cache(maxsize=4096)
def role_of(heading: str) -> Role | None:
    words = plain_words(heading)
    words = _TAX_MENTION.sub("", words).strip() or words
    return next((role for role, pattern in _ROLES if pattern.search(words)), None)


def names_tax(label: str) -> bool:
    """Whether it speaks of a tax, and does not just say that a price is with it or without."""
    return bool(re.search(_TAX, _TAX_MENTION.sub("", plain_words(label))))


def includes_tax(heading: str) -> bool | None:
    """Whether it speaks of a gross amount or of a net one. None if it does not say."""
    words = plain_words(heading)
    if re.search(_WITHOUT_TAX, words):
        return False
    return True if re.search(_WITH_TAX, words) else None


@lru_cache(maxsize=4096)
def summary_of(label: str) -> tuple[Summary | None, float]:
    """The kind of summary that a line's label names, and the share of its letters that such words make up.

    The share tells "Total due" from "Total Recall DVD".
    """
    words = [word for word in plain_words(label).split() if word.isalpha()]
    joined = "".join(words)
    if joined == "report":  # French, and only when it stands alone.
        return Summary.CARRIED, 1
    if len(joined) <= 4:
        words = [joined]  # As in V.A.T.
    kinds, covered, has_long_word = [], 0, False
    for kind, (short, long) in _SUMMARIES.items():
        found = [word for word in words if word in short] + long.findall(joined)
        covered += sum(map(len, found))
        if found:
            kinds.append(kind)
            has_long_word |= len(found[-1]) >= 5
    if not kinds:
        return None, 0
    covered += sum(len(word) for word in words if word in _FILLER_WORDS)
    covered += sum(map(len, _FILLER_PARTS.findall(joined)))
    share = min(1, covered / len(joined))
    return (kinds[0], share) if has_long_word or share >= 0.3 else (None, 0)


def _short_and_long(listed: str) -> tuple[frozenset[str], re.Pattern[str]]:
    words = listed.split()
    return frozenset(word for word in words if len(word) < 5), re.compile(
        "|".join(word for word in words if len(word) >= 5)
    )


_SUMMARIES = {kind: _short_and_long(words) for kind, words in _SUMMARY_WORDS.items()}
_FILLER_WORDS, _FILLER_PARTS = _short_and_long(_FILLERS)
