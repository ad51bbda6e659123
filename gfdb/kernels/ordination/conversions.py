"""Between vectors of float32 and of other types, and products of 16-bit integers."""

from typing import Any

from llvmlite import ir
from numba import types

from gfdb.kernels.jit import intrinsic
from gfdb.kernels.registers import address, call_llvm
from gfdb.kernels.simd import VECTOR_BYTES, Vector

LANES = VECTOR_BYTES // 4
_FLOATS, _INTEGERS = Vector(types.float32, LANES), Vector(types.int32, LANES)
_HALVES = Vector(types.int16, 2 * LANES)


def _lanes(builder: Any, first: Any, second: Any, order: range) -> Any:
    picks = ir.VectorType(ir.IntType(32), len(order))(list(order))
    return builder.shuffle_vector(first, second, picks)


@intrinsic
def narrowed(typing: Any, low: Any, high: Any) -> Any:
    """Two vectors of float64 as one of float32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptrunc(_lanes(builder, *values, range(LANES)), _FLOATS.llvm)

    return _FLOATS(low, high), emit


@intrinsic
def as_floats(typing: Any, integers: Any) -> Any:
    return _FLOATS(integers), lambda _, builder, __, values: builder.sitofp(*values, _FLOATS.llvm)


@intrinsic
def rounded_pairs(typing: Any, low: Any, high: Any) -> Any:
    """Two vectors of float32 as one of int32, each lane of which holds two neighbours as int16."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = [call_llvm(builder, "rint", _FLOATS.llvm, value) for value in values]
        integers = [builder.fptosi(value, _INTEGERS.llvm) for value in whole]
        halves = builder.trunc(_lanes(builder, *integers, range(2 * LANES)), _HALVES.llvm)
        return builder.bitcast(halves, _INTEGERS.llvm)

    return _INTEGERS(low, high), emit


@intrinsic
def pair_products(typing: Any, first: Any, second: Any) -> Any:
    """In each lane, the dot product of two pairs of int16: one instruction on x86."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(ir.IntType(32), 2 * LANES)
        products = builder.mul(
            *(builder.sext(builder.bitcast(value, _HALVES.llvm), wide) for value in values)
        )
        even, odd = (_lanes(builder, products, products, range(at, 2 * LANES, 2)) for at in (0, 1))
        return builder.add(even, odd)

    return _INTEGERS(first, second), emit
