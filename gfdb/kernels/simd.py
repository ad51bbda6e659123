"""Vectors as wide as this CPU's widest registers. LLVM picks the instructions."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

from gfdb.kernels.arrays import Array
from gfdb.kernels.jit import inline, intrinsic, kernel
from gfdb.kernels.registers import Register, address, call_llvm

_FEATURES = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
VECTOR_BYTES = 64 if "+avx512bw" in _FEATURES else 32 if "+avx2" in _FEATURES else 16
TABLE_LANES = 32 if "+avx2" in _FEATURES else 0  # how many bytes `look_up` can choose from
_FLOATS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}


class Vector(Register):
    """`lanes` numbers of type `element`; a comparison gives a vector of booleans."""

    def __init__(self, element: Any, lanes: int) -> None:
        super().__init__(name=f"Vector({element}, {lanes})")
        self.element, self.lanes = element, lanes
        self.signed = getattr(element, "signed", False)
        self.is_float = element in _FLOATS
        lane = _FLOATS.get(element) or ir.IntType(getattr(element, "bitwidth", 1))
        self.llvm = ir.VectorType(lane, lanes)

    @classmethod
    def fitting(cls, array: Any) -> Vector:
        return cls(array.dtype, VECTOR_BYTES * 8 // array.dtype.bitwidth)

    @property
    def truth(self) -> Any:
        return Vector(types.boolean, self.lanes)

    def promote(self, context: Any, builder: Any, value: Any, given: Any) -> Any:
        scalar = context.cast(builder, value, given, self.element)
        first = builder.insert_element(self.llvm(None), scalar, ir.IntType(32)(0))
        everywhere = ir.VectorType(ir.IntType(32), self.lanes)(None)
        return builder.shuffle_vector(first, first, everywhere)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _vector_at(
    context: Any, builder: Any, vector: Vector, array_type: Any, array: Any, index: Any
) -> Any:
    if numba.config.BOUNDSCHECK:
        size = context.make_array(array_type)(context, builder, array).nitems
        for lane in index, builder.add(index, index.type(vector.lanes - 1)):
            cgutils.do_boundscheck(context, builder, lane, size)
    return address(context, builder, array_type, array, index, vector.llvm)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at `array[index]`. All its lanes must lie within the array."""
    vector = Vector.fitting(array)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _vector_at(context, builder, vector, array, *values)
        return builder.load(pointer, align=1, typ=vector.llvm)

    return vector(array, types.int64), emit


