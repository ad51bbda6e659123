"""BAM records to columns. Buffers that are read or written have PADDING bytes to spare.

A record is its HEAD, its name and a zero, 32 bits per CIGAR operation (length << 4 | code), four
bits per base, a byte per quality, and its tags.
"""

import numpy as np

from gfdb.kernels.arrays import Bytes, Ints, Text
from gfdb.kernels.bits import move
from gfdb.kernels.formats.numbers import (
    NO_NUMBER,
    peek,
    poke,
    uint32_at,
    write_byte,
    write_float,
    write_integer,
)
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.sam_flags import UNMAPPED
from gfdb.kernels.simd import VECTOR_BYTES, load, store

HEAD = np.dtype(
    [
        ("size", "<u4"),
        ("chrom", "<i4"),
        ("position", "<i4"),
        ("name_size", "u1"),
        ("mapq", "u1"),
        ("bin", "<u2"),
        ("operations", "<u2"),
        ("flag", "<u2"),
        ("bases", "<u4"),
        ("mate_chrom", "<i4"),
        ("mate_position", "<i4"),
        ("template_length", "<i4"),
    ]
)
HEAD_BYTES = HEAD.itemsize
BASES = np.frombuffer(b"=ACMGRSVTWYHKDBN", np.uint8)
BASE_PAIRS = np.repeat(BASES, 16) + 256 * np.tile(BASES, 16).astype(np.int64)
OPERATIONS = np.frombuffer(b"MIDNSHP=X", np.uint8)
SKIP, SOFT_CLIP = 3, 4
USES_READ, USES_REFERENCE = 0b110010011, 0b110001101  # a bit per operation's code
NO_QUALITY = 0xFF
TEXT_PER_TAG_BYTE, TEXT_PER_OPERATION = 5, 10  # at most

# The bytes in a value of each type of tag; 0 for the types that have no one size.
VALUE_BYTES = np.zeros(256, np.int64)
VALUE_BYTES[list(b"AcCsSiIf")] = 1, 1, 1, 2, 2, 4, 4, 4
NM, AS, RG_Z, CG_B_I = (int.from_bytes(tag, "little") for tag in (b"NM", b"AS", b"RGZ", b"CGBI"))

# The rows of `facts`, which has a column per record. Most say where in the data a part starts.
CIGAR, CIGAR_LENGTH, SPAN, SEQUENCE, LENGTH, TAGS, FRAGMENT = range(7)
EDITS_TAG, SCORE_TAG, GROUP_TAG, CIGAR_TAG, EDITS, SCORE, GROUP_LENGTH = range(7, 14)
FACT_ROWS = 14

FINE, BAD_SIZES, BAD_TAG, OTHER_LENGTH, BAD_CIGAR = range(5)


@kernel
def find_records(data: Bytes, size: int, offsets: Ints) -> int:
    """Write where each whole record of `data[:size]` starts, then the end of the last; count them.

    One that is too short for its head ends the search, so `size // HEAD_BYTES + 2` offsets do.
    """
    count = at = offsets[0] = 0
    while at + 4 + uint32_at(data, at) <= size:
        stop = at + 4 + uint32_at(data, at)
        count += 1
        offsets[count] = stop
        if stop - at < HEAD_BYTES:
            break
        at = stop
    return count


