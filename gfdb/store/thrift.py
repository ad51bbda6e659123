"""Thrift's compact protocol, as much of it as Parquet's page headers and footers use.

A struct is a dict from field number to (type, value), and a list is (element type, values), so
that whatever is read can be written back without knowing its meaning.
"""

from typing import Any

TRUE, FALSE, BYTE, INT16, INT32, INT64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
Struct = dict[int, tuple[int, Any]]


class Reader:
    def __init__(self, data: memoryview, position: int = 0) -> None:
        self.data, self.position = data, position

    def struct(self) -> Struct:
        fields: Struct = {}
        number = 0
        while header := self.take(1)[0]:
            kind, step = header & 15, header >> 4
            number = number + step if step else self._value(INT16)
            fields[number] = kind, None if kind in (TRUE, FALSE) else self._value(kind)
        return fields

    def _value(self, kind: int) -> Any:
        if kind in (INT16, INT32, INT64):
            zigzag = self._varint()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind == STRUCT:
            return self.struct()
        if kind == LIST:
            header = self.take(1)[0]
            size = header >> 4 if header >> 4 < 15 else self._varint()
            return header & 15, [self._value(header & 15) for _ in range(size)]
        return bytes(self.take(self._varint() if kind == BINARY else 8 if kind == DOUBLE else 1))

    def _varint(self) -> int:
        value = shift = 0
        while (byte := self.take(1)[0]) > 127:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    def take(self, size: int) -> memoryview:
        self.position += size
        return self.data[self.position - size : self.position]


def encode(value: Any, kind: int = STRUCT) -> bytes:
    if kind in (INT16, INT32, INT64):
        return _varint((value << 1) ^ (value >> 63))
    if kind == STRUCT:
        pieces, before = [], 0
        for number, (field_kind, field) in sorted(value.items()):
            near = number - before < 16
            pieces.append(bytes([near * (number - before) << 4 | field_kind]))
            pieces.append(b"" if near else encode(number, INT16))
            pieces.append(b"" if field is None else encode(field, field_kind))
            before = number
        return b"".join(pieces) + b"\0"
    if kind == LIST:
        element, items = value
        header = bytes([min(len(items), 15) << 4 | element])
        size = _varint(len(items)) if len(items) >= 15 else b""
        return header + size + b"".join(encode(item, element) for item in items)
    return (_varint(len(value)) if kind == BINARY else b"") + bytes(value)


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
