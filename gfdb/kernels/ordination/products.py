"""Products of a sparse matrix with rising columns. Sums run in row order, on any threads."""

import numpy as np

from gfdb.kernels.arrays import Array, Floats
from gfdb.kernels.bits import prefetch
from gfdb.kernels.jit import kernel
from gfdb.kernels.sparse import SparseRows

ENTRIES_PER_BLOCK = 1 << 18  # they are read many times over, so should stay in the cache
PREFETCHED = 48  # entries of the next row


@kernel
def add_cross_products(rows: SparseRows, is_mine: Array, products: Floats) -> None:
    """Add the upper triangle of `rows.T @ rows` to `products`, in the rows that are `is_mine`.

    A block's entries are chained by column, so that one row of `products` is filled at a time.
    """
    starts, columns, values = rows
    height, width = len(starts) - 1, len(products)
    heads = np.empty(width, np.int32)
    links = np.empty((ENTRIES_PER_BLOCK + width, 2), np.int32)  # the next entry; the row's end
    flat_links, stop = links.ravel(), 0
    while stop < height:
        start, base = stop, starts[stop]
        while stop < height and starts[stop] - base < ENTRIES_PER_BLOCK:
            stop += 1
        for column in range(width):
            heads[column] = -1
        for row in range(stop - 1, start - 1, -1):
            for at in range(starts[row], starts[row + 1]):
                links[at - base, 0] = heads[columns[at]]
                links[at - base, 1] = starts[row + 1] - base
                heads[columns[at]] = at - base
        for column in range(width):
            entry = heads[column] if is_mine[column] else -1
            sums = products[column]
            while entry >= 0:
                first, end = np.uint64(base + entry), np.uint64(base + links[entry, 1])
                value, entry = values[first], links[entry, 0]
                for ahead in range(0, PREFETCHED, 16):
                    prefetch(columns, base + entry + ahead)
                    prefetch(values, base + entry + ahead)
                    prefetch(values, base + entry + ahead + 8)
                prefetch(flat_links, 2 * entry)
                for other in range(first, end):
                    sums[columns[other]] += value * values[other]


@kernel
def add_product(rows: SparseRows, start: int, factor: Floats, product: Floats) -> None:
    """Add `rows[start:start + len(product)] @ factor` to `product`."""
    for row in range(len(product)):
        sums = product[row]
        for at in range(rows.starts[start + row], rows.starts[start + row + 1]):
            value, terms = rows.values[at], factor[rows.columns[at]]
            for axis in range(len(sums)):
                sums[axis] += value * terms[axis]


@kernel
def add_round_trip(
    rows: SparseRows, start: int, vector: Floats, inner: Floats, outer: Floats
) -> None:
    """With `part = rows[start:start + len(inner)]`: add `part @ vector` to `inner`, and then
    `part.T @ inner` to `outer`, in one pass."""
    for row in range(len(inner)):
        first, last = np.uint64(rows.starts[start + row]), np.uint64(rows.starts[start + row + 1])
        total = inner[row]
        for at in range(first, last):
            total += rows.values[at] * vector[rows.columns[at]]
        for at in range(first, last):
            outer[rows.columns[at]] += total * rows.values[at]
        inner[row] = total
