"""How a locale writes dates and numbers, from Babel's data, and which language a text seems to be in."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from reame.errors import InvalidRequest

# Words that are frequent in one language's letters and bills, and rare in the others'.
COMMON_WORDS = {
    "en": "the and of for with you your is this invoice amount thank due please",
    "de": "der das und mit für von ist sie wir vom bitte rechnung betrag summe gesamt mwst",
    "fr": "le les et pour avec vous est une du au facture montant merci tva ttc",
    "es": "el los las y con usted fecha importe gracias pagar",
    "it": "il di che gli della sono fattura importo totale grazie",
    "pt": "não uma com você são fatura obrigado valor pagamento",
    "nl": "het een van voor zijn niet factuur bedrag totaal btw",
    "pl": "się nie jest oraz dla razem kwota zapłaty sprzedaży",
    "sv": "och att för är från belopp summa betala",
    "da": "og til af ikke beløb betaling",
    "cs": "je pro celkem částka dph úhradě",
    "tr": "bir için ile toplam tutar tarih kdv",
    "id": "yang untuk dengan rp faktur",
    "ru": "и на не от для итого сумма счет дата",
}
_LANGUAGE_OF = {word: language for language, words in COMMON_WORDS.items() for word in words.split()}
_WORD = re.compile(r"(?<![\w.@/-])[^\W\d_]+(?![\w@/-])")
SAMPLE_CHARACTERS = 4000
DASHES = "-\u2010\u2011\u2012\u2013\u2014\u2212\ufe63\uff0d"
SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"


class Interpretation(NamedTuple):
    """One way to read a stretch of text."""

    start: int
    end: int
    value: str | int | float
    certainty: float
    form: str  # Which way, such as "dmy". A learner can find out from examples which one its documents use.
    rival: bool = False  # Another reading of these characters is likelier.


def either(first: Interpretation, second: Interpretation, chance: float) -> list[Interpretation]:
    """Two ways to read the same characters, of which the first has this chance. The less likely one is a rival."""
    return [
        first._replace(certainty=min(first.certainty, chance), rival=first.rival or chance < 0.5),
        second._replace(certainty=min(second.certainty, 1 - chance), rival=second.rival or chance >= 0.5),
    ]


class Conventions(NamedTuple):
    language: str
    date_order: str  # "dmy", "mdy" or "ymd"
    decimal_mark: str


@lru_cache(maxsize=64)
def conventions(name: str) -> Conventions:
    from babel import Locale, UnknownLocaleError
    from babel.numbers import get_decimal_symbol

    try:
        locale = Locale.parse(name.strip().replace("-", "_"))
    except (ValueError, UnknownLocaleError):
        raise InvalidRequest(
            f"{name!r} is not a known locale. Give a language and a country, such as de_DE or en_US.", "locale"
        ) from None
    pattern = locale.date_formats["short"].pattern.lower()
    order = "".join(sorted("dmy", key=pattern.find))
    return Conventions(locale.language, order, "," if get_decimal_symbol(locale) == "," else ".")


def language_of(text: str) -> str | None:
    """The text's language, judged by its common words. None unless one language clearly leads."""
    words = set(_WORD.findall(text[:SAMPLE_CHARACTERS].lower()))
    votes = Counter(_LANGUAGE_OF[word] for word in words & _LANGUAGE_OF.keys())
    if not votes:
        return None
    language, most = votes.most_common(1)[0]
    second = max((count for other, count in votes.items() if other != language), default=0)
    return language if most > 2 * second and (most > 1 or len(words) < 12) else None
