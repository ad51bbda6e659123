"""An item's k-mers as hashes: all of them, or the lowest, which are a fair sample."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from inspect import unwrap
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.alignment.alphabets import Alphabet
from gfdb.alignment.columns import GAP_LETTERS, STATES
from gfdb.core.columns import read_only, run_starts
from gfdb.core.errors import OptionError
from gfdb.core.kmer_codes import LONGEST_SHORT_K, column_to_keys
from gfdb.core.memory import scratch
from gfdb.distance.items import LONG_ITEM, Survey
from gfdb.kernels.arrays import Flags, Floats, Ints, Text
from gfdb.kernels.distance import hashing

ALL = 2**62  # a size that keeps every k-mer
NO_LIMIT = 2**63 - 1
LONGEST_PROTEIN_K = 12
GENOME_K = {"dna": 21, "protein": 9}  # Mash's
CHANCE = 0.01  # that a given k-mer is in a random item
BITS = {"dna": 2, "protein": 5}
SPARE = 1.1  # more k-mers are let through than are needed, so that one pass nearly always does

mixed = unwrap(hashing.mixed)


class Words(NamedTuple):
    """Rising `hashes` and their `counts`: every k-mer whose hash is at most `limit`."""

    hashes: Ints
    counts: Ints
    limit: int = NO_LIMIT

    @classmethod
    def counted(cls, hashes: Ints, limit: int) -> Words:
        """Sorts `hashes` in place."""
        hashes.sort()
        starts = run_starts(hashes)
        return cls(hashes[starts], np.diff(starts, append=len(hashes)), limit)

    @classmethod
    def summed(cls, hashes: Ints, counts: Ints, order: Ints, limit: int = NO_LIMIT) -> Words:
        """`order` sorts the hashes, which may repeat."""
        starts = run_starts(hashes := hashes[order])
        return cls(hashes[starts], np.add.reduceat(counts[order], starts), limit)

    def take(self, chosen: Flags | slice) -> Words:
        return Words(self.hashes[chosen], self.counts[chosen], self.limit)

    def up_to(self, limit: int) -> Words:
        kept = self.take(slice(np.searchsorted(self.hashes, limit, "right")))
        return kept._replace(limit=min(limit, self.limit))

    def lowest(self, size: int) -> Words:
        if len(self.hashes) < size:
            return self
        if len(self.hashes) == size:
            return self._replace(limit=self.hashes[-1])
        return Words(self.hashes[:size].copy(), self.counts[:size].copy(), self.hashes[size - 1])


class Lowest:
    """Keeps the lowest `size` k-mers of many parts, each of which has at least its own lowest."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held = Words(np.empty(0, np.int64), np.empty(0, np.int64))

    @property
    def limit(self) -> int:
        """Parts that are still to be made need no hash above this."""
        return self._held.limit

    def of(self, parts: Iterable[Words]) -> Words:
        waiting: list[Words] = []
        for part in parts:
            waiting.append(part.up_to(self.limit))
            if sum(len(one.hashes) for one in waiting) > len(self._held.hashes):
                self._held, waiting = _joined([self._held, *waiting]).lowest(self._size), []
        return _joined([self._held, *waiting]).lowest(self._size)


def _joined(parts: list[Words]) -> Words:
    limit = min(part.limit for part in parts)
    filled = [part.up_to(limit) for part in parts if len(part.hashes)] or [parts[0].up_to(limit)]
    if len(filled) == 1:
        return filled[0]
    hashes, counts = (np.concatenate([part[side] for part in filled]) for side in (0, 1))
    return Words.summed(hashes, counts, hashes.argsort(kind="stable"), limit)  # merges the runs