@intrinsic
def load_as(typing: Any, like: Any, array: Any, index: Any) -> Any:
    """A vector of the array `like`'s type, cast from the integers at `array[index]`."""
    vector = Vector.fitting(like)
    narrow = Vector(array.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _vector_at(context, builder, narrow, array, *values[1:])
        widen = builder.sext if narrow.signed else builder.zext
        widen = builder.trunc if array.dtype.bitwidth > like.dtype.bitwidth else widen
        loaded = builder.load(pointer, align=1, typ=narrow.llvm)
        return loaded if narrow.llvm == vector.llvm else widen(loaded, vector.llvm)

    return vector(like, array, types.int64), emit


@intrinsic
def load_until(typing: Any, array: Any, index: Any, stop: Any) -> Any:
    """Like `load`, with zeros in place of the integers from `stop` on, which need not exist."""
    vector = Vector.fitting(array)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, start, end = values
        lanes, left = start.type(vector.lanes), builder.sub(end, start)
        count = builder.select(builder.icmp_signed("<", left, lanes), left, lanes)
        wanted = builder.icmp_unsigned(
            "<",
            vector.llvm(list(range(vector.lanes))),
            vector.promote(context, builder, count, types.int64),
        )
        size = context.make_array(array)(context, builder, data).nitems
        whole = builder.icmp_signed("<=", builder.add(start, lanes), size)
        loaded = cgutils.alloca_once(builder, vector.llvm)
        with builder.if_else(whole, likely=True) as (inside, at_the_end):
            with inside:
                pointer = address(context, builder, array, data, start, vector.llvm)
                builder.store(builder.load(pointer, align=1, typ=vector.llvm), loaded)
            with at_the_end:
                pointer = address(context, builder, array, data, start, vector.llvm)
                cgutils.raw_memcpy(builder, loaded, pointer, count, array.dtype.bitwidth // 8)
        return builder.select(wanted, builder.load(loaded), vector.llvm(None))

    return vector(array, types.int64, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector, or one number to all its lanes, from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = Vector.fitting(array)
        value = stored.coerce(context, builder, values[2], vector)
        builder.store(value, _vector_at(context, builder, stored, array, *values[:2]), align=1)

    return types.void(array, types.int64, vector), emit


@intrinsic
def bitmask(typing: Any, truths: Any) -> Any:
    """A comparison's result as an integer: bit `i` is lane `i`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(truths.lanes)), ir.IntType(64))

    return types.int64(truths), emit


@intrinsic
def store_bits(typing: Any, data: Any, index: Any, truths: Any) -> Any:
    """Write a tuple of 2, 4 or 8 comparisons' results from byte `index` on, a bit per lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        parts = cgutils.unpack_tuple(builder, values[2])
        while len(parts) > 1:
            count = 2 * parts[0].type.count
            order = ir.VectorType(ir.IntType(32), count)(list(range(count)))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [builder.shuffle_vector(*pair, order) for pair in pairs]
        bits = builder.bitcast(parts[0], ir.IntType(parts[0].type.count))
        pointer = address(context, builder, data, values[0], values[1], bits.type)
        builder.store(bits, pointer, align=1)

    return types.void(data, types.int64, truths), emit


@intrinsic
def where(typing: Any, truths: Any, chosen: Any, otherwise: Any) -> Any:
    """As `numpy.where`; one of the two choices may be a plain number."""
    vector = chosen if isinstance(chosen, Vector) else otherwise

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = vector.coerce(context, builder, values[1], chosen)
        second = vector.coerce(context, builder, values[2], otherwise)
        return builder.select(values[0], first, second)

    return vector(truths, chosen, otherwise), emit


@intrinsic
def excess(typing: Any, first: Any, second: Any) -> Any:
    """`max(first - second, 0)` in one instruction, for vectors with no negative lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "usub.sat", first.llvm, *values)

    return first(first, second), emit


@intrinsic
def lane_of(typing: Any, vector: Any, lane: Any) -> Any:
    result = vector.element if vector.is_float else types.int64

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, builder.extract_element(*values), vector.element, result)

    return result(vector, types.int64), emit


@intrinsic
def reverse(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = ir.VectorType(ir.IntType(32), vector.lanes)(list(reversed(range(vector.lanes))))
        return builder.shuffle_vector(values[0], values[0], order)

    return vector(vector), emit


@intrinsic
def fill(typing: Any, like: Any, value: Any) -> Any:
    """A vector of the array `like`'s type, with one value in every lane."""
    vector = Vector.fitting(like)
    plain = vector.element if vector.is_float else types.int64

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return vector.promote(context, builder, values[1], plain)

    return vector(like, plain), emit


@intrinsic
def lanes_of(typing: Any, array: Any) -> Any:
    """How many of an array's elements a vector holds."""
    return types.int64(array), lambda *_: ir.IntType(64)(Vector.fitting(array).lanes)


@intrinsic
def interleave(typing: Any, first: Any, second: Any) -> Any:
    """Two vectors that hold `first[0], second[0], first[1], second[1]` and so on."""
    result = types.UniTuple(first, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = [lane // 2 + lane % 2 * first.lanes for lane in range(2 * first.lanes)]
        picks = ir.VectorType(ir.IntType(32), first.lanes)
        halves = order[: first.lanes], order[first.lanes :]
        vectors = [builder.shuffle_vector(*values, picks(half)) for half in halves]
        return context.make_tuple(builder, result, vectors)

    return result(first, second), emit


@intrinsic
def look_up(typing: Any, table: Any, places: Any) -> Any:
    """`table[places]` for two vectors of bytes, with places below `TABLE_LANES`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not TABLE_LANES:
            return table.llvm(ir.Undefined)
        half, whole = (ir.VectorType(ir.IntType(8), size) for size in (32, VECTOR_BYTES))
        entries, wanted = (builder.bitcast(value, whole) for value in values)
        # LLVM has no portable form of this instruction, which chooses among 16 bytes.
        kind = ir.FunctionType(half, [half, half])
        shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")

        def arranged(first: Any, second: Any, order: list[int]) -> Any:
            picks = ir.VectorType(ir.IntType(32), len(order))(order)
            return builder.shuffle_vector(first, second, picks)

        low, high = (arranged(entries, entries, [*range(at, at + 16)] * 2) for at in (0, 16))
        parts = []
        for start in range(0, VECTOR_BYTES, 32):
            some = arranged(wanted, wanted, [*range(start, start + 32)])
            choices = (builder.call(shuffle, [side, some]) for side in (high, low))
            parts.append(builder.select(builder.icmp_signed(">", some, half([15] * 32)), *choices))
        return builder.bitcast(arranged(parts[0], parts[-1], [*range(VECTOR_BYTES)]), table.llvm)

    return table(table, places), emit


@inline
def first_lanes(count: int) -> int:
    """The bitmask of so many lanes. A plain shift would wrap round at 64."""
    return -1 if count >= 64 else (1 << count) - 1


@kernel
def aligned(array: Array) -> Array:
    """An array from its first element on a vector's boundary, so that no load spans two lines."""
    return array[-np.int64(array.ctypes.data) % VECTOR_BYTES // array.itemsize :]
