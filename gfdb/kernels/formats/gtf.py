"""GTF's attributes (`gene_id "a"; tag "b"; tag "c";`) as GFF3's (`gene_id=a;tag=b,c`)."""

import numpy as np

from gfdb.kernels.arrays import Bytes, Ints, Text
from gfdb.kernels.jit import inline, kernel

BYTES_PER_BYTE = 4  # at most
SPACE, QUOTE, SEMICOLON, BACKSLASH = b' ";\\'
_HEX = np.frombuffer(b"0123456789ABCDEF", np.uint8)
_RESERVED = np.zeros(256, np.bool_)
_RESERVED[[*range(32), 127, *b"%;=&,"]] = True


@inline
def _write_escaped(data: Bytes, start: int, stop: int, text: Bytes, to: int) -> int:
    for at in range(np.uint64(start), np.uint64(stop)):
        byte = data[at]
        if _RESERVED[byte]:
            text[to], text[to + 1], text[to + 2] = ord("%"), _HEX[byte >> 4], _HEX[byte & 15]
            to += 3
        elif byte != BACKSLASH or at + np.uint64(1) == stop or data[at + np.uint64(1)] != QUOTE:
            text[np.uint64(to)] = byte
            to += 1
    return to


@inline
def _value(data: Bytes, at: int, stop: int) -> tuple[int, int, int]:
    """Where a value starts and stops, and where the text after it starts."""
    if at < stop and data[at] == QUOTE:
        end = at + 1
        while end < stop and (data[end] != QUOTE or data[end - 1] == BACKSLASH):
            end += 1
        return at + 1, end, end + 1
    end = at
    while end < stop and data[end] != SEMICOLON:
        end += 1
    while end > at and data[end - 1] == SPACE:
        end -= 1
    return at, end, end


@kernel
def rewrite_attributes(attributes: Text, text: Bytes, stops: Ints) -> None:
    """A key that follows itself gives a list, and a comment ends the row."""
    data, to = attributes.data, 0
    for row in range(len(stops)):
        at, stop = attributes.offsets[row], attributes.offsets[row + 1]
        last = last_size = 0
        while at < stop and data[at] != ord("#"):
            if data[at] in (SPACE, SEMICOLON):
                at += 1
                continue
            key = at
            while at < stop and data[at] not in (SPACE, SEMICOLON):
                at += 1
            size, same = at - key, 0
            while same < last_size == size and data[last + same] == data[key + same]:
                same += 1
            if same == size:
                text[to], to = ord(","), to + 1
            else:
                text[to] = SEMICOLON
                to = _write_escaped(data, key, at, text, to + (last_size > 0))
                text[to], to = ord("="), to + 1
            while at < stop and data[at] == SPACE:
                at += 1
            start, end, at = _value(data, at, stop)
            to = _write_escaped(data, start, end, text, to)
            last, last_size = key, size
        stops[row] = to
