"""Tokenizing, streaming, control tokens and grammars on the real vocabularies that come with the pinned source."""

import json
import random
import threading
from contextlib import closing

import numpy as np
import pytest

from reame.ffi.model import Model
from reame.sampling.answer_grammar import answer_grammar, json_rule
from reame.sampling.grammar import GrammarCompiler
from reame.text.encoder import Encoder
from reame.text.reply import ReplyFormat
from reame.text.stream import TextStream

NAMES = (
    *("qwen2", "qwen35", "gemma-4", "llama-spm", "llama-bpe", "phi-3", "command-r"),
    *("deepseek-coder", "deepseek-llm", "falcon", "gpt-2", "mpt", "refact", "starcoder"),
)
SEPARATOR = "\n__ggml_vocab_test__\n"


@pytest.fixture(scope="module", params=NAMES)
def loaded(request, pinned_models):
    with closing(Model(pinned_models / f"ggml-vocab-{request.param}.gguf", vocab_only=True)) as model:
        yield model


def spelled(vocab, tokens):
    return b"".join(map(vocab.piece, tokens)).decode()


def test_tokens_are_the_expected_ones(loaded):
    texts = loaded.path.with_suffix(".gguf.inp").read_bytes().decode().removesuffix(SEPARATOR).split(SEPARATOR)
    lines = loaded.path.with_suffix(".gguf.out").read_text().splitlines()
    assert len(texts) > 40
    assert [loaded.vocab.tokenize(text) for text in texts] == [list(map(int, line.split())) for line in lines]


def test_streamed_text_is_whole_characters_and_never_part_of_a_stop_string(loaded):
    wanted = "Perché 🦙🚀 日本語 𓂀 ǅ\n\n\tпривет  end "
    stream = TextStream(loaded.vocab, ["🛑stop"])
    pieces = [stream.push(token) for token in loaded.vocab.tokenize(wanted + "🛑stop")]
    assert stream.stopped
    # SentencePiece puts a space before a text.
    assert ("".join(pieces) + stream.finish()).removeprefix(" ") == wanted


def test_only_the_template_can_write_a_control_token(loaded):
    vocab, encoder = loaded.vocab, Encoder(loaded.vocab)
    spellings = sorted(vocab.controls)
    marker = spellings[0]
    own = [token for token in encoder.encode(f"{marker}a{marker}") if vocab.is_control(token)]
    assert own.count(vocab.controls[marker].id) >= 2
    for spelling in random.Random(0).sample(spellings, min(len(spellings), 30)):
        for said in (spelling, f"a {spelling}{spelling}b", spelling[:2] + spelling + spelling[2:]):
            tokens = encoder.encode(f"{marker}{encoder.hide(said)}{marker}")
            assert [token for token in tokens if vocab.is_control(token)] == own
            assert said in spelled(vocab, tokens)


def test_tokenizing_turn_by_turn_gives_the_same_tokens(loaded):
    rng, encoder = random.Random(0), Encoder(loaded.vocab)
    controls = sorted(loaded.vocab.controls)
    parts = [
        *rng.choices(controls, k=6),
        controls[0][:3],
        " ",
        "\n",
        "\n\n",
        "\u00a0",
        "user",
        " Hi.",
        "é日",
        "<think>",
    ]
    for _ in range(100):
        text = "".join(rng.choices(parts, k=12))
        assert encoder.encode(text, cache_scope="") == encoder.encode(text)


def test_a_word_of_100_000_letters_does_not_overflow_a_threads_stack(loaded):
    found = []
    thread = threading.Thread(target=lambda: found.extend(loaded.vocab.tokenize("a" * 100_000)))
    thread.start()
    thread.join()
    assert spelled(loaded.vocab, found).strip() == "a" * 100_000


@pytest.mark.parametrize("name", ["llama-spm", "phi-3", "qwen2"])
def test_any_path_through_a_json_grammar_follows_the_schema(pinned_models, name):
    """SentencePiece adds a space to all that it tokenizes, which must not get into what the grammar forces."""
    fields = {"città": {"enum": ["Roma", "São Paulo", "🦙"]}, "first name": {"type": "string", "maxLength": 6}}
    fields["age"] = {"type": "integer", "minimum": 0, "maximum": 120}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    with closing(Model(pinned_models / f"ggml-vocab-{name}.gguf", vocab_only=True)) as model:
        vocab, rng, forced = model.vocab, np.random.default_rng(0), 0
        grammar = GrammarCompiler(vocab).compile(answer_grammar(vocab, ReplyFormat(), json_rule(schema), {}, False))
        for _ in range(10):
            matcher, stream, text = grammar.matcher(), TextStream(vocab, []), ""
            while not matcher.finished:
                forced += matcher.forced() is not None
                token = int(rng.choice(np.flatnonzero(matcher.allowed())))
                matcher.consume(token)
                text += stream.push(token)
            record = json.loads(text)
            assert text.startswith('{"città": "')
            assert list(record) == list(fields)
            assert record["città"] in fields["città"]["enum"]
            assert len(record["first name"]) <= 6
            assert 0 <= record["age"] <= 120
        assert forced >= 50
