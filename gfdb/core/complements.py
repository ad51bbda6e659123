"""The base that each base pairs with."""

import numpy as np

from gfdb.core.columns import read_only
from gfdb.kernels.arrays import Bytes


def _complements() -> Bytes:
    """Each IUPAC letter's complement in its own case, and 0 for any other byte."""
    table = np.zeros(256, np.uint8)
    given, other = "ACGTURYKMBVDHSWNX-.*?~", "TGCAAYRMKVBHDSWNX-.*?~"
    for case in str.upper, str.lower:
        table[list(case(given).encode())] = list(case(other).encode())
    return read_only(table)


COMPLEMENTS = _complements()
