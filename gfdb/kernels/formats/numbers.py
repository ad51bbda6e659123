"""Numbers as little-endian bytes and as decimal text. Text has a non-digit at its end."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gfdb.kernels.arrays import Bytes
from gfdb.kernels.jit import inline, intrinsic, subroutine
from gfdb.kernels.registers import address

NO_NUMBER = -(1 << 62)
USUAL_DIGITS, MOST_DIGITS = 6, 9  # of a 32-bit float: those of C's %g, and enough for any


@intrinsic
def peek(typing: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `data[at]` as an integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            address(context, builder, data, values[0], values[1], ir.IntType(64)), align=1
        )

    return types.int64(data, types.int64), emit


@intrinsic
def poke(typing: Any, data: Any, at: Any, value: Any) -> Any:
    """Write all eight bytes of an integer; a shorter field's spare bytes are written over later."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], address(context, builder, data, values[0], values[1], ir.IntType(64)), 1
        )

    return types.void(data, types.int64, types.int64), emit


@inline
def uint32_at(data: Bytes, at: int) -> int:
    return int(peek(data, at) & 0xFFFFFFFF)


@inline
def is_digit(byte: int) -> bool:
    return ord("0") <= byte <= ord("9")


@inline
def _sign(text: Bytes, at: int) -> tuple[int, int]:
    return -1 if text[at] == ord("-") else 1, at + (text[at] in (ord("-"), ord("+")))


@subroutine
def parse_integer(text: Bytes, at: int) -> tuple[int, int]:
    """The integer at `at`, or NO_NUMBER, and where it ends. Its size stops at 10^17."""
    sign, first = _sign(text, at)
    value, at = 0, first
    while is_digit(text[at]):
        value = min(10 * value + text[at] - ord("0"), 10**17)
        at += 1
    return sign * value if at > first else NO_NUMBER, at


@subroutine
def parse_float(text: Bytes, at: int) -> tuple[int, int]:
    """The bits of the 32-bit float at `at`, or NO_NUMBER, and where it ends."""
    sign, at = _sign(text, at)
    word = peek(text, at) & 0xFFFFFF | 0x202020
    value, digits, exponent, has_point = 0.0, 0, 0, False
    while is_digit(text[at]) or (text[at] == ord(".") and not has_point):
        if text[at] == ord("."):
            has_point = True
        else:
            value = 10 * value + (text[at] - ord("0"))
            digits, exponent = digits + 1, exponent - has_point
        at += 1
    if word in (0x666E69, 0x6E616E):  # inf and nan
        value, at = math.inf if word == 0x666E69 else math.nan, at + 3
    elif not digits:
        return NO_NUMBER, at
    elif text[at] | 0x20 == ord("e"):
        power, at = parse_integer(text, at + 1)
        if power == NO_NUMBER:
            return NO_NUMBER, at
        exponent += power
    return np.int64(np.float32(sign * _scaled(value, exponent)).view(np.uint32)), at  # type: ignore[return-value]


@inline
def _scaled(value: float, exponent: int) -> float:
    power = math.pow(10.0, min(abs(exponent), 300))
    return value * power if exponent >= 0 else value / power


@inline
def write_byte(text: Bytes, to: int, byte: int) -> int:
    text[np.uint64(to)] = byte
    return to + 1


@subroutine
def write_integer(text: Bytes, to: int, value: int) -> int:
    """Write an integer of up to 18 digits, and return where it ends."""
    if value < 0:
        to, value = write_byte(text, to, ord("-")), -value
    stop, limit = to + 1, 10
    while value >= limit:
        stop, limit = stop + 1, limit * 10
    left, ten = np.uint64(value), np.uint64(10)
    for at in range(stop - 1, to - 1, -1):
        text[np.uint64(at)] = left % ten + np.uint64(ord("0"))
        left //= ten
    return stop


@subroutine
def write_float(text: Bytes, to: int, bits: int) -> int:
    """Write a 32-bit float as %g does, with more digits if it would not be read back the same."""
    value = np.float64(np.uint32(bits & 0x7FFFFFFF).view(np.float32))
    if bits >> 31 & 1:
        to = write_byte(text, to, ord("-"))
    if not math.isfinite(value):
        poke(text, to, 0x666E69 if value == math.inf else 0x6E616E)
        return to + 3
    exponent = math.floor(math.log10(value)) if value else 0
    for count in range(USUAL_DIGITS, MOST_DIGITS + 1):
        digits = round(_scaled(value, count - 1 - exponent))
        if np.float32(_scaled(float(digits), exponent + 1 - count)) == value:
            break
    if digits == 10**count:  # rounding has carried
        digits, exponent = digits // 10, exponent + 1
    is_plain = -4 <= exponent < count
    point = exponent if is_plain else 0  # the power of ten that the first digit stands for
    unit, place = 10 ** (count - 1), max(point, 0)
    while digits or place >= 0:
        if place == -1:
            to = write_byte(text, to, ord("."))
        digit = 0
        if place <= point:
            digit, digits, unit = digits // unit, digits % unit, max(unit // 10, 1)
        to, place = write_byte(text, to, ord("0") + digit), place - 1
    if not is_plain:
        to = write_byte(
            text, write_byte(text, to, ord("e")), ord("-") if exponent < 0 else ord("+")
        )
        to = write_byte(text, to, ord("0") + abs(exponent) // 10)
        to = write_byte(text, to, ord("0") + abs(exponent) % 10)
    return to
