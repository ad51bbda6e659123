"""Overlaps of short, accurate reads. In each, `b` begins within `a`."""

from functools import partial

import numpy as np

from gfdb.assembly.read_sets import Overlaps, ReadSet
from gfdb.core.columns import offsets_of, read_only
from gfdb.core.executor import parallel_map
from gfdb.core.tasks import once
from gfdb.core.workers import in_runs
from gfdb.index.results import check_matches
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.assembly.overlaps import SCRAMBLE, Beginnings, Nodes, gapless_overlaps

LONGEST_WORD = 16
TASK_NODES = 1 << 12
USUAL_PER_NODE = 64
UNLIMITED = 1 << 40


def short_overlaps(
    reads: ReadSet, chosen: Ints, least: int, per_node: int = UNLIMITED, most: int = UNLIMITED
) -> Overlaps:
    """Among the `chosen` reads; of each node's overlaps, about the longest `per_node`."""
    nodes, asked = reads.nodes, _both_strands(chosen)
    indexed = once(lambda: _beginnings(reads.nodes, asked, least), is_kept=False)

    def find(first: int) -> Array:
        some = asked[first : first + TASK_NODES]
        return _overlaps_of(some, reads.nodes, indexed(), least, per_node, most)

    parts, total, firsts = [np.empty((0, 4), np.int32)], 0, range(0, len(asked), TASK_NODES)
    for part in in_runs(partial(parallel_map, find), firsts, "searching reads"):
        parts.append(part)
        check_matches((total := total + len(part)) // 2, most, "raise min_overlap")
    a, b, shifts, wrong = np.concatenate(parts).T
    lengths = np.minimum(nodes.lengths[a] - shifts, nodes.lengths[b]).astype(np.int32)
    return Overlaps(a, b, shifts, shifts + lengths, np.zeros_like(a), lengths, lengths - wrong)


def _overlaps_of(
    asked: Ints, nodes: Nodes, index: Beginnings, least: int, per_node: int, most: int
) -> Array:
    count, no_holders = TASK_NODES * USUAL_PER_NODE, np.empty(0, np.int64)
    while True:  # again, if there was too little room
        found = np.empty((count, 4), np.int32)
        count = gapless_overlaps(nodes, index, asked, least, per_node, no_holders, found)
        check_matches(count // 2, most, "raise min_overlap")
        if count <= len(found):
            return found[:count].copy()


def short_holders(reads: ReadSet, least: int) -> Ints:
    """For each read, an earlier one that contains it, or else itself."""
    holders = np.arange(len(reads.lengths))
    long_enough = np.flatnonzero(reads.lengths >= least)
    if len(long_enough):
        index = _beginnings(reads.nodes, _both_strands(long_enough), least)
        shortest, nowhere = int(reads.lengths[long_enough].min()), np.empty((0, 4), np.int32)
        gapless_overlaps(reads.nodes, index, 2 * long_enough, shortest, UNLIMITED, holders, nowhere)
    return holders


def _both_strands(reads: Ints) -> Ints:
    return (2 * reads[:, None] + np.arange(2)).ravel()


def _beginnings(nodes: Nodes, chosen: Ints, least: int) -> Beginnings:
    """Two words, so that one error hides no overlap."""
    k = min(least, LONGEST_WORD)
    owners = _both_strands(chosen)
    owners = owners[nodes.lengths[owners >> 1] >= k + k * (owners & 1)]
    starts = nodes.starts[owners >> 1] + k * (owners & 1)
    words, seen = np.zeros(len(owners), np.int64), np.zeros(len(owners), np.uint8)
    for codes in np.lib.stride_tricks.sliding_window_view(nodes.codes, k)[starts].T:
        words, seen = words << 2 | codes & 3, seen | codes
    words, owners = words[seen <= 3], owners[seen <= 3]
    size = 1 << len(words).bit_length()
    buckets = words * SCRAMBLE >> 32 & size - 1
    order = np.sort(buckets << 32 | np.arange(len(words))) & (1 << 32) - 1
    offsets = offsets_of(np.bincount(buckets, minlength=size))
    return Beginnings(k, *map(read_only, (offsets, words[order], owners[order])))
