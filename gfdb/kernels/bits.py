"""Single instructions that Python has no operator for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gfdb.kernels.jit import intrinsic
from gfdb.kernels.registers import address, call_llvm

_BYTE = ir.IntType(8)


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """The index of the lowest set bit of a 64-bit word; 64 if there is none."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "cttz", values[0].type, values[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@intrinsic
def count_ones(typing: Any, word: Any) -> Any:
    """The number of set bits in a 64-bit word."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "ctpop", values[0].type, values[0])

    return types.int64(types.int64), emit


@intrinsic
def bit_length(typing: Any, value: Any) -> Any:
    """As `int.bit_length`, for a 64-bit word or a wide integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        zeros = call_llvm(builder, "ctlz", kind, values[0], cgutils.false_bit)
        return builder.trunc(builder.sub(kind(kind.width), zeros), ir.IntType(64))

    return types.int64(types.int64 if isinstance(value, types.Integer) else value), emit


@intrinsic
def move(typing: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """`target[to:to + count] = source[start:start + count]`; the two may overlap."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        written = address(context, builder, target, values[0], values[1], _BYTE)
        read = address(context, builder, source, values[2], values[3], _BYTE)
        item_size = context.get_abi_sizeof(context.get_data_type(target.dtype))
        cgutils.raw_memmove(builder, written, read, values[4], item_size)

    return types.void(target, types.int64, source, types.int64, types.int64), emit


@intrinsic
def copy_from_address(typing: Any, target: Any, to: Any, source: Any, count: Any) -> Any:
    """Copy `count` bytes from the address `source` to `target[to:]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        written = address(context, builder, target, values[0], values[1], _BYTE)
        read = builder.inttoptr(values[2], written.type)
        cgutils.raw_memcpy(builder, written, read, values[3], 1)

    return types.void(target, types.int64, types.int64, types.int64), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, flag = (
            address(context, builder, array, values[0], values[1], _BYTE),
            ir.IntType(32),
        )
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.void(array, types.int64), emit
