"""BERT's WordPiece tokenizer.

libllama's own departs from the publishers': it keeps only the first letter of a Hangul syllable, drops the
vowel signs of Indian scripts, and splits words that BERT gives up on. It is also slower on words seen before.
"""

import functools
import re
import string
import unicodedata
from collections.abc import Mapping

WORD_START = "\u2581"  # A GGUF file marks the pieces that start a word, where BERT marks the others with ##.
LONGEST_WORD = 100  # BERT takes a longer one as unknown.
CACHED_CHUNKS, LONGEST_CACHED_CHUNK = 1 << 15, 32

_CHUNK = re.compile(r"[^ \t\n\r]+")
_IDEOGRAPH = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U0002a6df\U0002a700-\U0002b81f\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f]"
)
_INVISIBLE = ("Cc", "Cf", "Co", "Cs")


class WordPiece:
    def __init__(self, ids: Mapping[str, int], unknown: int, *, lowercase: bool, strip_accents: bool) -> None:
        self._ids = ids
        self._unknown = unknown
        self._lowercase = lowercase
        self._strip_accents = strip_accents
        self._cached_tokens = functools.lru_cache(CACHED_CHUNKS)(self._chunk_tokens)

    def tokenize(self, text: str) -> list[int]:
        tokens: list[int] = []
        for chunk in _CHUNK.findall(text):
            tokens += self._cached_tokens(chunk) if len(chunk) <= LONGEST_CACHED_CHUNK else self._chunk_tokens(chunk)
        return tokens

    def _chunk_tokens(self, chunk: str) -> list[int]:
        return [token for word in self._words(chunk) for token in self._word_tokens(word)]

    def _words(self, chunk: str) -> list[str]:
        if self._strip_accents:
            chunk = unicodedata.normalize("NFD", chunk)
        spaced = []
        for character in chunk:
            category = unicodedata.category(character)
            if category in _INVISIBLE or character == "\ufffd" or (self._strip_accents and category == "Mn"):
                continue
            if category[0] == "P" or character in string.punctuation or _IDEOGRAPH.match(character):
                spaced.append(f" {character} ")
            else:
                # One character at a time, since `str.lower` gives a word's last sigma another letter.
                spaced.append(character.lower() if self._lowercase else character)
        return "".join(spaced).split()

    def _word_tokens(self, word: str) -> list[int]:
        """The longest known piece, again and again."""
        if len(word) > LONGEST_WORD:
            return [self._unknown]
        tokens, start, mark = [], 0, WORD_START
        while start < len(word):
            stop = next((end for end in range(len(word), start, -1) if mark + word[start:end] in self._ids), None)
            if stop is None or word[start] == WORD_START:
                return [self._unknown]
            tokens.append(self._ids[mark + word[start:stop]])
            start, mark = stop, ""
        return tokens
