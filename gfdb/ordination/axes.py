"""What all ordinations share: the signs of axes, how many there are, and their variance."""

from typing import Annotated

import numpy as np

from gfdb.core.columns import from_numbers
from gfdb.core.errors import log
from gfdb.core.parameters import About, Within
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Floats

TIE = 1e-6  # coordinates this close are equally far out, so that rounding flips no axis

Components = Annotated[int, Within(1), About("How many axes to give.")]


def axis_signs(coordinates: Array) -> Floats:
    """1 or -1 for each axis, to make the item farthest from zero positive; of equals, the first."""
    sizes = np.abs(coordinates)
    farthest = (sizes >= (1 - TIE) * sizes.max(axis=0)).argmax(axis=0)
    return np.where(coordinates[farthest, np.arange(len(farthest))] < 0, -1.0, 1.0)


def oriented(coordinates: Array) -> Floats:
    """The coordinates with their signs fixed by the rule."""
    signed: Floats = coordinates * axis_signs(coordinates)
    return signed


def axes_within(components: int, most: int, label: str) -> int:
    if components > most:
        log.info(f"{label} has room for only {most} of the {components:,} axes.")
    return min(components, most)


def variance_table(variances: Floats, total: float, name: str = "variance") -> Table:
    """Each axis with its variance, and its share of the total."""
    explained = variances / (total or 1)
    columns = {"axis": np.arange(1, len(variances) + 1), name: variances, "explained": explained}
    columns["cumulative"] = explained.cumsum()
    return Table.of({name: from_numbers(values) for name, values in columns.items()})
