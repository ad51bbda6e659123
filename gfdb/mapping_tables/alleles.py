"""The alleles that the reads of a window show, and how much speaks for each."""

from typing import NamedTuple

import numpy as np

from gfdb.core.columns import take_rows
from gfdb.kernels.arrays import Array, Bytes, Floats, Ints
from gfdb.kernels.mapping_tables.events import BASES, CORE, DELETED, WEIGHTS
from gfdb.kernels.mapping_tables.indels import LONGEST_INSERTION
from gfdb.kernels.mapping_tables.pileup import BASE_CODES, LETTERS, NO_BASE
from gfdb.mapping_tables.piles import Window

OTHER_BASES = 10 * np.log10(3)  # an error makes one of three bases


class Alleles(NamedTuple):
    """An allele replaces the reference's base at `places`, and `removed` more, by `letters`."""

    places: Ints
    removed: Ints
    letters: Array  # of byte strings
    reads: Ints
    depths: Ints
    weights: Floats  # the Phred-scaled chance that all those reads are wrong

    def take(self, rows: Array) -> Alleles:
        return take_rows(self, rows)


def base_counts(window: Window) -> Array:
    """A row for each of A, C, G and T, with both strands."""
    bases = window.counts[BASES:WEIGHTS, :-1]
    return np.asarray(bases[::2] + bases[1::2])


def deletion_counts(window: Window) -> Array:
    return np.asarray(window.counts[DELETED, :-1] + window.counts[DELETED + 1, :-1])


def substitutions(window: Window) -> Alleles:
    counts, known = base_counts(window), BASE_CODES[window.reference]
    is_other = (known != np.arange(NO_BASE, dtype=np.uint8)[:, None]) & (known != NO_BASE)
    codes, offsets = np.divmod(np.flatnonzero((counts > 0) & is_other), counts.shape[1])
    reads = counts[codes, offsets].astype(np.int64)
    return Alleles(
        places=offsets + window.places.start,
        removed=np.zeros(len(offsets), np.int64),
        letters=LETTERS[codes].view("S1"),
        reads=reads,
        depths=counts[:, offsets].sum(axis=0, dtype=np.int64) + deletion_counts(window)[offsets],
        weights=window.counts[WEIGHTS + codes, offsets] + OTHER_BASES * reads,
    )


def indels(window: Window, reference: Bytes) -> Alleles:
    """An indel's depth counts the reads that reach well past both ends of its repeat."""
    seen = window.indels
    identities = seen.view(np.uint8).reshape(-1, seen.itemsize)[:, : -seen["weight"].itemsize]
    identities = np.ascontiguousarray(identities).view(f"S{identities.shape[1]}")[:, 0]
    _, firsts, owners, reads = np.unique(identities, True, True, True)
    weights = np.bincount(owners, seen["weight"], len(firsts)).astype(np.float64)
    distinct = seen[firsts]
    places = distinct["key"][:, 0].astype(np.int64)
    removed = np.maximum(-distinct["change"], 0).astype(np.int64)
    letters = np.column_stack([reference[places], distinct["bases"]])
    cores, offsets = window.counts[CORE, :-1], places - window.places.start
    spanning = cores.take(offsets + removed + distinct["slack"], mode="clip")
    depths = np.maximum(np.minimum(cores[offsets], spanning), reads)
    alleles = letters.view(f"S{LONGEST_INSERTION + 1}")[:, 0]
    return Alleles(places, removed, alleles, reads, depths, weights)
