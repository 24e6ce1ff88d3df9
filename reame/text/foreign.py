"""Whether one short text may be in another language than English."""

import regex

from reame.text.english import WORD, WORDS_PER_TEXT

# Nearly every English sentence has one of these, and few of them are common in another language.
COMMON_WORDS = {
    *("the", "and", "of", "to", "for", "with", "at", "on", "from", "this", "that", "what", "how", "not", "please"),
    *("i", "my", "you", "your", "it", "they", "is", "are", "be", "have", "has", "can"),
}
MOST_COMMON_SHARE = 0.1
FEWEST_WORDS = 4

_NOT_WORDS = regex.compile(r"[@#]\S+|https?:\S+")  # Handles, hashtags and addresses.


def lacks_english_words(text: str) -> bool:
    words = _words(text)
    return bool(words) and sum(word.lower() in COMMON_WORDS for word in words) <= MOST_COMMON_SHARE * len(words)


def doubtful_words(text: str) -> str:
    """The text's words, for `is_english` to judge. Empty if it is plainly English, or too short to tell."""
    words = " ".join(_words(text))
    is_too_short = words.isascii() and len(words.split()) < FEWEST_WORDS
    return "" if is_too_short or not lacks_english_words(text) else words


def _words(text: str) -> list[str]:
    return WORD.findall(_NOT_WORDS.sub(" ", text[: 20 * WORDS_PER_TEXT]))
