"""A short read's seeds vote for the diagonals that it may lie on."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Ints, as_int
from gfdb.kernels.bits import prefetch
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.mapping.places import Genome, Strands, luck_of
from gfdb.kernels.mapping.seeds import Index, Seeds, find_seeds, hit_of, look_up
from gfdb.kernels.sorting import shell_sort

MOST_VOTES = 2000  # for one read; the rarest seeds cast them
FREQUENT = 500  # a seed of more entries may hide a rival place
FEW_DIAGONALS = 24  # of more, those with few votes are dropped
SLOT_BITS = 12
EMPTY = -1


class Ballot(NamedTuple):
    """A hash table of the diagonals voted for, which is empty between reads."""

    keys: Ints
    votes: Ints
    slots: Ints  # those in use
    found: Ints  # see `vote`


@kernel
def empty_ballot() -> Ballot:
    keys, votes = np.full(1 << SLOT_BITS, EMPTY), np.zeros(1 << SLOT_BITS, np.int64)
    return Ballot(keys, votes, np.empty(MOST_VOTES, np.int64), np.empty(MOST_VOTES, np.int64))


@inline
def pack(is_reverse: int, position: int, in_read: int) -> int:
    """The strand, and the diagonal made positive."""
    return is_reverse << 61 | position - in_read + (1 << 32)


@inline
def unpack(key: int) -> tuple[int, int]:
    return key >> 61, (key & (1 << 61) - 1) - (1 << 32)


@subroutine
def vote(
    index: Index, genome: Genome, reads: Strands, read: int, luck: int, seeds: Seeds, ballot: Ballot
) -> tuple[int, bool, float]:
    """Put the packed diagonals in `ballot.found`, in order.

    Returns their number, whether all seeds voted, and the share of seeds that are frequent.
    With `luck` from 0, a seed too frequent to cast all its votes casts random ones.
    """
    length = reads.offsets[read + 1] - reads.offsets[read]
    count = find_seeds(reads.codes, reads.offsets[read], reads.offsets[read + 1], index.k, seeds)
    look_up(index, seeds, count)
    total = frequent = 0
    for entries in seeds.counts[:count]:
        total, frequent = total + entries, frequent + (entries > FREQUENT)
    order = seeds.hashes[:count]
    for seed in range(count):
        order[seed] = seeds.counts[seed] << 32 | seed
    if total > MOST_VOTES:
        shell_sort(order)

    left, used, key, slot = MOST_VOTES, as_int(0), EMPTY, 0
    for ranked in order:
        seed, entries = ranked & (1 << 32) - 1, ranked >> 32
        first, taken = seeds.firsts[seed], min(entries, left)
        turn = luck_of(reads, read, luck) % entries if 0 < taken < entries and luck >= 0 else 0
        for step in range(turn, turn + taken):
            entry = first + step - entries * (step >= entries)
            is_reverse, position, in_read = hit_of(index, entry, seeds.places[seed], length)
            if pack(is_reverse, position, in_read) != key:
                key = pack(is_reverse, position, in_read)
                slot = key * 0x2545F4914F6CDD1D >> 64 - SLOT_BITS & len(ballot.keys) - 1
                while ballot.keys[slot] != key and ballot.keys[slot] != EMPTY:
                    slot = slot + 1 & len(ballot.keys) - 1
                if ballot.keys[slot] == EMPTY:
                    ballot.keys[slot], ballot.slots[used], used = key, slot, used + 1
                    prefetch(genome.codes, position)
            ballot.votes[np.uint64(slot)] += 1
        left -= taken
    return _count_votes(ballot, used), total <= MOST_VOTES, frequent / max(count, 1)


@inline
def _count_votes(ballot: Ballot, used: int) -> int:
    most = kept = 0
    for slot in ballot.slots[:used]:
        most = max(most, ballot.votes[slot])
    least = most // 5 * (used > FEW_DIAGONALS)
    for slot in ballot.slots[:used]:
        ballot.found[kept] = ballot.keys[slot]
        kept += ballot.votes[slot] >= least
        ballot.keys[slot], ballot.votes[slot] = EMPTY, 0
    shell_sort(ballot.found[:kept])
    return kept
