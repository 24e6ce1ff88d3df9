"""Palimpsest: propose what followed the same tokens in earlier answers."""

from collections import Counter

from reame.cache import ngrams
from reame.cache.archive_store import ArchiveStore
from reame.drafting.guess import Guess, History

SAMPLES_PER_TABLE = 16
# A long match that was seen less often than this is backed up by a shorter, commoner one.
WELL_ATTESTED = 4


class Archive:
    def __init__(self, store: ArchiveStore, vocab_size: int) -> None:
        self._store = store
        self._vocab_size = vocab_size

    def guesses(self, history: History) -> list[Guess]:
        wanted, tables = ngrams.bounds(history.tokens), self._store.tables
        edges = [table.keys.searchsorted(wanted).tolist() for table in tables]
        sums = list(map(sum, zip(*edges, strict=True)))
        found: list[Guess] = []
        for level in reversed(range(len(ngrams.LENGTHS) if tables else 0)):
            count = sums[-1 - level] - sums[level]
            if count >= (WELL_ATTESTED if found else 1):
                samples: list[int] = []
                stride = 1 + count // SAMPLES_PER_TABLE
                for table, edge in zip(tables, edges, strict=True):
                    if edge[level] < edge[-1 - level]:
                        samples += table.tokens[edge[level] : edge[-1 - level] : stride].tolist()
                found.append(_guess("backup" if found else "longest", level, count, samples))
                if count >= WELL_ATTESTED:
                    break
        return [guess for guess in found if guess.token < self._vocab_size]


def _guess(kind: str, level: int, count: int, samples: list[int]) -> Guess:
    votes = Counter(samples)
    token = max(votes, key=votes.__getitem__)
    share = 4 * votes[token] // len(samples)
    seen = min(count.bit_length(), 5)
    prior = 0.4 * level + 0.9 * share + 0.4 * seen * (share == 4) - 5
    buckets = (f"{kind} level {level}", f"{kind} seen {seen} share {share}", f"{kind} {level} {seen} {share}")
    return Guess("archive", token, prior, buckets)
