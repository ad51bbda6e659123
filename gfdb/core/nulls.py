"""NULL in, NULL out."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import pyarrow as pa


def skipping_nulls(function: Callable[..., pa.Array], *columns: pa.Array) -> pa.Array:
    """Apply a function to the rows in which no column is NULL."""
    if not any(column.null_count for column in columns):
        return function(*columns)
    present = (column.is_valid().to_numpy(zero_copy_only=False) for column in columns)
    valid = reduce(np.logical_and, present)
    result = function(*(column.filter(valid) for column in columns))
    return result.take(pa.array(np.cumsum(valid) - 1, mask=~valid))
