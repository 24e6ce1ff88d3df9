"""A deterministic model that really keeps cells, positions and a pool that can fill."""

import json
import re
import zlib
from dataclasses import dataclass, field

import numpy as np

from reame.errors import BackendError
from reame.ffi.vocabulary import ControlToken
from reame.jobs.answerers.label_model.prompt import ANSWER_START
from reame.jobs.answerers.record_model.line_prompt import TASK, in_words, key_of

START, END, BOS = 256, 257, 258
CONTROLS = {"<|im_start|>": START, "<|im_end|>": END, "<s>": BOS}
VOCAB_SIZE = 259
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
ASSISTANT = "<|im_start|>assistant\n"


class FakeVocab:
    """One token per byte, and three control tokens."""

    size, bos, eos = VOCAB_SIZE, BOS, END

    def __init__(self, wants_bos=False):
        self.wants_bos = wants_bos
        self.controls = {spelling: ControlToken(token) for spelling, token in CONTROLS.items()}
        self._pieces = [bytes([byte]) for byte in range(256)] + [spelling.encode() for spelling in CONTROLS]

    def tokenize(self, text, parse_special=False):
        if not parse_special:
            return list(text.encode(errors="replace"))
        parts = re.split(f"({'|'.join(map(re.escape, CONTROLS))})", text)
        return [token for part in parts for token in ([CONTROLS[part]] if part in CONTROLS else part.encode())]

    def piece(self, token):
        return self._pieces[token]

    def all_pieces(self):
        return list(self._pieces)

    def text(self, tokens):
        return b"".join(map(self.piece, tokens)).decode(errors="replace")

    def is_control(self, token):
        return token >= 256

    def is_end(self, token):
        return token == END

    def grammar_tokenizer(self):
        import llguidance

        class Bytes:
            eos_token_id, bos_token_id, tokens, special_token_ids = END, BOS, self._pieces, list(CONTROLS.values())

            def __call__(self, text):
                return list(text if isinstance(text, bytes) else text.encode())

        return llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes()))


VOCAB = FakeVocab()


def babbling(tokens, fingerprint):
    """Endless lower-case letters. The last two tokens set a habit, and every earlier token nudges it."""
    logits = np.full(VOCAB_SIZE, -30, np.float32)
    logits[97:105] = 2 * np.random.default_rng(tokens[-2:]).normal(size=8)
    logits[97:105] += np.random.default_rng(fingerprint).normal(size=8)
    return logits


def replying(answer):
    """A mind that writes `answer(prompt)` and ends. Pushed off its text, it says what it can and tries to end."""

    def mind(tokens, fingerprint):
        prompt, marker, said = b"".join(map(VOCAB.piece, tokens)).rpartition(ASSISTANT.encode())
        # A job may write the text and the start of the answer for the model. The text stands for the question.
        written = rb"(Text: .*)\n" if TASK.encode() in prompt else rb'(?s)(Text: ".*")\n(?=Label:)'
        if begun := re.match(written, said):
            prompt, said = prompt + b"<|im_start|>user\n" + begun[1] + b"<|im_end|>\n", said[begun.end() :]
        wanted = answer(prompt.decode()) if callable(answer) else answer
        wanted = (as_lines(wanted, prompt.decode()) if TASK.encode() in prompt else wanted).encode()
        said = said.removeprefix(f"{ANSWER_START} ".encode())
        logits = np.zeros(VOCAB_SIZE, np.float32)
        logits[[*b'"}]0', END]] = 5, 6, 7, 4, 30
        if marker and wanted.startswith(said) and said != wanted:
            logits[wanted[len(said)]] = 60
        return logits

    return mind


def as_lines(answer, prompt):
    """A record that a test gives as JSON, in the form that the prompt asks for."""
    if not answer.startswith("{"):
        return answer
    lines = []
    for name in re.findall(
        r"(?m)^- ([^:\n<]+)", prompt.rpartition("Fields:\n")[2].partition("\n\n")[0].partition("<|")[0]
    ):
        value = json.loads(answer)
        for key in name.split("."):
            value = {key_of(each): value[each] for each in value}.get(key) if isinstance(value, dict) else None
        words = "" if value is None else " | ".join(value) if isinstance(value, list) else in_words(value)
        lines.append(f"{name}: {words}".rstrip() + "\n")
    return "".join(lines)


def last_user_message(prompt):
    """Without the wording that a record job puts before its text."""
    message = prompt.rpartition("<|im_start|>user\n")[2].partition("<|im_end|>")[0]
    return message.partition("Text: ")[2] if TASK in prompt else message


