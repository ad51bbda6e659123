"""Exact matches, from one sweep over a suffix array. A 0 in the text matches nothing.

Where two texts are compared, they are joined, and the second starts at `split`.
"""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.bits import prefetch
from gfdb.kernels.index.induced_sorting import LOOK_AHEAD
from gfdb.kernels.jit import kernel

UNBOUNDED = 1 << 62
# A listed suffix: its start, the letter before it, and what it shares with the entry before; then
# the nearest entry with another letter before it, and what it shares with that one.
START, BEFORE, SHARED, OTHER, SHARED_WITH_OTHER = range(5)


@kernel
def match_lengths(order: Array, lcp: Array, split: int, lengths: Ints, places: Ints) -> None:
    """Matching statistics: how far each suffix of the second text matches in the first, and where.

    `lengths` starts as zeros.
    """
    for backwards in range(2):
        place = shared = 0
        for step in range(len(order)):
            rank = len(order) - 1 - step if backwards else step
            if step:
                shared = min(shared, lcp[rank + backwards])
            at = order[rank] - split
            if at < 0:
                place, shared = order[rank], UNBOUNDED
            elif shared > lengths[at]:
                lengths[at], places[at] = shared, place


@kernel
def longest_run(lcp: Array, least: int) -> int:
    """The most suffixes that share their first `least` letters."""
    longest = run = 1
    for shared in lcp:
        run = run + 1 if shared >= least else 1
        longest = max(longest, run)
    return longest


@kernel
def pair_suffixes(
    suffixes: tuple[Bytes, Array, Array],
    split: int,
    across: bool,
    least: int,
    most: int,
    lists: Ints,
    pairs: Ints,
) -> int:
    """Count the matches of `least` letters or more that extend neither way, up to just over `most`.

    They lie `across` the two texts, or else within the first. Those that fit are written to `pairs`
    as (earlier start, later start, length). `lists` has the shape (2, `longest_run`, 5), for the
    suffixes so far of each text that begin alike. Stretches of a list that would extend to the left
    are jumped over, so the time is linear in the text and the matches.
    """
    text, order, lcp = suffixes
    sizes, since_last = np.zeros(2, np.int64), np.zeros(2, np.int64)
    count, last = 0, len(order) - 1
    for rank in range(len(order)):
        prefetch(text, order[min(rank + LOOK_AHEAD, last)] - 1)
        if lcp[rank] < least:
            sizes[0] = sizes[1] = 0
            if lcp[min(rank + 1, last)] < least:
                continue
        since_last[0], since_last[1] = min(since_last[0], lcp[rank]), min(since_last[1], lcp[rank])
        start = order[rank]
        side, before = int(start >= split), text[start - 1]
        if side and not across:
            continue

        partners = side ^ across
        entry, length = sizes[partners] - 1, since_last[partners]
        while entry >= 0:
            if lists[partners, entry, BEFORE] == before != 0:
                length = min(length, lists[partners, entry, SHARED_WITH_OTHER])
                entry = lists[partners, entry, OTHER]
                continue
            if count < len(pairs):
                other = lists[partners, entry, START]
                pairs[count, 0], pairs[count, 1] = min(start, other), max(start, other)
                pairs[count, 2] = length
            count += 1
            length = min(length, lists[partners, entry, SHARED])
            entry -= 1
        if count > most:
            break

        entry, shared = sizes[side], since_last[side]
        lists[side, entry, START], lists[side, entry, BEFORE] = start, before
        lists[side, entry, SHARED], other = shared, entry - 1
        if entry and lists[side, other, BEFORE] == before:
            shared = min(shared, lists[side, other, SHARED_WITH_OTHER])
            other = lists[side, other, OTHER]
        lists[side, entry, OTHER], lists[side, entry, SHARED_WITH_OTHER] = other, shared
        sizes[side], since_last[side] = entry + 1, UNBOUNDED
    return count
