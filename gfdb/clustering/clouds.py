"""Points as k-means compares them with centres: as float32, if that is fine enough."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gfdb.core.columns import read_only, take_rows
from gfdb.core.executor import for_each
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.clustering import centers as kernels
from gfdb.kernels.clustering.centers import GROUPS, RUN, Bounds, Moves
from gfdb.kernels.distance.sums import SQUARED
from gfdb.kernels.simd import VECTOR_BYTES

CELLS_PER_BLOCK = 1 << 20


def by_blocks(points: Array, work: Callable[[slice], None]) -> None:
    step = RUN * (CELLS_PER_BLOCK // (RUN * (points.shape[1] + GROUPS)) + 1)
    if len(points) <= step:
        work(slice(0, step))
    else:
        for_each(lambda top: work(slice(top, top + step)), range(0, len(points), step))


@dataclass(frozen=True)
class Cloud:
    """The points, and the `rows` that stand for them in comparisons: counted from `origin`."""

    points: Floats
    rows: Array
    origin: Floats
    core: int

    @classmethod
    def exact(cls, points: Floats, core: int) -> Cloud:
        points = read_only(points)
        return cls(points, points, np.zeros(points.shape[1]), core)

    def narrowed(self) -> tuple[Cloud, float]:
        """With rows of float32; and their sum of squares, which may have overflowed."""
        origin = self.points[:: len(self.points) // 1000 + 1].mean(axis=0)
        rows, squares = np.empty(self.points.shape, np.float32), np.empty(len(self.points))

        def narrow(some: slice) -> None:
            with np.errstate(all="ignore"):
                np.subtract(self.points[some], origin, out=rows[some])
                squares[some] = np.einsum("ij,ij->i", rows[some], rows[some])

        by_blocks(rows, narrow)
        return replace(self, rows=read_only(rows), origin=origin), float(squares.sum())

    @property
    def lanes(self) -> int:
        return VECTOR_BYTES // self.rows.itemsize

    def panels(self, centers: Floats) -> Array:
        lanes, width = self.lanes, centers.shape[1]
        padded = np.full((-(-len(centers) // lanes) * lanes, width), np.inf, self.rows.dtype)
        padded[: len(centers)] = centers - self.origin
        return read_only(padded.reshape(-1, lanes, width).mT)

    def assign(self, centers: Floats) -> Bounds:
        """Each point's nearest centre, and exactly how far that is."""
        count, dtype = len(self.rows), self.rows.dtype
        lowers = np.full((count, GROUPS), np.inf, dtype)
        lowers[:, : self._groups(len(centers))[-1] + 1] = 0
        bounds = Bounds(np.zeros(count, np.int32), np.full(count, np.inf, dtype), lowers)
        self.reassign(bounds, centers, centers)
        return bounds

    def reassign(self, bounds: Bounds, before: Floats, centers: Floats) -> None:
        """Bring up to date the bounds that held for the centres `before`."""
        lengths = np.linalg.norm(centers - before, 2 if self.core == SQUARED else 1, axis=1)
        groups, dtype, panels = self._groups(len(centers)), self.rows.dtype, self.panels(centers)
        moves = Moves(groups, lengths.astype(dtype), np.zeros(GROUPS, dtype))
        np.maximum.at(moves.longest, groups, moves.own)

        def of_block(some: slice) -> None:
            kernels.reassign(self.rows[some], panels, self.core, moves, take_rows(bounds, some))

        by_blocks(self.rows, of_block)

    def _groups(self, k: int) -> Ints:
        return np.arange(k) // (self.lanes * -(-k // (self.lanes * GROUPS)))
