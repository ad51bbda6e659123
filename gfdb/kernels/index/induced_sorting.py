"""The steps of suffix sorting by induction (SA-IS; Nong, Zhang and Chan 2009).

A text ends in a 0, and may hold more. Each 0 is a letter of its own, smaller than any later one.
A suffix is rising if it is smaller than the next, and else falling. A valley is a rising suffix
after a falling one. Once the valleys are in order, two sweeps put all other suffixes in order.

The suffixes that begin with `letter` are `order[bounds[letter]:bounds[letter + 1]]`, its bucket.
`order` has one spare place at its end. A step with nothing to write writes there, which is
cheaper than a branch that goes either way half of the time.
"""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.bits import bit_length, prefetch
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.sorting import counts_to_starts

LOOK_AHEAD = 48  # reads in flight, to hide the time that memory takes
MIXER = 0x2545F4914F6CDD1D  # odd, with its bits well spread


@kernel
def find_valleys(text: Array, bounds: Array, valleys: Array) -> int:
    """Fill `bounds`, from zeros, and `valleys` from its end on. Returns the first place used."""
    place = len(valleys) - 1
    following, next_rises = 0, True
    for at in range(len(text) - 1, -1, -1):
        letter = text[np.uint64(at)]
        bounds[np.uint64(letter)] += 1
        rises = letter < following + next_rises
        valleys[np.uint64(place)] = at + 1
        place -= next_rises > rises
        following, next_rises = letter, rises
    counts_to_starts(bounds, len(bounds))
    return place + 1


@kernel
def place_valleys(text: Array, bounds: Array, valleys: Array, order: Array) -> None:
    """Clear `order`, and put the valleys at their buckets' ends in the order given."""
    order[:] = 0
    tails = bounds[1:].copy()
    for index in range(len(valleys) - 1, -1, -1):
        prefetch(text, valleys[np.uint64(max(index - LOOK_AHEAD, 0))])
        at = valleys[np.uint64(index)]
        letter = np.uint64(text[np.uint64(at)])
        tails[letter] -= 1
        order[np.uint64(tails[letter])] = at


@inline
def _letters_before(text: Array, suffix: int) -> tuple[int, int]:
    """The two letters before a suffix, the nearer first; the text's first stands in for any."""
    return text[np.uint64(max(suffix - 1, 0))], text[np.uint64(max(suffix - 2, 0))]


@inline
def _negated_if(value: int, condition: bool) -> int:
    return (value ^ -int(condition)) + condition


@kernel
def induce(text: Array, bounds: Array, order: Array, keep_all: bool) -> None:
    """Place the falling suffixes rightwards, then the rising ones leftwards.

    A suffix is negated while the one before it waits for the second sweep. Without `keep_all`,
    all but the valleys are cleared once they have served. The bucket of 0 is left as it is.
    """
    spare, terminators, kept = len(text), bounds[1], -int(keep_all)
    heads = bounds.copy()
    for rank in range(spare):
        prefetch(text, max(order[np.uint64(min(rank + LOOK_AHEAD, spare))] - 2, 0))
        suffix = order[np.uint64(rank)]
        wanted = -int(suffix > 0)
        order[np.uint64(rank)] = suffix & (kept | ~wanted | -int(rank < terminators))
        letter, earlier = _letters_before(text, suffix)
        head = heads[np.uint64(letter)]
        heads[np.uint64(letter)] = head - wanted
        order[np.uint64(spare + (head - spare & wanted))] = _negated_if(
            suffix - 1, earlier < letter
        )
    tails = heads[:-1]
    tails[:] = bounds[1:]
    for rank in range(spare - 1, terminators - 1, -1):
        prefetch(text, max(-order[np.uint64(max(rank - LOOK_AHEAD, 0))] - 2, 0))
        suffix = -order[np.uint64(rank)]
        order[np.uint64(rank)] = max(-suffix, suffix & kept)
        letter, earlier = _letters_before(text, suffix)
        wanted = -int((suffix > 0) & (letter != 0))
        tail = tails[np.uint64(letter)] + wanted
        tails[np.uint64(letter)] = tail
        order[np.uint64(spare + (tail - spare & wanted))] = _negated_if(
            suffix - 1, earlier <= letter
        )


@kernel
def name_valleys(text: Array, valleys: Array, order: Array, names: Array) -> int:
    """Number the stretches from each valley to the next, from 1 in the order that `induce` left.

    Equal stretches share a name. Returns the last name. `order` is used up.
    """
    count = 0
    for rank in range(len(text)):
        suffix = order[np.uint64(rank)]
        order[np.uint64(count)] = suffix
        count += suffix > 0
    # Valleys are at least two apart, so each has a slot: for its length, and then for its name.
    slots = order[count:]
    for index in range(count):
        at = valleys[index]
        slots[np.uint64(at >> 1)] = valleys[min(index + 1, count - 1)] - at + 1
    name = previous = previous_length = 0
    for rank in range(count):
        coming = order[np.uint64(min(rank + LOOK_AHEAD, count - 1))]
        prefetch(text, coming)
        prefetch(slots, coming >> 1)
        at = order[np.uint64(rank)]
        length = slots[np.uint64(at >> 1)]
        name += length != previous_length or not _are_equal(text, at, previous, length)
        slots[np.uint64(at >> 1)] = name
        previous, previous_length = at, length
    for index in range(count):
        names[index] = slots[np.uint64(valleys[index] >> 1)]
    return name


@kernel
def number_stretches(text: Array, valleys: Array, numbers: Array, distinct: Ints) -> int:
    """Number the stretches from each valley to the next by hashing, from 0 as they first occur.

    Writes the start and length of each number to `distinct`. Returns their count, or -1 if they
    do not fit.
    """
    bits = bit_length(len(distinct)) + 1
    slots, last_slot, count = np.full(1 << bits, -1, np.int32), (1 << bits) - 1, 0
    for index in range(len(numbers)):
        at = valleys[index]
        length = valleys[np.uint64(min(index + 1, len(valleys) - 1))] - at + 1
        mixed = np.int64(0)
        for step in range(length):
            letter = text[np.uint64(at + step)]
            mixed = (mixed + np.int64(letter if letter else at)) * MIXER  # no two 0s are equal
        slot = mixed >> (64 - bits) & last_slot
        number = slots[np.uint64(slot)]
        while number >= 0 and not (
            distinct[number, 1] == length and _are_equal(text, at, distinct[number, 0], length)
        ):
            slot = (slot + 1) & last_slot
            number = slots[slot]
        if number < 0:
            if count == len(distinct):
                return -1
            number, slots[slot], distinct[count, 0], distinct[count, 1] = count, count, at, length
            count += 1
        numbers[index] = number
    return count


@inline
def _are_equal(text: Array, first: int, second: int, length: int) -> bool:
    for step in range(length):
        letter = text[np.uint64(first + step)]
        if letter != text[np.uint64(second + step)] or letter == 0:
            return False
    return True
