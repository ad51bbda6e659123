"""Distances from the k-mers that items share: Jaccard's, Mash's and Jensen and Shannon's.

All items' k-mers are the columns of one sparse matrix, which is made a range of hashes at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gfdb.core.columns import run_starts
from gfdb.core.errors import log
from gfdb.core.executor import parallel_map
from gfdb.core.memory import require_memory
from gfdb.core.names import shown_names
from gfdb.core.pairs import Distances
from gfdb.core.table import Table
from gfdb.distance.metrics import Columns, all_pairs, column_sums, map_rows
from gfdb.distance.sketches import Options, Source
from gfdb.distance.words import NO_LIMIT, Hasher, Words, hash_ranges, resampled
from gfdb.kernels.arrays import Array, Flags, Floats, Ints
from gfdb.kernels.distance.sums import ABSOLUTE, ENTROPY

ENTRIES_AT_A_TIME = 1 << 19
BYTES_PER_KMER = 24  # its hash, its count, and its value in the matrix
BYTES_PER_PAIR = 24


@dataclass(frozen=True)
class WordSets:
    """Each item's k-mers. In a replicate, `weights` say how often each was drawn."""

    names: pa.Array
    items: list[Words]
    hasher: Hasher
    weights: list[Ints] | None = None

    @classmethod
    def load(cls, table: Table, options: Options) -> WordSets:
        source = Source.of(table, options)
        source.items.require_pairs(BYTES_PER_PAIR)
        names, items, held = source.items.names, [], 0
        sizes = np.cumsum([sample.size + 1.0 for sample in source.items.samples])
        for at, words in enumerate(source.words(options)):
            items.append(words)
            held += BYTES_PER_KMER * len(words.hashes)
            # What all will need, if the rest are like those so far.
            expected = held * min(sizes[-1] / sizes[at], len(sizes) / (at + 1))
            require_memory(expected, "holding these k-mers", "Give a size, such as 100000.")
        return cls(names, items, source.hasher)

    def without(self, max_count: int | None = None, min_entropy: float = 0) -> WordSets:
        """Less the k-mers that are too common in any item, and those of too few letters."""
        sets = self
        if max_count and self.items:
            common = np.concatenate([one.hashes[one.counts > max_count] for one in self.items])
            common = np.unique(common)
            sets = sets._keeping(lambda hashes: ~np.isin(hashes, common, assume_unique=True))
        if min_entropy:
            sets = sets._keeping(lambda hashes: self.hasher.entropies(hashes) >= min_entropy)
        if empty := [at for at, words in enumerate(sets.items) if not len(words.hashes)]:
            log.warning(
                f"no {self.hasher.k}-mers are left of {shown_names(self.names.take(empty))}; "
                "their distances are 1."
            )
        return sets

    def _keeping(self, is_kept: Callable[[Ints], Flags]) -> WordSets:
        kept = parallel_map(lambda words: words.take(is_kept(words.hashes)), self.items)
        return replace(self, items=list(kept))

    def resampled(self, random: np.random.Generator) -> WordSets:
        items, weights = resampled(self.items, random)
        return replace(self, items=items, weights=weights)

    def distances(self, method: str) -> Distances:
        if len(self.items) < 2:
            return Distances(self.names, np.empty(0))
        values = self._divergences() if method.endswith("js") else self._jaccard_distances()
        if method == "sqrt_js":
            np.sqrt(values, out=values)
        if method == "mash":
            with np.errstate(divide="ignore"):
                values = np.minimum(np.log1p(values / (2 - 2 * values)) / self.hasher.k, 1)
        return Distances(self.names, values)

    def _jaccard_distances(self) -> Floats:
        """Two sketches are compared up to the lower of their limits, where both are complete."""
        weights = self.weights or [np.broadcast_to(1, len(words.hashes)) for words in self.items]
        sizes = np.array([own.sum() for own in weights], float)
        limits = np.array([words.limit for words in self.items])
        unshared = _sums(self.items, weights, ABSOLUTE)
        beyond = np.broadcast_to(0, (len(sizes), len(sizes)))
        if limits.min() < NO_LIMIT:
            beyond = np.empty(beyond.shape, np.int32)
            for row, (words, own) in enumerate(zip(self.items, weights, strict=True)):
                below = np.append(0, own.cumsum())[np.searchsorted(words.hashes, limits, "right")]
                beyond[row] = sizes[row] - below

        def finish(row: int, apart: Floats) -> Floats:
            unseen = beyond[row, row + 1 :] + beyond[row + 1 :, row]
            either = (sizes[row] + sizes[row + 1 :] + apart) / 2 - unseen
            return np.where(either > 0, (apart - unseen) / np.maximum(either, 1), 1)

        return map_rows(finish, unshared, len(sizes))

    def _divergences(self) -> Floats:
        limit = min(words.limit for words in self.items)
        items = [words.up_to(limit) for words in self.items]
        amounts = [
            words.counts * self.weights[row][: len(words.counts)] if self.weights else words.counts
            for row, words in enumerate(items)
        ]
        values = _sums(items, [own / own.sum() for own in amounts], ENTROPY)
        values = np.clip(values / 2, 0, 1, out=values)
        is_empty = np.array([not len(own) for own in amounts])
        if is_empty.any():
            values[all_pairs(len(items), lambda a, b: is_empty[a, None] | is_empty[b]) > 0] = 1
        return values


def _sums(items: list[Words], values: list[Array], core: int) -> Floats:
    """A core's condensed sums, over the matrix that has these values for the items' k-mers."""
    count = len(items)

    def add(spans: list[slice]) -> Floats:
        hashes = [words.hashes[span] for words, span in zip(items, spans, strict=True)]
        cells = np.concatenate([own[span] for own, span in zip(values, spans, strict=True)])
        rows = np.repeat(np.arange(count, dtype=np.int32), [len(own) for own in hashes])
        joined = np.concatenate(hashes)
        order = joined.argsort(kind="stable")
        bounds = np.append(run_starts(joined[order]), len(order))
        return column_sums(Columns(bounds, rows[order], cells[order].astype(float), count), core)

    # With very many items each piece has much to share out, and several would not fit in memory.
    pairs = count * (count - 1) // 2
    pieces = hash_ranges(items, max(ENTRIES_AT_A_TIME, pairs // 4))
    total = np.zeros(pairs)
    for sums in (parallel_map if pairs < 8 * ENTRIES_AT_A_TIME else map)(add, pieces):
        total += sums
    return total
