"""The prompt that Reame writes around a text to be labelled. On a small model it decides everything."""

import functools
import json
from collections import Counter
from dataclasses import replace

import msgspec

from reame.engine.request import Request
from reame.jobs.label_checks import has_enough_to_compare, in_words
from reame.jobs.spec import Example, JobSpec
from reame.learning.examples import choose
from reame.sampling.after_thought import AfterThought
from reame.sampling.labels import LabelSet
from reame.service import bodies
from reame.service.prompter import Prompter
from reame.text.template import Message
from reame.text.vocab import Vocab

MOST_EXAMPLE_TOKENS = 1536
TURN_TOKENS = 18  # What a template and our wording add to each example, about.
ANSWER_START = "Label:"  # Written for the model, which then has only the label left to say.
# Where the text stands in the model's own turn, the user says only this.
CUE, CUE_TOKENS = "Label the next text.", 6

_label_set = functools.lru_cache(maxsize=16)(LabelSet)


class LabelPrompt:
    def __init__(self, prompter: Prompter, vocab: Vocab, context_limit: int, spec: JobSpec) -> None:
        self._prompter = prompter
        self._vocab = vocab
        self._spec = spec
        # Sorted, because a small model's answers would otherwise depend on the order in which they were typed.
        self._meanings = dict(sorted(spec.labels.items(), key=lambda item: (item[0].casefold(), item[0])))
        self.labels = _label_set(vocab, tuple(spec.labels), spec.multi, " ")
        # A text in the model's own turn is followed by four fixed tokens, and one in the user's by nine or more.
        # With examples that form tested a little worse, and the classifier saves more.
        self._in_own_turn = not (spec.multi or spec.examples)
        self.shown = self._choose(min(MOST_EXAMPLE_TOKENS, context_limit // 3))
        self._preamble = [{"role": "system", "content": self._instructions()}]
        for example in self.shown:
            self._preamble += [_question(example.text), _answer(self._written(example))]

    def request(self, body: bodies.Chat, turns: list[Message], cache_scope: str | None) -> Request:
        """`turns` ends with the user's text. Any before it serve as further examples."""
        thought = self._prompter.reasoning if body.reasoning_effort not in (None, "none") else None
        plain = msgspec.structs.replace(
            body,
            labels=None,
            temperature=body.temperature or 0.0,
            reasoning_effort=body.reasoning_effort if thought else "none",
            continue_final_message=True,
            add_generation_prompt=None,
        )
        begun = {"role": "assistant", "content": thought.open if thought else ANSWER_START}
        messages = [*self._preamble, *map(_reworded, turns), begun]
        if self._in_own_turn and not thought and len(turns) == 1:
            messages = _with_texts_in_answers(messages)
        request = self._prompter.chat(plain, messages, cache_scope)
        form = replace(request.form, begun="")
        # The text's KV could serve only the same text again, and its answer is stored.
        request = replace(request, confidence=True, form=form, stream=False, stores_last_message=False)
        if not thought:
            # The engine then knows that there is nothing to draft.
            max_tokens = 1 if self.labels.one_token_decides else request.max_tokens
            return replace(request, grammar=self.labels, max_tokens=max_tokens)
        bridge = (thought.answer_open or "\n\n") + ANSWER_START
        return replace(request, grammar=AfterThought(self._vocab, self.labels, thought.close, bridge))

    def _instructions(self) -> str:
        spec = self._spec
        listing = "\n".join(f"{label}: {meaning}" if meaning else label for label, meaning in self._meanings.items())
        wanted = "all of these labels that apply, as a JSON list" if spec.multi else "exactly one of these labels"
        return "\n\n".join(filter(None, [spec.instructions, f"Label the text with {wanted}:\n{listing}"]))

    def _written(self, example: Example) -> str:
        return json.dumps(example.answer, ensure_ascii=False) if self._spec.multi else example.answer

    def _choose(self, budget: int) -> list[Example]:
        """A label with no example gets its own name as one, which stops a small model from settling on one label."""
        spec, examples = self._spec, self._showable()
        covered = {label for example in examples for label in (example.answer if spec.multi else [example.answer])}
        names = {label: meaning or in_words(label) for label, meaning in self._meanings.items() if label not in covered}
        named = _set_examples(names) if spec.multi else [Example(name, label, "") for label, name in names.items()]

        @functools.cache
        def cost(text: str) -> int:
            return len(self._vocab.tokenize(text))

        wording = TURN_TOKENS + CUE_TOKENS if self._in_own_turn else TURN_TOKENS
        chosen = choose(
            [*named, *examples],
            self._written,
            lambda example: cost(example.text) + cost(self._written(example)) + wording,
            budget,
        )
        return chosen if examples or spec.multi else [example for example in named if example in chosen]

    def _showable(self) -> list[Example]:
        """Half of each label's examples are held back to compare the model with the classifier, if that is enough."""
        examples = list(self._spec.examples)
        if not has_enough_to_compare(self._spec):
            return examples
        room = Counter(example.answer for example in examples)
        showable = []
        for example in examples:
            if room[example.answer] > 0:
                room[example.answer] -= 2
                showable.append(example)
        return showable


def _set_examples(names: dict[str, str]) -> list[Example]:
    """Each label alone, and in a pair on either side. Shown just one pair, a small model adds it to most answers."""
    labels, half = list(names), len(names) // 2
    pairs = zip(labels, labels[half:] + labels[:half], strict=True) if half else ()
    sets = [*([label] for label in labels), *map(list, pairs)]
    return [Example(f"This is about {' and '.join(names[label] for label in each)}.", each, "") for each in sets]


def _question(text: str) -> Message:
    return {"role": "user", "content": f'Text: "{text.strip()}"'}


def _answer(label: str) -> Message:
    return {"role": "assistant", "content": f"{ANSWER_START} {label}"}


def _with_texts_in_answers(messages: list[Message]) -> list[Message]:
    """Each text moves to the start of its answer."""
    system, *turns = messages
    moved = [system]
    for question, answer in zip(turns[::2], turns[1::2], strict=True):
        moved += [question | {"content": CUE}, answer | {"content": f"{question['content']}\n{answer['content']}"}]
    return moved


def _reworded(turn: Message) -> Message:
    reword = {"user": _question, "assistant": _answer}.get(turn["role"])
    return reword(turn["content"]) if reword else turn