@dataclass(eq=False)
class Cell:
    token: int
    fingerprint: int  # Stands for the KV: it depends on this token and on all before it.
    slots: set = field(default_factory=set)


class FakeBackend:
    """Misuse that the real library would survive with wrong logits is an AssertionError here."""

    max_rows, max_outputs = 256, 64

    def __init__(self, mind=babbling, cells=4096, slots=12, window=0, recurrent=False, rollback=0):
        self.rollback = rollback
        self.mind, self.cells, self.slots, self.window, self.recurrent = mind, cells, slots, window, recurrent
        self.held = [[] for _ in range(slots)]
        self.batches = []
        self.before_run = lambda batch: None
        self.now = 0.0
        self.seconds = lambda rows: 0.01 + 0.001 * rows
        self._lowest = [0] * slots

    def clock(self):
        return self.now

    @property
    def used(self):
        return len({id(cell) for cells in self.held for cell in cells})

    @property
    def rows(self):
        return sum(len(batch.tokens) for batch in self.batches)

    def run(self, batch):
        assert 0 < len(batch.tokens) <= self.max_rows
        assert batch.wants_logits.sum() <= self.max_outputs
        self.before_run(batch)
        if self.used + len(batch.tokens) > self.cells:
            raise BackendError("the pool is full")
        self._overwrite_outside_window()
        logits = []
        for token, position, slot, wanted in zip(*(column.tolist() for column in batch), strict=True):
            cells = self.held[slot]
            assert position == len(cells), "positions must be consecutive"
            assert 0 <= token < VOCAB_SIZE
            assert self._lowest[slot] <= max(0, position - self.window), "the window has a hole"
            before = cells[-1].fingerprint if cells else 0
            cells.append(Cell(token, zlib.crc32(token.to_bytes(2, "little"), before), {slot}))
            if wanted:
                logits.append(self.mind([cell.token for cell in cells], cells[-1].fingerprint))
        self.batches.append(batch)
        self.now += self.seconds(len(batch.tokens))
        return np.array(logits, np.float32).reshape(-1, VOCAB_SIZE)

    def _overwrite_outside_window(self):
        """The worst that the library may do: take every cell that only one slot has and no longer looks at."""
        for slot, cells in enumerate(self.held if self.window else []):
            stale = [at for at in range(len(cells) - self.window) if len(cells[at].slots) == 1]
            self._lowest[slot] = max([self._lowest[slot], *(at + 1 for at in stale)])

    def copy(self, source, target, start, stop):
        assert len(self.held[target]) == start <= stop <= len(self.held[source])
        assert not self.recurrent or (start, stop) == (0, len(self.held[source])), "a state is copied whole"
        self._lowest[target] = self._lowest[source]
        for cell in self.held[source][start:stop]:
            cell.slots.add(target)
            self.held[target].append(cell)

    def truncate(self, slot, length):
        if self.recurrent and length:
            last = self.batches[-1]
            assert set(last.slots) == {slot}, "only a step of one sequence can be taken back"
            assert len(self.held[slot]) - length < len(last.slots) <= self.rollback + 1, "no such state is kept"
        for cell in self.held[slot][length:]:
            cell.slots.remove(slot)
        del self.held[slot][length:]
        self._lowest[slot] = min(self._lowest[slot], length)

    def lowest_position(self, slot):
        return self._lowest[slot] if self.held[slot] else -1

    def save(self, slot, start, stop):
        assert stop <= len(self.held[slot])
        assert not self.recurrent or (start, stop) == (0, len(self.held[slot])), "a state is saved whole"
        if not self.recurrent and start < self._lowest[slot]:
            return None
        return json.dumps([start, [[cell.token, cell.fingerprint] for cell in self.held[slot][start:stop]]]).encode()

    def restore(self, slot, state, start, stop):
        first, saved = json.loads(state)
        assert first <= start == len(self.held[slot]) < stop <= first + len(saved)
        assert not self.recurrent or stop == len(saved), "a state is restored whole"
        if self.used + len(saved) > self.cells:
            return False
        self.held[slot] += [Cell(*cell, {slot}) for cell in saved[start - first : stop - first]]
        return True


def plain_run(prompt, count, mind=babbling):
    """The greedy continuation, worked out with no engine at all."""
    tokens, fingerprint = [], 0
    for at in range(len(prompt) + count):
        token = prompt[at] if at < len(prompt) else int(mind(tokens, fingerprint).argmax())
        tokens.append(token)
        fingerprint = zlib.crc32(token.to_bytes(2, "little"), fingerprint)
    return VOCAB.text(tokens[len(prompt) :])
