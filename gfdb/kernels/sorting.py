"""Radix sorting of record arrays by their wide `key`, and sorting of a few numbers."""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.bits import bit_length, move
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.wide import as_key, key_at, low_word, set_key

MOST_DIGIT_BITS = 15  # the counters of a wider digit would not stay in the second-level cache
FEW_ROWS = 24  # up to here, insertion beats another radix pass


@inline
def counts_to_starts(counts: Array, size: int) -> None:
    """Replace each of the first `size` counts by the sum of those before it."""
    total = 0
    for index in range(size):
        count = counts[index]
        counts[index] = total
        total += count


@subroutine
def scatter_by_digit(source: Array, target: Array, shift: int, bits: int, stops: Array) -> None:
    """Copy rows in the order of `bits` key bits above `shift`; `stops` gets each digit's end."""
    mask = (1 << bits) - 1
    for digit in range(mask + 1):
        stops[digit] = 0
    for row in range(len(source)):
        stops[low_word(key_at(source, row) >> shift) & mask] += 1
    counts_to_starts(stops, mask + 1)
    for row in range(len(source)):
        digit = low_word(key_at(source, row) >> shift) & mask
        target[stops[digit]] = source[row]
        stops[digit] += 1


@kernel
def partition_by_digit(source: Array, target: Array, shift: int, bits: int) -> Ints:
    """`scatter_by_digit` as an entry point; returns the offsets of the digits in `target`."""
    offsets = np.zeros((1 << bits) + 1, np.int64)
    scatter_by_digit(source, target, shift, bits, offsets[1:])
    return offsets


@inline
def _insertion_sort(rows: Array) -> None:
    for row in range(1, len(rows)):
        key = key_at(rows, row)
        if key < key_at(rows, row - 1):
            place = row
            while place > 0 and key < key_at(rows, place - 1):
                set_key(rows, place, key_at(rows, place - 1))
                place -= 1
            set_key(rows, place, key)


@subroutine
def shell_sort(numbers: Ints) -> None:
    """In place and with little code, for the few numbers of one read. Quick if nearly sorted."""
    gap = len(numbers)
    while gap > 1:
        gap = gap * 5 // 11 | 1 if gap > 12 else 1
        for row in range(gap, len(numbers)):
            number, place = numbers[np.uint64(row)], row
            while place >= gap and number < numbers[np.uint64(place - gap)]:
                numbers[np.uint64(place)] = numbers[np.uint64(place - gap)]
                place -= gap
            numbers[np.uint64(place)] = number


@inline
def _varying_bits(rows: Array) -> int:
    """The number of low bits in which the keys are not all alike."""
    first, differences = key_at(rows, 0), as_key(rows, 0)
    for row in range(len(rows)):
        differences |= key_at(rows, row) ^ first
    return int(bit_length(differences))


@kernel
def sort_keys(rows: Array, bounds: Ints) -> None:
    """Sort rows that are only keys in place, within each stretch between two `bounds`.

    Each pass splits a stretch on its highest varying bits into about as many digits as it has
    rows; one insertion sort then orders what little is left.
    """
    largest = 0
    for index in range(len(bounds) - 1):
        largest = max(largest, bounds[index + 1] - bounds[index])
    spare = np.empty(largest, rows.dtype)
    stops = np.empty(1 << MOST_DIGIT_BITS, np.int64)
    pending = np.empty((largest // FEW_ROWS + 1, 2), np.int64)
    for index in range(len(bounds) - 1):
        pending[0, 0], pending[0, 1] = bounds[index], bounds[index + 1]
        waiting = int(bounds[index + 1] - bounds[index] > FEW_ROWS)
        while waiting:
            waiting -= 1
            first = pending[waiting, 0]
            stretch = rows[first : pending[waiting, 1]]
            varying = _varying_bits(stretch)
            bits = min(varying, bit_length(len(stretch)), MOST_DIGIT_BITS)
            scatter_by_digit(stretch, spare, varying - bits, bits, stops)
            move(stretch, 0, spare, 0, len(stretch))
            start = 0
            for digit in range(1 << bits if varying > bits else 0):
                if stops[digit] - start > FEW_ROWS:
                    pending[waiting, 0], pending[waiting, 1] = first + start, first + stops[digit]
                    waiting += 1
                start = stops[digit]
        _insertion_sort(rows[bounds[index] : bounds[index + 1]])
