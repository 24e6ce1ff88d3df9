"""Hold an answer to one of some labels, or to a JSON list of them, and end it as soon as it is decided."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reame.arrays import Logits
from reame.sampling.constraint import Lookahead
from reame.text.vocab import Vocab, end_tokens, spelt


class _Path(NamedTuple):
    """One way to go on: a label, and what follows it."""

    tokens: list[int]
    text: str
    # Other tokens that mean the same as the path's own, by position: another case, a leading space.
    synonyms: dict[int, set[int]]
    listed: str | None = None  # The label, if another follows it in the list.


class _Node:
    """A place in the trie of paths. It never changes, so sequences share it."""

    def __init__(self, paths: list[_Path], depth: int = 0, listed: frozenset[str] = frozenset()) -> None:
        self.paths = paths
        self.depth = depth
        self.listed = listed

    @cached_property
    def children(self) -> dict[int, "_Node"]:
        groups = defaultdict(list)
        for path in self.paths:
            groups[path.tokens[self.depth]].append(path)
        return {token: _Node(paths, self.depth + 1, self.listed) for token, paths in groups.items()}

    @cached_property
    def synonyms(self) -> tuple[list[int], list[int]]:
        """Tokens that stand for exactly one of the children, and those children."""
        meanings = defaultdict(set)
        for path in self.paths:
            for token in path.synonyms.get(self.depth, set()) - self.children.keys():
                meanings[token].add(path.tokens[self.depth])
        clear = {token: min(meant) for token, meant in meanings.items() if len(meant) == 1}
        return list(clear), list(clear.values())


class LabelSet:
    def __init__(self, vocab: Vocab, labels: Sequence[str], multi: bool, lead: str = "") -> None:
        """`lead` is written before the answer: the space after a prompt that ends in a colon."""
        self.source = json.dumps({"labels": labels, "multi": multi, "lead": lead})
        self.vocab = vocab
        self._labels = labels
        self._lead = lead
        self.start = self.first_choice = _Node(self._list_starts() if multi else [*map(self._alone, labels)])
        while len(self.first_choice.children) == 1:
            [self.first_choice] = self.first_choice.children.values()

    @property
    def first_choice_shares(self) -> list[float]:
        """For each token that is allowed there, the share of the labels that it leads to."""
        return [len(child.paths) / len(self.first_choice.paths) for child in self.first_choice.children.values()]

    @cached_property
    def one_token_decides(self) -> bool:
        return all(LabelMatcher(self, self.after(self.start, token)).finished for token in self.start.children)

    def matcher(self) -> "LabelMatcher":
        return LabelMatcher(self, self.start)

    def probabilities(self, answer: str, choices: Iterable[Mapping[int, float]]) -> Logits:
        """Each label's probability, from that of the allowed tokens at each step of writing the label `answer`.

        The labels that begin with a token which was not chosen share its probability equally.
        """
        paths = self.start.paths
        chosen = paths[self._labels.index(answer)]
        probabilities = dict.fromkeys((path.text for path in paths), 1.0)
        real_choices = (allowed for allowed in choices if len(allowed) > 1)
        node = self.start
        while len(node.paths) > 1:
            allowed = next(real_choices, {}) if len(node.children) > 1 else {}
            reached = probabilities[chosen.text]
            for token, child in node.children.items():
                for path in child.paths:
                    probabilities[path.text] = reached * allowed.get(token, 1 / len(node.children))
                    if chosen not in child.paths:
                        probabilities[path.text] /= len(child.paths)
            node = node.children[chosen.tokens[node.depth]]
        return np.array(list(probabilities.values()), np.float32)

    def after(self, node: _Node, token: int) -> _Node:
        node = node.children[token]
        path = node.paths[0]
        if path.listed is None or node.depth < len(path.tokens):
            return node
        listed = node.listed | {path.listed}
        return _Node(self._list_items(listed), 0, listed)

    def _alone(self, label: str) -> _Path:
        tokens, ends = self._tokens(self._lead + label), end_tokens(self.vocab)
        first = int(self.vocab.piece(tokens[0]).isspace())
        # The end is asked for only where a label begins another, as `card` does `card_lost`.
        synonyms = {first: self._first_tokens(label), len(tokens): {*ends, self._tokens("\n")[0]}}
        return _Path([*tokens, ends[0]], self._lead + label, synonyms)

    def _list_starts(self) -> list[_Path]:
        text, empty = f'{self._lead}["', f"{self._lead}[]"
        opening = self._tokens(text)
        items = [
            _Path(opening + path.tokens, text + path.text, {len(opening): path.synonyms[0]}, path.listed)
            for path in self._list_items(frozenset())
        ]
        return [_Path(self._tokens(empty), empty, {}), *items]

    def _list_items(self, listed: frozenset[str]) -> list[_Path]:
        is_last = len(listed) + 1 == len(self._labels)
        return [path for label, path in self._all_items if label not in listed and not (is_last and path.listed)]

    @cached_property
    def _all_items(self) -> list[tuple[str, _Path]]:
        items = []
        for label in self._labels:
            text = json.dumps(label, ensure_ascii=False)[1:-1]
            tokens, synonyms = self._tokens(text), {0: self._first_tokens(text)}
            items.append((label, _Path(tokens + self._tokens('"]'), text + '"]', synonyms)))
            items.append((label, _Path(tokens + self._tokens('", "'), text + '", "', synonyms, label)))
        return items

    def _first_tokens(self, label: str) -> set[int]:
        cases = {label, label.lower(), label.capitalize(), label.upper()}
        firsts = {self._tokens(space + case)[0] for case in cases for space in ("", " ")}
        # A single letter or a lone space could begin any word.
        return {token for token in firsts if len(self.vocab.piece(token).strip()) >= min(2, len(label))}

    def _tokens(self, text: str) -> list[int]:
        return spelt(self.vocab, text)


class LabelMatcher:
    def __init__(self, labels: LabelSet, node: _Node, adjust: Callable[[Logits], Logits] | None = None) -> None:
        """`adjust` may change the logits of the tokens that are allowed at the first choice."""
        self._labels = labels
        self._node = node
        self._adjust = adjust

    def copy(self) -> "LabelMatcher":
        return LabelMatcher(self._labels, self._node, self._adjust)

    @property
    def finished(self) -> bool:
        paths = self._node.paths
        return len(paths) == 1 and paths[0].listed is None and self._node.depth > 0

    @property
    def remainder(self) -> str:
        [path] = self._node.paths
        written = b"".join(map(self._labels.vocab.piece, path.tokens[: self._node.depth]))
        return path.text[len(written.decode(errors="ignore")) :]

    def forced(self) -> int | None:
        children = self._node.children
        return next(iter(children)) if len(children) == 1 else None

    def constrain(self, logits: Logits) -> Logits:
        """Each allowed token also gets the probability of its synonyms."""
        tokens, (synonyms, meant) = list(self._node.children), self._node.synonyms
        allowed = np.full_like(logits, -np.inf)
        allowed[tokens] = logits[tokens]
        np.logaddexp.at(allowed, meant, logits[synonyms])
        if self._adjust and self._node is self._labels.first_choice:
            allowed[tokens] = self._adjust(allowed[tokens])
        return allowed

    def permits(self, token: int) -> bool:
        return token in self._node.children

    def consume(self, token: int) -> None:
        self._node = self._labels.after(self._node, token)

    @contextmanager
    def trying(self, tokens: Sequence[int]) -> Iterator[Lookahead]:
        node, ahead = self._node, Lookahead(self)
        try:
            for token in tokens:
                ahead.consume(token)
            yield ahead
        finally:
            self._node = node
