"""Small statistics that several fields report."""

from typing import SupportsFloat

import numpy as np

from gfdb.kernels.arrays import Floats


def share(part: SupportsFloat, whole: SupportsFloat) -> float | None:
    return float(part) / float(whole) if whole else None


def benjamini_hochberg(p_values: Floats, tests: float | None = None) -> Floats:
    """NaN stays so, and counts as no test. Of more `tests`, those not given have a p-value of 1."""
    falling = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))][::-1]
    bounds = p_values[falling] * (tests or len(falling)) / np.arange(len(falling), 0, -1)
    q_values = np.full(len(p_values), np.nan)
    q_values[falling] = np.minimum.accumulate(bounds.clip(max=1))
    return q_values