@subroutine
def hash_name(data: Bytes, start: int, stop: int) -> int:
    """62 bits. Stored tables hold them as `fragment`, so they must not change."""
    state = np.uint64(stop - start)
    for at in range(start, stop, 8):
        word = np.uint64(peek(data, at)) << np.uint64(8 * max(at + 8 - stop, 0))
        state = (state ^ state >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ state >> np.uint64(32) ^ word) * np.uint64(0xD6E8FEB86659FD93)
    state = (state ^ state >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(state >> np.uint64(2))  # type: ignore[return-value]


@inline
def is_tag_name(data: Bytes, at: int) -> bool:
    return bool(ord("!") <= data[at] <= ord("~") and ord("!") <= data[at + 1] <= ord("~"))


@inline
def _integer_at(data: Bytes, at: int, kind: int) -> int:
    spare = 64 - 8 * VALUE_BYTES[kind]
    value = peek(data, at) << spare >> spare
    return int(value if kind >= ord("a") else value & (1 << 64 - spare) - 1)


@inline
def _tag_end(data: Bytes, tag: int, stop: int) -> int:
    """Where a tag ends; past `stop` if it is broken, or has a tab or line break in it."""
    kind, at = data[tag + 2], tag + 3
    if VALUE_BYTES[kind]:
        return stop + 1 if kind == ord("A") and data[at] < ord(" ") else int(at + VALUE_BYTES[kind])
    if kind == ord("B") and VALUE_BYTES[data[at]] and data[at] != ord("A"):
        return int(at + 5 + VALUE_BYTES[data[at]] * uint32_at(data, at + 1))
    if kind not in (ord("Z"), ord("H")):
        return stop + 1
    while at < stop and (data[at] > 13 or data[at] not in (0, 9, 10, 13)):
        at += 1
    return stop + 1 if data[at] else at + 1


@inline
def _inspect_tags(data: Bytes, tag: int, stop: int, facts: Ints, record: int) -> bool:
    """Check the tags, and note those that have a column of their own."""
    for row in range(EDITS_TAG, FACT_ROWS):
        facts[row, record] = NO_NUMBER if row in (EDITS, SCORE) else 0
    while tag < stop:
        end, word, kind = _tag_end(data, tag, stop), peek(data, tag), data[tag + 2]
        if end > stop or not is_tag_name(data, tag):
            return False
        is_integer = VALUE_BYTES[kind] > 0 and kind not in (ord("A"), ord("f"))
        if is_integer and word & 0xFFFF == NM and not facts[EDITS_TAG, record]:
            facts[EDITS_TAG, record], facts[EDITS, record] = tag, _integer_at(data, tag + 3, kind)
        elif is_integer and word & 0xFFFF == AS and not facts[SCORE_TAG, record]:
            facts[SCORE_TAG, record], facts[SCORE, record] = tag, _integer_at(data, tag + 3, kind)
        elif word & 0xFFFFFF == RG_Z and end > tag + 4 and not facts[GROUP_TAG, record]:
            facts[GROUP_TAG, record], facts[GROUP_LENGTH, record] = tag, end - tag - 4
        elif word & 0xFFFFFFFF == CG_B_I:
            facts[CIGAR_TAG, record] = tag
        tag = end
    return True


@kernel
def inspect_records(data: Bytes, offsets: Ints, facts: Ints) -> tuple[int, int]:
    """Check each record and fill in its facts. Returns the first fault, and its record."""
    for record in range(len(offsets) - 1):
        start, stop = offsets[record], offsets[record + 1]
        name, word = start + HEAD_BYTES, peek(data, start + 16)
        operations, flag, length = word & 0xFFFF, word >> 16 & 0xFFFF, word >> 32 & 0xFFFFFFFF
        cigar = name + data[start + 12]
        sequence = cigar + 4 * operations
        tags = sequence + (length + 1) // 2 + length
        if tags > stop or cigar == name or data[cigar - 1]:
            return BAD_SIZES, record
        if not _inspect_tags(data, tags, stop, facts, record):
            return BAD_TAG, record
        # A CIGAR too long for its place is in the tag CG, and a clip of all bases stands in.
        long = facts[CIGAR_TAG, record]
        facts[FRAGMENT, record] = hash_name(data, name, cigar - 1)
        if long and operations and uint32_at(data, cigar) == length << 4 | SOFT_CLIP:
            cigar, operations = long + 8, uint32_at(data, long + 4)
        else:
            facts[CIGAR_TAG, record] = 0
        span = aligned = 0
        for at in range(cigar, cigar + 4 * operations, 4):
            size, code = uint32_at(data, at) >> 4, data[at] & 15
            if code >= len(OPERATIONS):
                return BAD_CIGAR, record
            span += size * (USES_REFERENCE >> code & 1)
            aligned += size * (USES_READ >> code & 1)
        if operations and length and aligned != length and not flag & UNMAPPED:
            return OTHER_LENGTH, record
        facts[CIGAR, record], facts[CIGAR_LENGTH, record] = cigar, operations
        facts[SEQUENCE, record], facts[LENGTH, record] = sequence, length
        facts[SPAN, record], facts[TAGS, record] = span, tags
    return FINE, 0


@kernel
def write_sequences(data: Bytes, starts: Ints, offsets: Ints, text: Bytes) -> None:
    for record in range(len(starts)):
        at = starts[record]
        for to in range(offsets[record], offsets[record + 1], 8):
            packed, letters = peek(data, at), 0
            for pair in range(4):
                letters |= BASE_PAIRS[packed >> 8 * pair & 255] << 16 * pair
            poke(text, to, letters)
            at += 4


@kernel
def write_qualities(data: Bytes, starts: Ints, offsets: Ints, text: Bytes) -> None:
    """Scores above 93, which text cannot hold, become 93."""
    for record in range(len(starts)):
        shift = starts[record] - offsets[record]
        for to in range(offsets[record], offsets[record + 1], VECTOR_BYTES):
            store(text, to, min(load(data, to + shift), 93) + 33)


@kernel
def write_cigars(data: Bytes, facts: Ints, text: Bytes, stops: Ints) -> None:
    to = 0
    for record in range(len(stops)):
        for operation in range(facts[CIGAR_LENGTH, record]):
            word = uint32_at(data, facts[CIGAR, record] + 4 * operation)
            to = write_byte(text, write_integer(text, to, word >> 4), OPERATIONS[word & 15])
        stops[record] = to


@inline
def _write_number(data: Bytes, at: int, kind: int, text: Bytes, to: int) -> int:
    if kind == ord("f"):
        return write_float(text, to, uint32_at(data, at))
    return write_integer(text, to, _integer_at(data, at, kind))


@inline
def _write_tag(data: Bytes, tag: int, end: int, text: Bytes, to: int) -> int:
    kind, at = data[tag + 2], tag + 3
    shown = kind if kind in (ord("A"), ord("f")) or not VALUE_BYTES[kind] else ord("i")
    poke(
        text, to, peek(data, tag) & 0xFFFF | ord(":") << 16 | np.int64(shown) << 24 | ord(":") << 32
    )
    to += 5
    if kind == ord("A"):
        return write_byte(text, to, data[at])
    if VALUE_BYTES[kind]:
        return _write_number(data, at, kind, text, to)
    if kind != ord("B"):
        move(text, to, data, at, end - 1 - at)
        return to + end - 1 - at
    to = write_byte(text, to, data[at])
    for item in range(at + 5, end, VALUE_BYTES[data[at]]):
        to = _write_number(data, item, data[at], text, write_byte(text, to, ord(",")))
    return to


@kernel
def write_tags(records: Text, facts: Ints, text: Bytes, stops: Ints) -> None:
    """The tags that have no column of their own, as SAM has them."""
    data, to = records.data, 0
    for record in range(len(stops)):
        first, tag, stop = to, facts[TAGS, record], records.offsets[record + 1]
        while tag < stop:
            end, has_column = _tag_end(data, tag, stop), False
            for row in range(EDITS_TAG, CIGAR_TAG + 1):
                has_column |= tag == facts[row, record]
            if not has_column:
                text[to] = ord("\t")
                to = _write_tag(data, tag, end, text, to + (to > first))
            tag = end
        stops[record] = to
