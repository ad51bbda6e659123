"""`x * log2(x)` for vectors of float64, which no instruction gives."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gfdb.kernels.float_vectors import multiply_add
from gfdb.kernels.jit import inline, intrinsic

_ONE, _ROOT_OF_HALF, _SHIFTER = np.array([1, 0.5**0.5, 2**52]).view(np.int64).tolist()
_FRACTION_BITS, _BIAS = 52, 1023
# log2(m) = 2 atanh(s) / ln 2 for s = (m - 1) / (m + 1). Terms past these are below rounding.
_SERIES = tuple(2 / math.log(2) / power for power in range(19, 0, -2))


@intrinsic
def _mantissa_and_exponent(typing: Any, vector: Any) -> Any:
    """`m` and `e` of `m * 2**e`, with `m` within a factor of the root of two from 1."""
    result = types.UniTuple(vector, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), vector.lanes)

        def each(number: int) -> Any:
            return words([number] * vector.lanes)

        bits = builder.add(builder.bitcast(values[0], words), each(_ONE - _ROOT_OF_HALF))
        fraction = builder.and_(bits, each(2**_FRACTION_BITS - 1))
        mantissa = builder.bitcast(builder.add(fraction, each(_ROOT_OF_HALF)), vector.llvm)
        # Most CPUs cannot convert vectors of 64-bit integers, so it is done through the bits.
        shifted = builder.or_(builder.lshr(bits, each(_FRACTION_BITS)), each(_SHIFTER))
        offset = vector.llvm([2.0**_FRACTION_BITS + _BIAS] * vector.lanes)
        exponent = builder.fsub(builder.bitcast(shifted, vector.llvm), offset)
        return context.make_tuple(builder, result, [mantissa, exponent])

    return result(vector), emit


@inline
def times_log2(values: Any) -> Any:
    """For values of 0 or more; 0 gives 0."""
    mantissa, exponent = _mantissa_and_exponent(values)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    fourth = square * square
    # Two chains, as one would wait for itself.
    odd, even = fourth * _SERIES[0] + _SERIES[2], fourth * _SERIES[1] + _SERIES[3]
    for term in range(4, len(_SERIES), 2):
        odd, even = odd * fourth + _SERIES[term], even * fourth + _SERIES[term + 1]
    return values * multiply_add(ratio, multiply_add(odd, square, even), exponent)
