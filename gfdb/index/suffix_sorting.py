"""Suffix and LCP arrays of bytes, in linear time.

A text ends in a 0, and may hold more. A 0 matches nothing, and sorts before any later one.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map, thread_count
from gfdb.core.memory import MEGABYTE, default_budget
from gfdb.kernels.arrays import Array, Bytes
from gfdb.kernels.index import induced_sorting, prefixes

LONGEST_NARROW_TEXT = 2**31 - 2  # beyond it, positions take 64 bits
WORDS_PER_LETTER = 5  # at the peak: the order, the LCP array twice, and the texts
LEAST_SHARED_OUT = 1 << 16  # fewer items are not worth a thread
LETTERS_PER_STRETCH, MOST_STRETCHES = 256, 1 << 17  # with more distinct ones, the sweeps are faster


def sort_suffixes(text: Bytes) -> Array:
    """The starts of all suffixes, from 0, in their order."""
    position = np.dtype("int32" if len(text) <= LONGEST_NARROW_TEXT else "int64")
    check_room(len(text), WORDS_PER_LETTER * position.itemsize)
    return _sort(read_only(text), 256, position)


def check_room(letters: int, bytes_per_letter: int) -> None:
    if letters * bytes_per_letter > default_budget():
        raise TableError(
            f"an index of {letters:,} letters needs {letters * bytes_per_letter // MEGABYTE:,} MB, "
            f"and the limit is half of the memory allowed, {default_budget() // MEGABYTE:,} MB. "
            "Index fewer sequences at a time."
        )


def _sort(text: Array, alphabet: int, position: np.dtype[Any]) -> Array:
    bounds = np.zeros(alphabet + 1, position)
    valleys = np.empty(len(text) // 2 + 1, position)
    valleys = valleys[induced_sorting.find_valleys(text, bounds, valleys) :]
    order = np.empty(len(text) + 1, position)
    names = np.zeros(len(valleys) + 1, position)
    distinct = _name_few_stretches(text, valleys, names[:-1]) if text.itemsize == 1 else None
    if distinct is None:
        induced_sorting.place_valleys(text, bounds, valleys, order)
        induced_sorting.induce(text, bounds, order, False)
        distinct = induced_sorting.name_valleys(text, valleys, order, names)
    if distinct < len(valleys):
        valleys = gathered(valleys, _sort(read_only(names), distinct + 1, position)[1:])
    else:
        valleys = scattered(valleys, names[:-1] - 1, len(valleys))

    induced_sorting.place_valleys(text, bounds, valleys, order)
    induced_sorting.induce(text, bounds, order, True)
    order[: bounds[1]] = np.flatnonzero(text == 0)
    return read_only(order[:-1])


def _name_few_stretches(text: Bytes, valleys: Array, names: Array) -> int | None:
    """As `name_valleys`, without its two sweeps; none if too many stretches differ.

    A genome has only some thousands of distinct ones, and those are quickly sorted.
    """

    def number(start: int, stop: int) -> tuple[Array, list[tuple[bytes, int]]] | None:
        distinct = np.empty((min(len(text) // LETTERS_PER_STRETCH, MOST_STRETCHES), 2), np.int64)
        count = induced_sorting.number_stretches(text, valleys[start:], names[start:stop], distinct)
        if count < 0:
            return None
        return names[start:stop], [key(*stretch) for stretch in distinct[:count].tolist()]

    def key(start: int, length: int) -> tuple[bytes, int]:
        # A stretch sorts after those that go on from it, since they fall where it rises.
        letters, end, _ = text[start : start + length].tobytes().partition(b"\0")
        return (letters + end, start) if end else (letters + b"\xff", 0)

    numbered = _in_parts(number, len(valleys))
    parts = [part for part in numbered if part is not None]
    if len(parts) < len(numbered):
        return None
    ordered = sorted({stretch for _, stretches in parts for stretch in stretches})
    name_of = {stretch: name for name, stretch in enumerate(ordered, 1)}
    for numbers, stretches in parts:
        numbers[:] = gathered(np.array([name_of[one] for one in stretches], names.dtype), numbers)
    return len(ordered)


def lcp_array(text: Bytes, order: Array) -> Array:
    """How many letters each suffix in `order` shares with the one before."""
    shared = scattered(order[:-1], order[1:], len(order))
    shared[order[:1]] = order[:1]
    text = read_only(text)
    _in_parts(lambda a, b: prefixes.compare_neighbours(text, shared, a, b), len(order))
    return read_only(gathered(shared, order))


def gathered(values: Array, places: Array) -> Array:
    """`values[places]`, on all threads and unchecked."""
    values, places = read_only(values), read_only(places)
    result = np.empty(len(places), values.dtype)
    _in_parts(lambda a, b: prefixes.gather(values, places[a:b], result[a:b]), len(places))
    return result


def scattered(values: Array, places: Array, size: int) -> Array:
    """An array with each value at its place, made on all threads and unchecked."""
    values, places = read_only(values), read_only(places)
    result = np.empty(size, values.dtype)
    _in_parts(lambda a, b: prefixes.scatter(values[a:b], places[a:b], result), len(places))
    return result


def _in_parts[Result](work: Callable[[int, int], Result], count: int) -> list[Result]:
    if count < LEAST_SHARED_OUT:
        return [work(0, count)]
    cuts = [count * part // thread_count() for part in range(thread_count() + 1)]
    return list(parallel_map(lambda part: work(*part), pairwise(cuts)))
