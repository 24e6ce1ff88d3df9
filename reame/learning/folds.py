"""Folds for cross-validation. A text that is tested beside its near copy would flatter any learner."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from reame.documents.values_phrases import skeleton
from reame.learning.optimizer import load_optimizer

BANDS, BUCKET_SIZE = 24, 8
COMPARED_CHARACTERS = 20_000
FEWEST_OF_A_FORM, NEARLY_ALL = 5, 0.8


def folds(
    texts: Sequence[str], count: int, labels: Sequence[Hashable] | NDArray[np.intp] | None = None
) -> NDArray[np.intp]:
    """Each text's fold, from 0 up. There are fewer than `count` only if there are fewer distinct texts."""
    return folds_of_groups(near_copies(texts), count, labels)


def folds_of_groups(
    groups: NDArray[np.intp], count: int, labels: Sequence[Hashable] | NDArray[np.intp] | None = None
) -> NDArray[np.intp]:
    """Each group goes to the fold that has the fewest rows of its commonest label, and then to the smallest."""
    members: dict[int, list[int]] = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    result, sizes = np.zeros(len(groups), np.intp), np.zeros(max(1, count), np.intp)
    by_label: dict[Hashable, NDArray[np.intp]] = defaultdict(lambda: np.zeros_like(sizes))
    for rows in sorted(members.values(), key=len, reverse=True):
        held = Counter(None if labels is None else labels[row] for row in rows)
        result[rows] = fold = np.lexsort((sizes, by_label[held.most_common(1)[0][0]]))[0]
        sizes[fold] += len(rows)
        for label, number in held.items():
            by_label[label][fold] += number
    return result


def near_copies(texts: Sequence[str], labels: Sequence[Hashable] = ()) -> NDArray[np.intp]:
    """A number for each text, shared by those that differ only in case, spacing, punctuation or a few characters."""
    load_optimizer()
    from scipy.sparse import coo_array  # type: ignore[import-untyped]
    from scipy.sparse.csgraph import connected_components  # type: ignore[import-untyped]

    distinct: dict[str, int] = {}
    half = COMPARED_CHARACTERS // 2
    ends = (text if len(text) <= COMPARED_CHARACTERS else text[:half] + text[-half:] for text in texts)
    copies = np.array([distinct.setdefault(skeleton(text) or text.strip(), len(distinct)) for text in ends], np.intp)
    pairs = np.array(list(_near_pairs(list(distinct))), np.intp).reshape(-1, 2)
    if not len(pairs):
        return copies
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(distinct), len(distinct)))
    groups: NDArray[np.intp] = connected_components(links, directed=False)[1][copies].astype(np.intp)
    # If most texts are nearly the same, they are one form filled in. New texts will be as near, so do not group them.
    form = np.bincount(groups)[groups] > len(texts) / 2
    if labels:
        form |= np.isin(groups, _forms_of_labels(copies.tolist(), groups.tolist(), labels))
    return np.where(form, len(distinct) + copies, groups)


def _forms_of_labels(copies: list[int], groups: list[int], labels: Sequence[Hashable]) -> list[int]:
    """The groups that hold nearly all of a label's texts. In one fold, they would leave nothing to learn it from."""
    distinct = set(zip(copies, groups, labels, strict=True))
    of_label = Counter(label for _, _, label in distinct)
    in_group = Counter((group, label) for _, group, label in distinct)
    return [
        group
        for (group, label), count in in_group.items()
        if count >= max(FEWEST_OF_A_FORM, NEARLY_ALL * of_label[label])
    ]


def _near_pairs(texts: list[str]) -> Iterator[tuple[int, int]]:
    """The pairs of texts that are a few edits apart. MinHash finds a bounded number of candidates for each text."""
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import extract

    buckets: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=BUCKET_SIZE))
    for row, text in enumerate(texts):
        if not (edits := min(len(text) // 8, 6 + len(text) // 200)):
            continue
        codes = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
        triples = codes[:-2] << np.uint64(42) | codes[1:-1] << np.uint64(21) | codes[2:]
        least = (_shuffles() * (triples ^ triples >> np.uint64(17))).min(axis=1)
        own = [buckets[band] for band in (least[:BANDS] ^ least[BANDS:]).tolist()]
        earlier = {other: texts[other] for bucket in own for other in bucket}
        for _, _, other in extract(text, earlier, scorer=Levenshtein.distance, score_cutoff=edits):
            yield row, other
        for bucket in own:
            bucket.append(row)


@cache
def _shuffles() -> NDArray[np.uint64]:
    """Made when first needed, since numpy.random is slow to import."""
    halves = np.random.default_rng(0).integers(1 << 63, size=(2 * BANDS, 1), dtype=np.uint64)
    return halves * np.uint64(2) + np.uint64(1)
