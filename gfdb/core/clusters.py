"""The clusters table, from whichever numbers a method gave its groups."""

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_floats, from_numbers
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Floats, Ints

NOISE = -1


def size_order(labels: Array) -> Ints:
    """The labels that occur, but for NOISE: largest group first, and of equal ones the earliest."""
    found, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    ordered: Ints = found[np.lexsort((firsts, -sizes))].astype(np.int64)
    return ordered[np.not_equal(ordered, NOISE)]


def ranked(labels: Array) -> Ints:
    """The labels as their places in `size_order`; NOISE stays."""
    order = size_order(labels)
    places = np.full(order.max(initial=0) + 2, NOISE)  # the last is for NOISE
    places[order] = np.arange(len(order))
    return places[labels]


def members_of(labels: Array) -> list[Ints]:
    """The items that have each label from 0 up."""
    return np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])


def clusters_table(items: pa.Array, labels: Array, **further: Floats) -> Table:
    """`labels` are from 0, or NOISE. Cluster `n` is the label `size_order(labels)[n - 1]`."""
    columns = {"item": items, "cluster": from_numbers(ranked(labels) + 1, labels != NOISE)}
    return Table.of(columns | {name: from_floats(values) for name, values in further.items()})
