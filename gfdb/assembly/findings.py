"""What a check of an assembly finds, and arithmetic on stretches of its joined contigs."""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Flags, Ints


class Findings(NamedTuple):
    """`problems` has, for each kind, the starts and ends of stretches of the joined contigs."""

    figures: dict[str, Any]
    problems: dict[str, tuple[Ints, Ints]]


def add_steps(steps: Array, starts: Ints, stops: Ints) -> None:
    """Note stretches, so that the running sum of `steps` says how many cover each position."""
    is_real = starts < stops
    np.add.at(steps, starts[is_real], np.int32(1))
    np.add.at(steps, stops[is_real], np.int32(-1))


def cover(size: int, starts: Ints, stops: Ints) -> Array:
    steps = np.zeros(size + 1, np.int32)
    add_steps(steps, starts, stops)
    return steps[:-1].cumsum(dtype=np.int32)


def runs(is_set: Flags, borders: Ints, shortest: int = 1) -> tuple[Ints, Ints]:
    """The stretches that are set, cut at the borders between contigs."""
    cuts = np.union1d(np.flatnonzero(np.diff(is_set)) + 1, borders)
    chosen = is_set[cuts[:-1]] & (np.diff(cuts) >= shortest)
    return cuts[:-1][chosen], cuts[1:][chosen]
