"""What all ordinations share: the signs of axes, how many there are, and their tables."""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, repeated
from gfdb.core.errors import TableError, log
from gfdb.core.executor import parallel_map
from gfdb.core.matrices import Matrix, embedding_table
from gfdb.core.parameters import About, Rounds, Within
from gfdb.core.table import Table
from gfdb.expression.checks import non_negative
from gfdb.kernels.arrays import Array, Floats

EXTREME = 1e150
CELLS_PER_SUM = 1 << 21
TIE = 1e-6  # coordinates this close are equally far out, so that rounding flips no axis

Components = Annotated[int, Within(1), About("How many axes to give.")]
Iterations = Annotated[Rounds, About("The most steps to take.")]


def axis_signs(coordinates: Array) -> Floats:
    """1 or -1 for each axis, to make the item farthest from zero positive; of equals, the first."""
    above, below = coordinates.max(axis=0), -coordinates.min(axis=0)
    signs, far = np.where(above < below, -1.0, 1.0), (1 - TIE) * np.maximum(above, below)
    for axis in np.flatnonzero((np.minimum(above, below) >= far) & (far > 0)):
        along = coordinates[:, axis]
        signs[axis] = np.sign(along[(np.abs(along) >= far[axis]).argmax()])
    return signs


def oriented(coordinates: Array) -> Floats:
    """The coordinates with their signs fixed by the rule."""
    signed: Floats = coordinates * axis_signs(coordinates)
    return signed


def axes_within(components: int, most: int, label: str) -> int:
    if components > most:
        log.info(f"{label} has room for only {most} of the {components:,} axes.")
    return min(components, most)


def squarable(matrix: Matrix) -> Matrix:
    """The matrix, if no value is missing, and its squares neither overflow nor vanish."""
    starts = range(0, len(stored := matrix.stored), CELLS_PER_SUM)
    squares = sum(parallel_map(_squares, (stored[at : at + CELLS_PER_SUM] for at in starts)))
    if not 1 / EXTREME < squares < EXTREME and matrix.complete().stored.any():
        size = "small" if squares < 1 else "large"
        raise TableError(f"{matrix.label} has values too {size} to work with. Rescale them.")
    return matrix


def _squares(values: Floats) -> float:
    with np.errstate(all="ignore"):
        return float(np.einsum("i,i", values, values))


def of_amounts(matrix: Matrix, method: str) -> Matrix:
    """The matrix, if it has amounts: all known, none below zero, and some above."""
    if not non_negative(squarable(matrix), method).stored.any():
        raise TableError(f"{matrix.label} holds nothing but zeros.")
    return matrix


def numbers_table(**columns: Any) -> Table:
    """From arrays of numbers, or from single numbers for a table of one row."""
    return Table.of({name: _column(np.atleast_1d(one)) for name, one in columns.items()})


def _column(values: Array) -> pa.Array:
    if values.dtype == np.bool_:
        return from_numbers(values.view(np.uint8)).cast(pa.bool_())
    return from_numbers(values)


def variance_table(variances: Floats, total: float, name: str = "variance", **more: Array) -> Table:
    """Each axis with its variance, and its share of the total."""
    explained = variances / (total or 1)
    first = {"axis": np.arange(1, len(variances) + 1), name: variances}
    return numbers_table(**first, explained=explained, cumulative=explained.cumsum(), **more)


def loadings_table(features: pa.Array, loadings: Floats, by: str, **more: Floats | str) -> Table:
    """What was measured of the items, with its axes and some more columns."""
    table = embedding_table(features, loadings, "feature" if by == "sample" else "sample").collect()
    for name, values in more.items():
        is_text = isinstance(values, str)
        column = repeated(str(values), len(table)) if is_text else from_numbers(np.asarray(values))
        table = table.append_column(name, column)
    return Table.of(table)
