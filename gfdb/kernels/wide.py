"""Unsigned integers of several 64-bit words, so that one kernel serves every k.

They are stored in record arrays whose first field is `key`, an array of words with the lowest
first. The array's dtype fixes the width, and numba compiles a kernel once per width.
"""

import zlib
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from gfdb.kernels.jit import intrinsic
from gfdb.kernels.registers import Register, address, call_llvm

_WORD = ir.IntType(64)
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


# numba names compiled code after a record type's serial number, which differs from process to
# process. Two widths cached by two processes could share a name, and one run the other's code.
types.Record.mangling_args = property(lambda self: ("Record", (zlib.crc32(self.name.encode()),)))


class Wide(Register):
    """An unsigned integer of `words` words. A shift must be by less than its width."""

    signed = False

    def __init__(self, words: int) -> None:
        super().__init__(name=f"Wide({words})")
        self.words, self.llvm = words, ir.IntType(64 * words)

    @classmethod
    def keying(cls, rows: Any) -> Wide:
        return cls(rows.dtype.typeof("key").shape[0])

    @property
    def truth(self) -> Any:
        return types.boolean

    def promote(self, context: Any, builder: Any, value: Any, given: Any) -> Any:
        resize = builder.zext if value.type.width < self.llvm.width else builder.trunc
        return resize(value, self.llvm)


@register_model(Wide)
class _WideModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, wide: Wide) -> None:
        super().__init__(manager, wide, wide.llvm)


def _key_address(context: Any, builder: Any, rows_type: Any, rows: Any, index: Any) -> Any:
    if numba.config.BOUNDSCHECK:
        size = context.make_array(rows_type)(context, builder, rows).nitems
        cgutils.do_boundscheck(context, builder, index, size)
    return address(context, builder, rows_type, rows, index, Wide.keying(rows_type).llvm)


@intrinsic
def key_at(typing: Any, rows: Any, index: Any) -> Any:
    wide = Wide.keying(rows)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_key_address(context, builder, rows, *values), align=1, typ=wide.llvm)

    return wide(rows, types.int64), emit


@intrinsic
def set_key(typing: Any, rows: Any, index: Any, key: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _key_address(context, builder, rows, *values[:2]), align=1)

    return types.void(rows, types.int64, Wide.keying(rows)), emit


@intrinsic
def as_key(typing: Any, rows: Any, value: Any) -> Any:
    """An integer, plain or wide, cut or widened to the width of `rows`' keys."""
    wide = Wide.keying(rows)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return wide.coerce(context, builder, values[1], value)

    return wide(rows, value), emit


@intrinsic
def read_big_endian(typing: Any, rows: Any, data: Any, index: Any) -> Any:
    """The bytes from `data[index]` on as a key for `rows`, the first byte highest."""
    wide = Wide.keying(rows)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, data, values[1], values[2], wide.llvm)
        return call_llvm(builder, "bswap", wide.llvm, builder.load(pointer, align=1, typ=wide.llvm))

    return wide(rows, data, types.int64), emit


@intrinsic
def low_word(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.trunc(values[0], _WORD)

    return types.int64(value), emit


@intrinsic
def width(typing: Any, value: Any) -> Any:
    """The number of bits that a wide integer can hold."""
    return types.int64(value), lambda *_: _WORD(value.llvm.width)


@intrinsic
def reverse_pairs(typing: Any, value: Any) -> Any:
    """Reverse the order of a wide integer's two-bit groups."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = value.llvm
        result = call_llvm(builder, "bswap", wide, values[0])
        for shift, pattern in (4, "0f"), (2, "33"):
            mask = wide(int(pattern * 8 * value.words, 16))
            down = builder.and_(builder.lshr(result, wide(shift)), mask)
            result = builder.or_(down, builder.shl(builder.and_(result, mask), wide(shift)))
        return result

    return value(value), emit


@intrinsic
def hash_bits(typing: Any, value: Any, bits: Any) -> Any:
    """A multiplicative hash of a wide integer, below `2 ** bits`, for 1 to 63 bits."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        state = _WORD(0)
        for index in range(value.words):
            word = builder.trunc(builder.lshr(values[0], value.llvm(64 * index)), _WORD)
            state = builder.add(word, builder.xor(state, builder.lshr(state, _WORD(32))))
            state = builder.mul(state, _WORD(_GOLDEN_RATIO))
        return builder.lshr(state, builder.sub(_WORD(64), values[1]))

    return types.int64(value, types.int64), emit
