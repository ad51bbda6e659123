"""Overlaps without gaps, between accurate reads: find the words that reads begin with in others.

A node is a read on one strand: `2 * read + is_reverse`.
"""

from typing import NamedTuple

from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.jit import inline, kernel

BASES_PER_MISMATCH = 20
SCRAMBLE = 0x9E3779B97F4A7C15 - (1 << 64)


class Nodes(NamedTuple):
    """Node `i` is `codes[starts[i]:starts[i] + lengths[i]]`."""

    codes: Bytes
    starts: Ints
    lengths: Ints


class Beginnings(NamedTuple):
    """The first two words of each node, by bucket: `word * SCRAMBLE >> 32 & len(buckets) - 2`."""

    k: int
    buckets: Ints
    words: Ints
    owners: Ints  # node << 1 | whether it is the second word


@kernel
def gapless_overlaps(
    nodes: Nodes, index: Beginnings, asked: Ints, least: int, most: int, holders: Ints, found: Array
) -> int:
    """Count up to `most` nodes that begin within each asked one, the earliest first.

    Rows of (asked, other, shift, mismatches) go to `found` as far as they fit. If there are
    `holders`, each read's own number at first, they get instead a read that contains it.
    """
    k, count, is_holding = index.k, 0, len(holders) > 0
    for node in asked:
        if is_holding and holders[node >> 1] != node >> 1:
            continue
        letters = nodes.codes[nodes.starts[node] : nodes.starts[node] + nodes.lengths[node]]
        word, enough = 0, count + most
        for at in range(min(len(letters), len(letters) - least + 2 * k)):
            word = (word << 2 | letters[at] & 3) & (1 << 2 * k) - 1
            bucket = word * SCRAMBLE >> 32 & len(index.buckets) - 2
            for entry in range(index.buckets[bucket], index.buckets[bucket + 1]):
                if index.words[entry] != word or count == enough:
                    continue
                other, is_second = index.owners[entry] >> 1, index.owners[entry] & 1
                shift = at + 1 - k - k * is_second
                length = min(len(letters) - shift, nodes.lengths[other])
                if shift < 0 or length < least or other >> 1 == node >> 1:
                    continue
                if is_holding and (length < nodes.lengths[other] or other < node):
                    continue
                ours, theirs = letters[shift:], nodes.codes[nodes.starts[other] :]
                if is_second and not _mismatches(ours, theirs, k):
                    continue  # the first word found it
                wrong = _mismatches(ours, theirs, length)
                if wrong * BASES_PER_MISMATCH > length:
                    continue
                if is_holding:
                    holders[other >> 1] = node >> 1
                elif count < len(found):
                    row = found[count]
                    row[0], row[1], row[2], row[3] = node, other, shift, wrong
                count += 1
            if count == enough:
                break
    return count


@inline
def _mismatches(ours: Bytes, theirs: Bytes, length: int) -> int:
    total = 0
    for at in range(length):
        total += (ours[at] != theirs[at]) | (ours[at] > 3)
    return total
