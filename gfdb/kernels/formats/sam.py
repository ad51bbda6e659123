"""Lines of SAM to BAM records, with htslib's rules for what is lax in them.

The text ends in a newline, and it and the records have PADDING bytes to spare.
"""

import numpy as np

from gfdb.kernels.arrays import Bytes, Ints, Text
from gfdb.kernels.bits import move, trailing_zeros
from gfdb.kernels.formats.bam import (
    BASES,
    CG_B_I,
    HEAD_BYTES,
    NO_QUALITY,
    OPERATIONS,
    SKIP,
    SOFT_CLIP,
    USES_READ,
    USES_REFERENCE,
    VALUE_BYTES,
    hash_name,
    is_tag_name,
)
from gfdb.kernels.formats.lines import NEWLINE, SPACE, TAB, skip_range
from gfdb.kernels.formats.numbers import (
    NO_NUMBER,
    is_digit,
    parse_float,
    parse_integer,
    poke,
    write_byte,
)
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.sam_flags import UNMAPPED
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load, store

# A fault is the number of the field that has it, or one of these. Tags are the fields from TAG on.
FINE, TOO_FEW_FIELDS, OTHER_LENGTH = -1, -2, -3
QNAME, FLAG, RNAME, POS, MAPQ, CIGAR, RNEXT, PNEXT, TLEN, SEQ, QUAL, TAG = range(12)

RECORD_BYTES_PER_BYTE = 4  # at most
LONGEST_NAME, MOST_OPERATIONS, LAST_POSITION = 254, 0xFFFF, 2**31 - 1
UNKNOWN_CHROM = -2

BASE_CODES = np.full(256, 15, np.uint8)
BASE_CODES[BASES | 0x20] = BASE_CODES[BASES] = np.arange(16)
BASE_CODES[list(b"Uu")] = BASE_CODES[ord("T")]
BASE_CODES[list(b"0123")] = BASE_CODES[list(b"ACGT")]
OPERATION_CODES = np.full(256, -1, np.int64)
OPERATION_CODES[OPERATIONS] = np.arange(len(OPERATIONS))


@kernel
def hash_names(names: Text, hashes: Ints) -> None:
    for row in range(len(hashes)):
        hashes[row] = hash_name(names.data, names.offsets[row], names.offsets[row + 1])


@inline
def _field_end(text: Bytes, at: int) -> int:
    while True:
        found = bitmask(load(text, at) - TAB <= NEWLINE - TAB)
        if found:
            return at + int(trailing_zeros(found))
        at += VECTOR_BYTES


@inline
def _is_only(text: Bytes, start: int, byte: int) -> bool:
    return bool(text[start] == byte and text[start + 1] in (TAB, NEWLINE))


@subroutine
def _chrom(text: Bytes, start: int, stop: int, chroms: Ints) -> int:
    """A sequence's number. `chroms` has the names' sorted hashes, and under them the numbers."""
    if _is_only(text, start, ord("*")):
        return -1
    wanted, low, high = hash_name(text, start, stop), 0, chroms.shape[1]
    while low < high:
        middle = (low + high) >> 1
        if chroms[0, middle] == wanted:
            return int(chroms[1, middle])
        low, high = (middle + 1, high) if chroms[0, middle] < wanted else (low, middle)
    return UNKNOWN_CHROM


@inline
def _bounded(text: Bytes, start: int, low: int, high: int) -> int:
    value, end = parse_integer(text, start)
    return value if low <= value <= high and text[end] == TAB else NO_NUMBER


@inline
def _bin(start: int, stop: int) -> int:
    """The smallest bin of the index that holds a stretch, counted from 0 and without `stop`."""
    for level in range(5, 0, -1):
        shift = 29 - 3 * level
        if start >> shift == stop - 1 >> shift:
            return ((1 << 3 * level) - 1) // 7 + (start >> shift) & 0xFFFF
    return 0


