"""A model's vocabulary: text to tokens and back, with the inputs that would kill the process kept out."""

import ctypes
import re
import threading
from contextlib import nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reame.errors import InvalidRequest
from reame.ffi import declarations, library

# std::regex recurses once per character of a match, so one very long word overflows the stack.
LONGEST_RUN = 4096
_LONG_RUNS = re.compile(rf"(?<!\S)\S{{{LONGEST_RUN},}}|(?<!\s)\s{{{LONGEST_RUN},}}")
# Tokenizing takes a hundred times the text's size in memory. No BPE token spans the start of a spaced word,
# so a long text is cut there. SentencePiece cannot be cut, so long texts at least go one at a time.
LONG_TEXT = 1 << 16
_WORD_START = re.compile(r"(?<=\w) (?=\w)")
_long_text_lock = threading.Lock()
_CONTROL = declarations.LLAMA_TOKEN_ATTR_CONTROL | declarations.LLAMA_TOKEN_ATTR_UNKNOWN


class ControlToken(NamedTuple):
    id: int
    strips_left: bool = False
    strips_right: bool = False


class Vocabulary:
    def __init__(self, handle: int) -> None:
        self._llama = llama = library.load()
        self._handle = handle
        self._pieces: dict[int, bytes] = {}
        self.size: int = llama.llama_vocab_n_tokens(handle)
        self.bos: int | None = _token_or_none(llama.llama_vocab_bos(handle))
        self.eos: int | None = _token_or_none(llama.llama_vocab_eos(handle))
        self.wants_bos: bool = llama.llama_vocab_get_add_bos(handle)
        self.is_wordpiece: bool = llama.llama_vocab_type(handle) == declarations.LLAMA_VOCAB_TYPE_WPM

    def tokenize(self, text: str, parse_special: bool = False) -> list[int]:
        """The tokens of `text`, with no BOS added."""
        tokens: list[int] = []
        for part in self._safe_parts(text):
            data = part.encode(errors="replace")
            # A SentencePiece space is three bytes, and each gap between specials gains one.
            out = np.empty(4 * len(data) + 8, np.int32)
            with _long_text_lock if len(data) > 2 * LONG_TEXT else nullcontext():
                count = self._llama.llama_tokenize(
                    self._handle, data, len(data), out.ctypes.data, len(out), False, parse_special
                )
            if count < 0:
                raise InvalidRequest("The text could not be tokenized.")
            tokens += out[:count].tolist()
        return tokens

    def added_specials(self) -> tuple[list[int], list[int]]:
        """The tokens that the model expects before and after a text, such as BERT's [CLS] and [SEP]."""
        out = np.empty(8, np.int32)
        count = self._llama.llama_tokenize(self._handle, b"", 0, out.ctypes.data, len(out), True, False)
        before = int(self.wants_bos or self.is_wordpiece)
        return out[:before].tolist(), out[before:count].tolist()

    def ids_by_spelling(self) -> dict[str, int]:
        """Every token as the file spells it."""
        spelling_of = self._llama.llama_vocab_get_text
        return {spelling_of(self._handle, token).decode(errors="replace"): token for token in range(self.size)}

    def _safe_parts(self, text: str) -> list[str]:
        if self._llama.llama_vocab_type(self._handle) != declarations.LLAMA_VOCAB_TYPE_BPE:
            return [text]
        runs = _LONG_RUNS.finditer(text)
        in_runs = [cut for run in runs for cut in range(run.start() + LONGEST_RUN, run.end(), LONGEST_RUN)]
        words = (_WORD_START.search(text, at, at + LONG_TEXT) for at in range(LONG_TEXT, len(text), LONG_TEXT))
        cuts = sorted({0, *in_runs, *(word.start() for word in words if word)})
        return [text[start:stop] for start, stop in zip(cuts, [*cuts[1:], len(text)], strict=True)]

    def piece(self, token: int) -> bytes:
        """The token's bytes; for a control token, its spelling."""
        piece = self._pieces.get(token)
        if piece is None:
            piece = self._pieces[token] = self._read_piece(token)
        return piece

    def _read_piece(self, token: int, room: int = 64) -> bytes:
        self._check(token)
        buffer = ctypes.create_string_buffer(room)
        length = self._llama.llama_token_to_piece(self._handle, token, buffer, room, 0, True)
        return buffer.raw[:length] if length >= 0 else self._read_piece(token, -length)

    def all_pieces(self) -> list[bytes]:
        return [self._read_piece(token) for token in range(self.size)]

    def is_control(self, token: int) -> bool:
        self._check(token)
        return bool(self._llama.llama_vocab_get_attr(self._handle, token) & _CONTROL)

    def is_end(self, token: int) -> bool:
        """Whether the token ends an answer."""
        self._check(token)
        return bool(self._llama.llama_vocab_is_eog(self._handle, token))

    def _check(self, token: int) -> None:
        if not 0 <= token < self.size:
            raise InvalidRequest(f"Token id {token} is outside this model's vocabulary of {self.size} tokens.")

    @cached_property
    def controls(self) -> dict[str, ControlToken]:
        """Control tokens by spelling."""
        attributes_of, found = self._llama.llama_vocab_get_attr, {}
        for token in range(self.size):
            attributes = attributes_of(self._handle, token)
            if attributes & _CONTROL and (text := self._llama.llama_vocab_get_text(self._handle, token)):
                left, right = declarations.LLAMA_TOKEN_ATTR_LSTRIP, declarations.LLAMA_TOKEN_ATTR_RSTRIP
                found[text.decode(errors="replace")] = ControlToken(
                    token, bool(attributes & left), bool(attributes & right)
                )
        return found

    def grammar_tokenizer(self) -> Any:
        """This vocabulary as llguidance wants it: with control tokens marked."""
        import llguidance

        pieces = self.all_pieces()
        for control in self.controls.values():
            pieces[control.id] = b"\xff" + pieces[control.id]
        return llguidance.LLTokenizer.from_llamacpp(  # type: ignore[attr-defined]
            tokens=pieces,
            vocab_ptr=self._handle,
            tokenize_fptr=ctypes.cast(self._guarded_tokenize, ctypes.c_void_p).value,
            eos_token=self.eos,
            slices=None,
        )

    @cached_property
    def _guarded_tokenize(self) -> Any:
        """llama_tokenize with our guard in front, since a schema can force a very long word."""

        def tokenize(_: int, text: int, length: int, out: int, room: int, add_special: bool, special: bool) -> int:
            tokens = np.array(self.tokenize(ctypes.string_at(text, length).decode(errors="replace"), special), np.int32)
            if len(tokens) > room:
                return -len(tokens)
            ctypes.memmove(out, tokens.ctypes.data, tokens.nbytes)
            return len(tokens)

        return declarations.TokenizeCallback(tokenize)


def _token_or_none(token: int) -> int | None:
    return token if token >= 0 else None
