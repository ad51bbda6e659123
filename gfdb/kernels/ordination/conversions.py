"""Vectors of float32: to and from other types, from pairs in memory, and roughly to a power."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gfdb.kernels.arrays import Array
from gfdb.kernels.jit import inline, intrinsic
from gfdb.kernels.registers import address, call_llvm
from gfdb.kernels.simd import VECTOR_BYTES, Vector

LANES = VECTOR_BYTES // 4
_FLOATS, _INTEGERS = Vector(types.float32, LANES), Vector(types.int32, LANES)
_HALVES = Vector(types.int16, 2 * LANES)
_SIDES = types.UniTuple(_FLOATS, 2)
_ONE_PLACE, _BITS_OF_ONE = 1 << 23, 127 << 23  # of float32's exponent
_BULGE = 0.345 * _ONE_PLACE


def aligned_zeros(*shape: int) -> Array:
    """Of float32, starting on a vector's boundary."""
    zeros = np.zeros(math.prod(shape) + LANES, np.float32)
    first = -zeros.ctypes.data % VECTOR_BYTES // 4
    return zeros[first : first - LANES].reshape(shape)


def _lanes(builder: Any, vectors: Sequence[Any], order: range) -> Any:
    """Some of the lanes of one or two vectors."""
    picks = ir.VectorType(ir.IntType(32), len(order))(list(order))
    return builder.shuffle_vector(vectors[0], vectors[-1], picks)


@intrinsic
def narrowed(typing: Any, low: Any, high: Any) -> Any:
    """Two vectors of float64 as one of float32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptrunc(_lanes(builder, values, range(LANES)), _FLOATS.llvm)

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
        halves = builder.trunc(_lanes(builder, integers, range(2 * LANES)), _HALVES.llvm)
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
        even, odd = (_lanes(builder, [products], range(at, 2 * LANES, 2)) for at in (0, 1))
        return builder.add(even, odd)

    return _INTEGERS(first, second), emit


def _unpaired(context: Any, builder: Any, rows: Any) -> Any:
    sides = [_lanes(builder, [rows], range(side, 2 * LANES, 2)) for side in (0, 1)]
    return context.make_tuple(builder, _SIDES, sides)


@intrinsic
def load_pairs(typing: Any, pairs: Any, row: Any) -> Any:
    """The two columns of a vector's worth of rows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at, both = builder.add(values[1], values[1]), ir.VectorType(ir.FloatType(), 2 * LANES)
        rows = builder.load(
            address(context, builder, pairs, values[0], at, both), align=1, typ=both
        )
        return _unpaired(context, builder, rows)

    return _SIDES(pairs, types.int64), emit


@intrinsic
def gather_pairs(typing: Any, pairs: Any, rows: Any, start: Any) -> Any:
    """The two columns of the rows that `rows[start:]` numbers, each row in one load."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, number, wide = ir.DoubleType(), ir.IntType(32), values[2].type
        data = address(context, builder, pairs, values[0], wide(0), word)
        numbers = address(context, builder, rows, values[1], values[2], number)
        words = ir.VectorType(word, LANES)(None)
        for lane in range(LANES):
            row = builder.zext(builder.load(builder.gep(numbers, [wide(lane)])), wide)
            pair = builder.load(builder.gep(data, [row]), align=4)
            words = builder.insert_element(words, pair, number(lane))
        both = builder.bitcast(words, ir.VectorType(ir.FloatType(), 2 * LANES))
        return _unpaired(context, builder, both)

    return _SIDES(pairs, rows, types.int64), emit


@intrinsic
def _same_bits(typing: Any, vector: Any) -> Any:
    """Floats as integers, or the other way."""
    other = _INTEGERS if vector.is_float else _FLOATS
    return other(vector), lambda _, builder, __, values: builder.bitcast(*values, other.llvm)


@intrinsic
def _truncated(typing: Any, floats: Any) -> Any:
    return _INTEGERS(floats), lambda _, builder, __, values: builder.fptosi(*values, _INTEGERS.llvm)


@inline
def _bulge(bits: Any) -> Any:
    """By how much a float's bits, read as an integer, fall short of its logarithm."""
    mantissa = _same_bits(bits & _ONE_PLACE - 1 | _BITS_OF_ONE)
    return (mantissa - 1.0) * (2 * _BULGE - mantissa * _BULGE)


@inline
def rough_log2(values: Any) -> Any:
    """Within 0.01 for positive values, in units of `2**-23`."""
    return as_floats(_same_bits(values) - _BITS_OF_ONE) + _bulge(_same_bits(values))


@inline
def rough_exp2(logarithms: Any) -> Any:
    """Undoes `rough_log2` to within 1.5%."""
    bits = _truncated(logarithms)
    return _same_bits(bits + _BITS_OF_ONE - _truncated(_bulge(bits)))