@subroutine
def _pack_cigar(text: Bytes, at: int, data: Bytes, to: int) -> tuple[int, int, int]:
    """The number of operations (-1 for a fault), and the bases of the read and of the reference."""
    count = aligned = span = 0
    if _is_only(text, at, ord("*")):
        return count, aligned, span
    while text[at] != TAB or not count:
        size, end = parse_integer(text, at)
        code = OPERATION_CODES[text[end]]
        if not is_digit(text[at]) or code < 0 or size >> 28:
            return -1, aligned, span
        poke(data, to + 4 * count, size << 4 | code)
        aligned += size * (USES_READ >> code & 1)
        span += size * (USES_REFERENCE >> code & 1)
        count, at = count + 1, end + 1
    return count, aligned, span


@inline
def _pack_read(text: Bytes, bases: int, scores: int, length: int, data: Bytes, to: int) -> int:
    """Write the bases and, unless `scores` is negative, the qualities."""
    one, half = np.uint64(1), (length + 1) // 2
    for pair in range(np.uint64(half)):
        first = np.uint64(bases) + pair + pair
        data[np.uint64(to) + pair] = BASE_CODES[text[first]] << 4 | BASE_CODES[text[first + one]]
    if length & 1:
        data[to + half - 1] &= 0xF0
    for at in range(0, length, VECTOR_BYTES):
        if scores < 0:
            store(data, to + half + at, NO_QUALITY)
        else:
            store(data, to + half + at, load(text, scores + at) - 33)
    return to + half + length


@inline
def _fits(value: int, kind: int) -> bool:
    bits = 8 * VALUE_BYTES[kind]
    low = -(1 << bits - 1) if kind >= ord("a") else 0
    return bool(low <= value < low + (1 << bits))


@inline
def _pack_array(text: Bytes, at: int, stop: int, data: Bytes, to: int) -> int:
    kind, size, count = text[at], VALUE_BYTES[text[at]], 0
    if not size or kind == ord("A"):
        return -1
    at += 1
    while text[at] == ord(","):
        value, at = parse_float(text, at + 1) if kind == ord("f") else parse_integer(text, at + 1)
        if value == NO_NUMBER or not (kind == ord("f") or _fits(value, kind)):
            return -1
        poke(data, to + 5 + size * count, value)
        count += 1
    data[to] = kind
    for byte in range(4):
        data[to + 1 + byte] = count >> 8 * byte & 255
    return int(to + 5 + size * count) if at == stop else -1


@subroutine
def _pack_tag(text: Bytes, tag: int, stop: int, data: Bytes, to: int) -> int:
    """Write one tag and return where it ends; -1 for a fault."""
    kind, at = np.int64(text[tag + 3]), tag + 5
    if at > stop or not is_tag_name(text, tag) or not text[tag + 2] == text[tag + 4] == ord(":"):
        return -1
    data[to], data[to + 1], data[to + 2] = text[tag], text[tag + 1], kind
    if kind == ord("B"):
        return _pack_array(text, at, stop, data, to + 3)
    if kind in (ord("Z"), ord("H")):
        if skip_range(text, at, 0, SPACE, 255) < stop or (kind == ord("H") and stop - at & 1):
            return -1
        move(data, to + 3, text, at, stop - at)
        return write_byte(data, to + 3 + stop - at, 0)
    value, end = NO_NUMBER, stop
    if kind == ord("A") and SPACE < text[at] < 127:
        value, end = np.int64(text[at]), at + 1  # type: ignore[assignment]
    elif kind == ord("f"):
        value, end = parse_float(text, at)
    elif kind == ord("i"):
        value, end = parse_integer(text, at)
        for size in ord("C"), ord("S"), ord("I"):
            kind = size | 0x20 * (value < 0)  # type: ignore[assignment]
            if _fits(value, kind):  # type: ignore[arg-type]
                break
        else:
            return -1
    data[to + 2] = kind
    poke(data, to + 3, value)
    return int(to + 3 + VALUE_BYTES[kind]) if value != NO_NUMBER and end == stop else -1