class Hasher(NamedTuple):
    """Words can be compared if they come from equal hashers."""

    k: int
    alphabet: Alphabet
    canonical: bool
    seed: int

    @classmethod
    def fitting(cls, survey: Survey, k: int | None, canonical: bool, seed: int) -> Hasher:
        """Without `k`, the shortest that unrelated items hardly share (Ondov et al. 2016)."""
        alphabet, length = survey
        if alphabet == "protein" and (k or 0) > LONGEST_PROTEIN_K:
            raise OptionError(f"for proteins, k must be at most {LONGEST_PROTEIN_K}, not {k}.")
        least = math.ceil(math.log(max(length, 1) / CHANCE, len(STATES[alphabet])))
        usual = min(least, max(length // 2, 1)) if length < LONG_ITEM else GENOME_K[alphabet]
        return cls(k or usual, alphabet, canonical and alphabet == "dna", seed)

    @property
    def salt(self) -> int:
        return int(mixed(np.array([self.seed + 1]))[0])

    def of_text(self, text: Text, size: int, limit: int = NO_LIMIT) -> Words:
        """At least the lowest `size` of those up to `limit`. `k` must fit one word."""
        found = scratch("hashes", len(text.data), np.int64)
        settings = _codes(self.alphabet), BITS[self.alphabet], self.k, self.canonical, self.salt
        share = SPARE * size / max(len(text.data), 1)
        while True:
            guess = min(int(share * 2**64) - 2**63, limit)
            words = Words.counted(found[: hashing.hash_kmers(text, *settings, guess, found)], guess)
            if guess == limit or len(words.hashes) >= size:
                return words
            share *= max(SPARE * size / (len(words.hashes) + 1), 2)

    def of_kmers(self, kmers: pa.Array, counts: Ints) -> Words:
        """From k-mers as tables have them."""
        hashes = np.array([self.salt])
        for word in column_to_keys(kmers, self.k)["key"].view(np.int64).T:
            hashes = mixed(hashes ^ word)
        words = Words.summed(hashes, counts, hashes.argsort())
        return words.take(words.counts > 0)

    def entropies(self, hashes: Ints) -> Floats:
        """Of the letters within each k-mer, in bits."""
        if self.k > LONGEST_SHORT_K:
            raise OptionError(f"min_entropy needs a k of at most {LONGEST_SHORT_K}.")
        inverses = [pow(odd, -1, 2**64) for odd in (hashing.SECOND, hashing.FIRST)]
        kmers = mixed(hashes, *np.array(inverses, np.uint64).view(np.int64)) ^ self.salt
        bits, shares = BITS[self.alphabet], np.arange(self.k + 1) / self.k
        terms = -shares * np.log2(np.where(shares > 0, shares, 1))
        lowest_bits = sum(1 << bits * place for place in range(self.k))
        entropies = np.zeros(len(kmers))
        for code in range(_codes(self.alphabet).max() + 1):
            unlike = kmers ^ code * lowest_bits
            differs = functools.reduce(np.bitwise_or, (unlike >> bit for bit in range(bits)))
            entropies += terms[self.k - np.bitwise_count(differs & lowest_bits)]
        return entropies


@functools.cache
def _codes(alphabet: Alphabet) -> Ints:
    letters = "ACGTU" if alphabet == "dna" else STATES[alphabet] + "UO"
    codes = np.full(256, hashing.BREAK)
    for case in letters, letters.lower():
        codes[list(case.encode())] = np.arange(len(case)).clip(max=2 ** BITS[alphabet] - 1)
    codes[list(GAP_LETTERS.encode())] = hashing.GAP
    return read_only(codes)


def resampled(items: list[Words], random: np.random.Generator) -> tuple[list[Words], list[Ints]]:
    """The k-mers drawn in a Poisson bootstrap, and how often each was; alike in every item."""
    chances = np.cumsum([math.exp(-1) / math.factorial(draws) for draws in range(9)])
    draws = np.searchsorted(chances, (np.arange(1 << 16) + 0.5) / (1 << 16))
    salt = random.integers(NO_LIMIT)
    weights = [draws[mixed(words.hashes ^ salt) >> 48] for words in items]
    drawn = [words.take(own > 0) for words, own in zip(items, weights, strict=True)]
    return drawn, [own[own > 0] for own in weights]


def hash_ranges(items: list[Words], entries: int) -> Iterator[list[slice]]:
    """Cut all items at the same hashes, into pieces with about so many k-mers in all."""
    step = max(entries // (64 * len(items)), 1)
    marks = np.sort(np.concatenate([words.hashes[::step] for words in items]))
    cuts = marks[entries // step :: entries // step]
    places = [[0, *np.searchsorted(words.hashes, cuts), len(words.hashes)] for words in items]
    for starts, stops in itertools.pairwise(zip(*places, strict=True)):
        yield list(map(slice, starts, stops, strict=True))
