"""Events: what reads add to the counts along the reference, in a form that sorts by position.

An event is 64 bits: `position << 24 | (length - 1) << 12 | channel << 7 | weight`. It adds one to
a channel at each of its positions, and never crosses a multiple of 4,096.
"""

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import inline, kernel

POSITION_SHIFT, PIECE_BITS, WEIGHT_BITS = 24, 12, 7
LAST_IN_PIECE, HEAVIEST, CHANNEL_MASK = (1 << PIECE_BITS) - 1, (1 << WEIGHT_BITS) - 1, 31

# The rows of a window's counts. Where strands are told apart, the reverse one has the next row.
ALIGNED, DELETED = 0, 2
CORE = 4  # a read without its ends, where it could not show an indel
LONG_CHANNELS = 5  # the events of later channels have one position
INSERTED = 6
UNUSABLE = 8  # aligned bases that are of low quality, or not A, C, G or T
BASES = 10  # A, C, G and T; as events, only those that differ from the reference
WEIGHTS = 18  # the sum of those events' weights, for each base
CHANNELS = 22


@inline
def add_point(events: Ints, count: int, position: int, channel: int, weight: int) -> int:
    events[count] = position << POSITION_SHIFT | channel << WEIGHT_BITS | weight
    return count + 1


@inline
def add_stretch(events: Ints, count: int, start: int, end: int, channel: int) -> int:
    while start < end:
        last = min(end - 1, start | LAST_IN_PIECE)
        count = add_point(events, count, start, channel, (last - start) << PIECE_BITS)
        start = last + 1
    return count


@kernel
def block_events(
    rows: Ints, starts: Ints, ends: Ints, firsts: Ints, limits: Ints, events: Ints
) -> int:
    """Events for the part of each aligned block between its row's first position and limit."""
    count = 0
    for block, row in enumerate(rows):
        start, end = max(starts[block], firsts[row]), min(ends[block], limits[row])
        count = add_stretch(events, count, start, end, ALIGNED)
    return count


@kernel
def tally(events: Ints, origin: int, counts: Array) -> None:
    """Add events to zeroed `counts[channel, position - origin]`, which has a spare last column."""
    for event in events:
        at = (event >> POSITION_SHIFT) - origin
        channel = event >> WEIGHT_BITS & CHANNEL_MASK
        counts[channel, at] += 1
        if channel < LONG_CHANNELS:
            counts[channel, at + 1 + (event >> PIECE_BITS & LAST_IN_PIECE)] -= 1
        elif channel >= BASES:
            counts[WEIGHTS + (channel - BASES >> 1), at] += event & HEAVIEST
    for channel in range(min(len(counts), LONG_CHANNELS)):
        row, total = counts[channel], 0
        for at in range(len(row)):
            total += row[at]
            row[at] = total
