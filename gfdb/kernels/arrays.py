"""Names for the arrays that kernels take. Importing this does not load numba."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Array = NDArray[Any]

# Constants and narrow integers would each compile a callee once more.
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]


class Text(NamedTuple):
    """A column of strings: row `i` is `data[offsets[i]:offsets[i + 1]]`, and `offsets[0]` is 0."""

    data: Bytes
    offsets: Ints
