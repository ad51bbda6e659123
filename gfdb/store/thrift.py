"""Thrift's compact protocol, as much of it as Parquet's page headers and footers use.

A struct is a dict from field number to (type, value), and a list is (element type, values), so
that whatever is read can be written back without knowing its meaning. A struct that is
encoded already may stand for itself.
"""

from typing import Any

TRUE, FALSE, BYTE, INT16, INT32, INT64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
Struct = dict[int, tuple[int, Any]]


def decode(data: memoryview, at: int, kind: int = STRUCT) -> tuple[Any, int]:
    """The value at a position, and the position after it."""
    if kind == STRUCT:
        fields: Struct = {}
        number = 0
        while header := data[at]:
            kind, step = header & 15, header >> 4
            number, at = (number + step, at + 1) if step else decode(data, at + 1, INT16)
            value, at = (None, at) if kind <= FALSE else decode(data, at, kind)
            fields[number] = kind, value
        return fields, at + 1
    if INT16 <= kind <= INT64:
        zigzag, at = _read_varint(data, at)
        return (zigzag >> 1) ^ -(zigzag & 1), at
    if kind == LIST:
        element, size, items = data[at] & 15, data[at] >> 4, []
        size, at = (size, at + 1) if size < 15 else _read_varint(data, at + 1)
        for _ in range(size):
            item, at = decode(data, at, element)
            items.append(item)
        return (element, items), at
    size, at = _read_varint(data, at) if kind == BINARY else (8 if kind == DOUBLE else 1, at)
    return bytes(data[at : at + size]), at + size


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1


def encode(struct: Struct) -> bytearray:
    encoded = bytearray()
    _write(encoded, STRUCT, struct)
    return encoded


def _write(encoded: bytearray, kind: int, value: Any) -> None:
    if INT16 <= kind <= INT64:
        write_varint(encoded, (value << 1) ^ (value >> 63))
    elif kind == STRUCT and isinstance(value, dict):
        before = 0
        for number, (kind, field) in sorted(value.items()):
            is_near = number - before < 16
            encoded.append(is_near * (number - before) << 4 | kind)
            if not is_near:
                _write(encoded, INT16, number)
            if kind > FALSE:
                _write(encoded, kind, field)
            before = number
        encoded.append(0)
    elif kind == LIST:
        element, items = value
        encoded.append(min(len(items), 15) << 4 | element)
        if len(items) >= 15:
            write_varint(encoded, len(items))
        for item in items:
            _write(encoded, element, item)
    else:
        if kind == BINARY:
            write_varint(encoded, len(value))
        encoded += value


def write_varint(encoded: bytearray, value: int) -> None:
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