@inline
def _pack_line(text: Bytes, fields: Ints, chroms: Ints, data: Bytes, start: int) -> tuple[int, int]:
    """Write a record from `start`, given where its fields start. Returns the fault, and its end."""
    name_size = fields[FLAG] - fields[QNAME]
    flag = _bounded(text, fields[FLAG], 0, 0xFFFF)
    chrom = mate_chrom = _chrom(text, fields[RNAME], fields[POS] - 1, chroms)
    position = _bounded(text, fields[POS], 0, LAST_POSITION)
    mapq = _bounded(text, fields[MAPQ], 0, 255)
    mate_position = _bounded(text, fields[PNEXT], 0, LAST_POSITION)
    template = _bounded(text, fields[TLEN], -LAST_POSITION, LAST_POSITION)
    chrom = -1 if position == 0 and chrom >= 0 else chrom
    is_same = _is_only(text, fields[RNEXT], ord("="))
    mate_chrom = chrom if is_same else _chrom(text, fields[RNEXT], fields[PNEXT] - 1, chroms)
    mate_chrom = -1 if mate_position == 0 and mate_chrom >= 0 else mate_chrom
    cigar = start + HEAD_BYTES + name_size
    operations, aligned, span = _pack_cigar(text, fields[CIGAR], data, cigar)
    length = 0 if _is_only(text, fields[SEQ], ord("*")) else fields[QUAL] - fields[SEQ] - 1
    scores = -1 if _is_only(text, fields[QUAL], ord("*")) else fields[QUAL]
    scores_end = skip_range(text, fields[QUAL], 0, ord("!"), ord("~"))
    faults = (
        not 1 < name_size <= LONGEST_NAME + 1 or text[fields[QNAME]] == ord("@"),
        flag == NO_NUMBER or (flag > 0 and text[fields[FLAG]] == ord("0")),  # octal to htslib
        chrom == UNKNOWN_CHROM,
        position == NO_NUMBER,
        mapq == NO_NUMBER,
        operations < 0,
        mate_chrom == UNKNOWN_CHROM,
        mate_position == NO_NUMBER,
        template == NO_NUMBER,
        fields[QUAL] == fields[SEQ] + 1,
        scores >= 0 and not scores_end == fields[TAG] - 1 == scores + length,
    )
    for field in range(TAG):
        if faults[field]:
            return field, 0
    if operations and length and aligned != length:
        return OTHER_LENGTH, 0
    flag |= UNMAPPED * (chrom < 0 or not operations)

    is_long = operations > MOST_OPERATIONS
    if is_long:
        poke(data, cigar, length << 4 | SOFT_CLIP | (span << 4 | SKIP) << 32)
    kept = 2 if is_long else operations
    to = _pack_read(text, fields[SEQ], scores, length, data, cigar + 4 * kept)
    field, at = TAG, fields[TAG] - 1
    while text[at] == TAB:
        tag, at = at + 1, _field_end(text, at + 1)
        to = _pack_tag(text, tag, at, data, to) if at > tag else to
        if to < 0:
            return field, 0
        field += 1
    fields[TAG] = at + 1
    if is_long:
        poke(data, to, CG_B_I | operations << 32)
        _pack_cigar(text, fields[CIGAR], data, to + 8)
        to += 8 + 4 * operations

    low = 0xFFFFFFFF
    bin = _bin(position - 1, position - 1 + (1 if flag & UNMAPPED else max(span, 1)))
    poke(data, start, to - start - 4 | chrom << 32)
    poke(data, start + 8, position - 1 & low | (name_size | mapq << 8 | bin << 16) << 32)
    poke(data, start + 16, kept | flag << 16 | length << 32)
    poke(data, start + 24, mate_chrom & low)
    poke(data, start + 28, mate_position - 1 & low | template << 32)
    move(data, start + HEAD_BYTES, text, fields[QNAME], name_size)
    data[cigar - 1] = 0
    return FINE, to


@kernel
def pack_lines(
    text: Bytes, size: int, chroms: Ints, data: Bytes, stops: Ints
) -> tuple[int, int, int]:
    """Write the records of `text[:size]` and where each ends.

    Returns the number of records, the first fault, and where its line starts.
    """
    fields = np.empty(TAG + 1, np.int64)
    count = at = to = 0
    while at < size:
        fields[0] = at
        for field in range(TAG):
            fields[field + 1] = _field_end(text, fields[field]) + 1
            if field < QUAL and text[fields[field + 1] - 1] == NEWLINE:
                return count, TOO_FEW_FIELDS, at
        fault, to = _pack_line(text, fields, chroms, data, to)
        if fault != FINE:
            return count, fault, at
        stops[count], count, at = to, count + 1, fields[TAG]
    return count, FINE, 0
