"""Work on all the records of one read or pair. A record's `key` is a hash of its fragment."""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.bits import bit_length
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.wide import key_at, low_word

KEY = ("key", np.uint64, (1,))
# `rank` is `start << RANK_BITS | reverse << 2 | second mate << 1 | waits`, and so sorts rows as a
# BAM file does. A row waits if its mate starts no later than just behind its own end.
SPAN = np.dtype([KEY, ("rank", np.int64), ("span", np.int32), ("row", np.uint32)])
RANK_BITS = 3
# One end of a fragment touches a gene, or has one of the reasons below in place of a gene.
# `end` is 1 for a second mate, plus `UNSURE` if its mapping quality is too low, plus `LEADS` in
# the first vote of each row.
VOTE = np.dtype([KEY, ("gene", np.int32), ("end", np.int32)])
UNSURE, LEADS = 2, 4
# Of the first three, a fragment takes the lowest that an end has. The others come from the votes.
MULTI_MAPPING, NO_FEATURE, UNMAPPED, LOW_MAPQ, AMBIGUOUS = -5, -4, -3, -2, -1


@kernel
def group_by_key(records: Array, bounds: Ints, grouped: Array) -> Ints:
    """Copy the records so that equal keys are neighbours, and return each group's offset.

    Equal keys lie between the same two `bounds`, so that the hash table stays in the cache.
    """
    largest = 1
    for part in range(len(bounds) - 1):
        largest = max(largest, bounds[part + 1] - bounds[part])
    slots = np.empty(4 << bit_length(largest), np.int32)
    earlier = np.empty(largest, np.int32)  # the record before with the same key
    homes = np.empty(largest, np.int64)
    offsets, groups = np.zeros(len(records) + 1, np.int64), 0
    for part in range(len(bounds) - 1):
        some, distinct = records[bounds[part] : bounds[part + 1]], 0
        mask = (4 << bit_length(len(some))) - 1
        for slot in range(mask + 1):
            slots[slot] = -1
        for index in range(len(some)):
            key = key_at(some, index)
            slot = low_word(key) & mask
            while slots[slot] >= 0 and key_at(some, slots[slot]) != key:
                slot = (slot + 1) & mask
            homes[distinct] = slot
            distinct += slots[slot] < 0
            earlier[index], slots[slot] = slots[slot], index
        for home in homes[:distinct]:
            index, at = slots[home], offsets[groups]
            while index >= 0:
                grouped[at] = some[index]
                index, at = earlier[index], at + 1
            groups += 1
            offsets[groups] = at
    return offsets[: groups + 1]


@inline
def _precedes(spans: Array, one: int, other: int) -> bool:
    first, second = spans[one], spans[other]
    return bool((first["rank"], first["span"]) < (second["rank"], second["span"]))


@kernel
def clip_overlaps(spans: Array, offsets: Ints, clips: Array) -> None:
    """Set `clips[row]` to how many of its first positions its mate has covered already.

    As in `samtools depth -s`: in order of position, a row that waits clips the fragment's next.
    """
    order = np.empty(len(spans), np.int64)
    for group in range(len(offsets) - 1):
        size = offsets[group + 1] - offsets[group]
        for placed in range(size):
            index, at = offsets[group] + placed, placed
            while at > 0 and _precedes(spans, index, order[at - 1]):
                order[at] = order[at - 1]
                at -= 1
            order[at] = index
        covered = -1
        for placed in range(size):
            record = spans[order[placed]]
            start = record["rank"] >> RANK_BITS
            if covered > start:
                clips[record["row"]] = min(covered - start, record["span"])
            covered = start + record["span"] if covered < 0 and record["rank"] & 1 else -1


@kernel
def elect_genes(votes: Array, offsets: Ints, genes: int) -> Ints:
    """How many fragments each gene gets; negative indices count the reasons for the others.

    A gene that both ends touch beats those that one touches, and a tie is ambiguous. Pairs that
    a file has twice under one name share a key; they vote together, and count twice.
    """
    counts = np.zeros(genes - MULTI_MAPPING, np.int64)
    ends = np.zeros(genes, np.uint8)  # a bit for each end that touches the gene
    for group in range(len(offsets) - 1):
        reason, winner, best, doubt = UNMAPPED, 0, 0, UNSURE
        firsts = seconds = 0
        for at in range(offsets[group], offsets[group + 1]):
            gene, end = votes[at]["gene"], votes[at]["end"]
            reason, doubt = min(reason, gene if gene < 0 else NO_FEATURE), doubt & end
            firsts += end & (LEADS | 1) == LEADS
            seconds += end & (LEADS | 1) == LEADS | 1
            if gene >= 0:
                ends[gene] |= 1 << (end & 1)
        for at in range(offsets[group], offsets[group + 1]):
            gene = votes[at]["gene"]
            if gene >= 0 and ends[gene]:
                score, ends[gene] = 1 + (ends[gene] == 3), 0
                if score >= best:
                    winner, best = gene if score > best else AMBIGUOUS, score
        if doubt and reason != UNMAPPED:
            reason = LOW_MAPQ
        counts[winner if best and reason == NO_FEATURE else reason] += max(firsts, seconds)
    return counts
