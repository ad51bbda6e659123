"""Chooses among a long read's chains: the best for each part of the read, with its MAPQ."""

import math

import numpy as np

from gfdb.kernels.arrays import Array
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.mapping.chaining import LEAST_CHAIN, Chain
from gfdb.kernels.mapping.pairing import ALL, FIRST, HIGHEST_MAPQ, NONE, Choice
from gfdb.kernels.mapping.places import Strands, luck_of, mixed
from gfdb.kernels.sam_flags import REVERSE, SECONDARY
from gfdb.kernels.sorting import shell_sort

SURE_ANCHORS = 10


@kernel
def choose_chains(reads: Strands, chains: Array, choice: Choice) -> Array:
    """The chains to report, each read's best first. `chains` are in the order of the reads."""
    chosen, count, first = np.empty(len(chains), chains.dtype), 0, 0
    ranks, parts = np.empty(len(chains), np.int64), np.empty(len(chains), np.int64)
    while first < len(chains):
        read, size, start = chains[first].read, 0, count
        luck, length = (
            luck_of(reads, read, choice.luck),
            reads.offsets[read + 1] - reads.offsets[read],
        )
        while first + size < len(chains) and chains[first + size].read == read:
            chain = chains[first + size]
            chance = 0 if choice.multi == FIRST else mixed(luck + chain.start) >> 50
            ranks[size] = -chain.score << 36 | chance << 24 | size
            size += 1
        shell_sort(ranks[:size])
        found = 0
        for rank in ranks[:size]:
            chain = chains[first + (rank & (1 << 24) - 1)]
            part = 0
            while part < found and not _compete(chosen[parts[part]], chain, length):
                part += 1
            chain.is_kept, chain.rival = (
                True,
                LEAST_CHAIN // 2,
            )
            if part == found:
                parts[found], found = count, found + 1
            else:
                best = chosen[parts[part]]
                best.rival = max(best.rival, chain.score)
                best.is_kept &= chain.score < best.score or choice.multi != NONE
                chain.is_kept, chain.rival = (
                    chain.score == best.score and choice.multi == ALL,
                    chain.score,
                )
                chain.flag |= SECONDARY
            chosen[count] = chain
            count += chain.is_kept
        for chain in chosen[start:count]:
            sureness = (1 - chain.rival / chain.score) * min(chain.anchors / SURE_ANCHORS, 1)
            chain.mapq = min(int(40 * sureness * math.log(chain.score)), HIGHEST_MAPQ)
        first += size
    return chosen[:count]


@inline
def _as_sequenced(chain: Chain, length: int) -> tuple[int, int]:
    if chain.flag & REVERSE:
        return length - chain.read_stop, length - chain.read_start
    return chain.read_start, chain.read_stop


@inline
def _compete(one: Chain, other: Chain, length: int) -> bool:
    """Whether two chains explain much the same part of a read."""
    (start, stop), (other_start, other_stop) = (
        _as_sequenced(one, length),
        _as_sequenced(other, length),
    )
    shared = min(stop, other_stop) - max(start, other_start)
    return 2 * shared >= min(stop - start, other_stop - other_start)
