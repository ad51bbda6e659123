"""Follows reads through a graph: the stretches of each that lie in one segment, k bases or more."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints, Text
from gfdb.kernels.bits import trailing_zeros
from gfdb.kernels.growing import grown
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.kmer_tables.encoding import base_code
from gfdb.kernels.kmer_tables.tally import find_slot, slot_bits
from gfdb.kernels.searching import span_at
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load_until
from gfdb.kernels.wide import as_key

# The columns of a run. Its start and length count k-mers, as does its offset into the side.
READ, START, LENGTH, SIDE, OFFSET = range(5)


class Lookup(NamedTuple):
    """Segment `i` has the canonical `kmers[bounds[i]:bounds[i + 1]]`, in its order."""

    k: int
    kmers: Array
    slots: Array
    bounds: Ints
    letters: Bytes  # side `s` starts at `starts[s]`
    starts: Ints


@kernel
def thread_reads(graph: Lookup, reads: Text) -> Ints:
    """Reads are in upper case, with N for any letter that is no base."""
    runs = np.empty((2 * len(reads.offsets), 5), np.int64)
    count = 0
    for read in range(len(reads.offsets) - 1):
        first, stop = reads.offsets[read], reads.offsets[read + 1]
        if count + stop - first > len(runs):
            runs = grown(runs, count, count + stop - first)
        count = _thread(graph, reads.data, read, first, stop, runs, count)
    return runs[:count]


@subroutine
def _thread(
    graph: Lookup, data: Bytes, read: int, first: int, stop: int, runs: Ints, count: int
) -> int:
    k, at = graph.k, first
    while True:
        at, row = _next_known(graph, data, at, stop)
        if row < 0:
            return count
        segment = span_at(graph.bounds, row)
        side, offset = 2 * segment, row - graph.bounds[segment]
        kmers = graph.bounds[segment + 1] - graph.bounds[segment]
        if _shared(data, at, graph.letters, graph.starts[side] + offset, k) < k:
            side, offset = side + 1, kmers - 1 - offset
        most = min(stop - at, kmers - offset + k - 1)
        shared = _shared(data, at, graph.letters, graph.starts[side] + offset, most)
        runs[count, READ], runs[count, START], runs[count, LENGTH] = (
            read,
            at - first,
            shared - k + 1,
        )
        runs[count, SIDE], runs[count, OFFSET], count = side, offset, count + 1
        # No k-mer with the wrong letter is likely to be known.
        at += shared + 1 if shared < most else shared - k + 1


@inline
def _next_known(graph: Lookup, data: Bytes, start: int, stop: int) -> tuple[int, int]:
    """Where the first k-mer from `start` on begins that the graph has, and its row; else -1."""
    k, bits = graph.k, slot_bits(len(graph.kmers))
    marker = as_key(graph.kmers, 1) << 2 * k
    forward = reverse = as_key(graph.kmers, 0)
    ready = start + k - 1
    for at in range(start, stop if ready < stop else start):
        letter = data[np.uint64(at)]
        forward = forward << 2 | base_code(letter)
        reverse = reverse >> 2 | (marker >> 2) * (3 - base_code(letter))
        ready = at + k if letter == ord("N") else ready
        if at >= ready:
            kmer = marker | min(forward & (marker - 1), reverse)
            slot = find_slot(graph.slots, bits, graph.kmers, kmer)
            if graph.slots[slot]:
                return at - k + 1, graph.slots[slot] - 1
    return stop, -1


@inline
def _shared(one: Bytes, start: int, other: Bytes, other_start: int, most: int) -> int:
    for done in range(0, most, VECTOR_BYTES):
        letters = load_until(one, start + done, start + most)
        differ = bitmask(letters != load_until(other, other_start + done, other_start + most))
        if differ:
            return done + int(trailing_zeros(differ))
    return most
