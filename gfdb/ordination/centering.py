"""A matrix that is centred only as it is used, so that a sparse one stays sparse.

Work is cut into fixed blocks and summed in their order: under `library_threads(1)`, every result
is the same to the last bit on any number of threads.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.executor import for_each, parallel_map, thread_count
from gfdb.core.sparse import sparse_rows, with_entries
from gfdb.kernels.arrays import Floats
from gfdb.kernels.sparse import SparseRows

CELLS_PER_BLOCK = 1 << 18
ENTRIES_PER_BLOCK = 1 << 20
WIDEST_SUMMED = 1024  # wider cross products are too large for each block to have its own
ROWS_PER_STRIP = 128
ROUGH_ROWS = 1000
LEAST_CELLS_FOR_KERNELS = 1 << 21  # fewer are not worth loading numba for
DENSEST_FOR_KERNELS = 0.2  # above this, BLAS on filled blocks is faster
CONSTANT = 1e-14  # a spread below this share of the mean is rounding


def column_moments(values: Any) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation (by n - 1); the latter is 0 if it is constant."""
    height = values.shape[0]
    if _is_thin(values):
        from gfdb.expression.moments import tally_features

        _, centers, squares = tally_features(values).moments
    else:
        # Rough centres will do, since the deviations from them are summed too.
        some = values[:: 1 + height // ROUGH_ROWS] if isinstance(values, np.ndarray) else values
        rough = np.asarray(some.sum(axis=0)) / some.shape[0]
        sums, squares = centered(values, rough).summed(
            lambda block: np.array([block.sum(0), np.einsum("ij,ij->j", block, block)])
        )
        centers, squares = rough + sums / height, np.maximum(squares - sums**2 / height, 0)
    spreads = np.sqrt(squares / max(height - 1, 1))
    spreads[spreads <= CONSTANT * np.abs(centers)] = 0
    return centers, spreads


def _is_thin(values: Any) -> bool:
    """Whether to work on the stored entries, rather than on filled blocks."""
    cells = values.shape[0] * values.shape[1]
    return (
        not isinstance(values, np.ndarray)
        and cells >= LEAST_CELLS_FOR_KERNELS
        and values.nnz <= DENSEST_FOR_KERNELS * cells
    )


def centered(values: Any, centers: Floats) -> Shifted:
    return Shifted(values, np.ones((values.shape[0], 1)), centers[:, None])


def strips(size: int) -> list[slice]:
    """The rows of a square, for threads to share its upper triangle."""
    return [slice(start, start + ROWS_PER_STRIP) for start in range(0, size, ROWS_PER_STRIP)]


@dataclass(frozen=True)
class Shifted:
    """`values - down @ across.T`, where `values` is an array or a sorted `csr_array`.

    `down` and `across` have few columns: for plain centring, ones and the means. `is_mild` marks
    plain centring by means so small that it can follow the products, which spares copies.
    """

    values: Any
    down: Floats
    across: Floats
    is_mild: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.down), len(self.across)

    @functools.cached_property
    def sparse_rows(self) -> SparseRows:
        rows = sparse_rows(self.values)
        return rows._replace(columns=rows.columns.view(np.uint32))

    def transposed(self) -> Shifted:
        turned = self.values.T if isinstance(self.values, np.ndarray) else self.values.T.tocsr()
        return Shifted(turned, self.across, self.down)

    def times_unfilled(self, factor: Floats, turned: bool = False) -> Floats:
        """One product with the values as they are: quicker for few vectors, but less precise."""
        values = self.values.T if turned else self.values
        down, across = (self.across, self.down) if turned else (self.down, self.across)
        product: Floats = values @ factor - down @ (across.T @ factor)
        return product

    def weighted(self, columns: Floats, rows: Floats | None = None) -> Shifted:
        """With each column, and perhaps each row, multiplied by its weight."""
        values, down = self.values, self.down if rows is None else self.down * rows[:, None]
        if rows is None and (columns == 1).all():
            return self
        if isinstance(values, np.ndarray):
            values = values * (columns if rows is None else np.outer(rows, columns))
        else:
            entries = columns[values.indices]
            entries *= (
                values.data if rows is None else values.data * rows.repeat(np.diff(values.indptr))
            )
            values = with_entries(values, entries)
        return Shifted(values, down, self.across * columns[:, None])

    def regressed(self, basis: Floats) -> tuple[Floats, Shifted]:
        """Each column's coefficients on an orthonormal basis, as a row; and the residuals."""
        fit = self.times_unfilled(basis, turned=True)
        return fit, Shifted(
            self.values, np.hstack([self.down, basis]), np.hstack([self.across, fit])
        )

    def squares(self) -> tuple[Floats, Floats]:
        """The sum of squares of each row, and of each column."""

        def of_block(rows: slice) -> Floats:
            block = self.filled(rows)
            by_row[rows] = np.einsum("ij,ij->i", block, block)
            by_column: Floats = np.einsum("ij,ij->j", block, block)
            return by_column

        by_row = np.empty(self.shape[0])
        return by_row, functools.reduce(np.add, parallel_map(of_block, self.blocks()))

    def blocks(self, least_rows: int = 1, is_filled: bool = True) -> list[slice]:
        height, width = self.shape
        step = CELLS_PER_BLOCK // width if is_filled else self._rows_of(ENTRIES_PER_BLOCK)
        step = max(step, least_rows)
        return [slice(start, start + step) for start in range(0, height, step)]

    def _rows_of(self, entries: int) -> int:
        return int(entries * self.shape[0] // (self.values.size + self.shape[0]))

    def filled(self, rows: slice = slice(None)) -> Floats:
        block, down = self.values[rows], self.down[rows]
        block = block if isinstance(block, np.ndarray) else block.toarray()
        is_plain = down.shape[1] == 1 and (down == 1).all()  # which spares two passes
        difference: Floats = block - (self.across.T if is_plain else np.dot(down, self.across.T))
        return difference

    def summed(self, work: Callable[[Floats], Floats], least_rows: int = 1) -> Floats:
        """The sum of some work's results on each filled block."""
        parts = parallel_map(lambda rows: work(self.filled(rows)), self.blocks(least_rows))
        total: Floats = functools.reduce(np.ndarray.__iadd__, parts)
        return total

    def times(self, factor: Floats) -> Floats:
        factor = read_only(factor)
        if not _is_thin(self.values):
            product = np.empty((self.shape[0], factor.shape[1]))

            def multiply(rows: slice) -> None:
                block = self.values[rows] if self.is_mild else self.filled(rows)
                np.matmul(block, factor, out=product[rows])

            for_each(multiply, self.blocks(64))
            if self.is_mild:
                product -= self.across.T @ factor
            return product
        from gfdb.kernels.ordination.products import add_product

        stored, product = self.sparse_rows, self.down @ -(self.across.T @ factor)
        for_each(
            lambda rows: add_product(stored, rows.start, factor, product[rows]),
            self.blocks(is_filled=False),
        )
        return product

    def round_trip(self, vector: Floats) -> Floats:
        """`self.T @ self @ vector`."""
        inner, vector = self.down @ -(vector @ self.across), read_only(vector)

        def through(rows: slice) -> Floats:
            if isinstance(self.values, np.ndarray):
                inner[rows] += self.values[rows] @ vector
                outer: Floats = inner[rows] @ self.values[rows]
                return outer
            from gfdb.kernels.ordination.products import add_round_trip

            outer = np.zeros(len(vector))
            add_round_trip(self.sparse_rows, rows.start, vector, inner[rows], outer)
            return outer

        total = sum(parallel_map(through, self.blocks(is_filled=False)))
        product: Floats = total - self.across @ (inner @ self.down)
        return product

    def cross_products(self) -> Floats:
        """`self.T @ self`, of which only the upper triangle may be read."""
        width = self.shape[1]
        if not _is_thin(self.values) and width > WIDEST_SUMMED:
            return self._cross_products_in_strips()
        if self.is_mild:
            blocks = (self.values[rows] for rows in self.blocks(2 * width))
            shift = -self.shape[0] * self.across * self.across.T
            return functools.reduce(
                np.ndarray.__iadd__, parallel_map(lambda b: b.T @ b, blocks), shift
            )
        if not _is_thin(self.values):
            return self.summed(lambda block: block.T @ block, least_rows=2 * width)
        from scipy.linalg.blas import dsyr2k

        from gfdb.kernels.ordination.products import add_cross_products

        stored, products, threads = self.sparse_rows, np.zeros((width, width)), thread_count()
        owners = np.arange(width) % threads
        for_each(lambda me: add_cross_products(stored, owners == me, products), range(threads))
        sums = (self.down.T @ self.values).T - self.across @ (self.down.T @ self.down) / 2
        dsyr2k(-1, sums, self.across, beta=1, c=products.T, lower=True, overwrite_c=True)
        return products

    def _cross_products_in_strips(self) -> Floats:
        """The threads share one result, and the pages of its lower triangle are never touched."""
        products = np.zeros((self.shape[1], self.shape[1]))

        def add_strip(block: Floats, rows: slice) -> None:
            products[rows, rows.start :] += block[:, rows].T @ block[:, rows.start :]

        for rows in self.blocks(WIDEST_SUMMED):
            for_each(functools.partial(add_strip, self.filled(rows)), strips(len(products)))
        return products

    def triangle(self) -> Floats:
        """R of the QR decomposition, which has the same singular values and right vectors."""
        blocks = self.blocks(4 * self.shape[1])
        parts = parallel_map(lambda rows: _triangle_of(self.filled(rows)), blocks)
        return functools.reduce(_triangle_of, parts)


def _triangle_of(*blocks: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack(blocks), "r"))
