"""The C library's logarithms, which R uses too. numpy's differ in the last bit on some CPUs."""

import math

from gfdb.kernels.arrays import Floats
from gfdb.kernels.jit import kernel


@kernel
def take_log2(values: Floats) -> None:
    for at in range(len(values)):
        values[at] = math.log2(values[at])
