"""What the FASTQ and FASTA scanners share: lines, headers and the table of spans.

A scanner gets `text[:size]` followed by PADDING zero bytes; at the end of a file, `text[:size]`
ends in a newline. It writes one column of `spans` per whole record, removes line breaks from
wrapped records in place, and returns (records, bytes used, lines used, fault, position, line).
"""

from gfdb.kernels.arrays import Bytes, Ints
from gfdb.kernels.bits import move, trailing_zeros
from gfdb.kernels.jit import inline, subroutine
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load

Scan = tuple[int, int, int, int, int, int]

PADDING = 64
NEWLINE, RETURN, TAB, SPACE = 10, 13, 9, 32

# The rows of `spans`. A missing comment has length -1; LINE counts from the start of `text`.
NAME, NAME_LENGTH, COMMENT, COMMENT_LENGTH, SEQUENCE, QUALITY, LENGTH, LINE = range(8)
SPAN_ROWS = 8

# Faults. INCOMPLETE is none unless the file has ended.
(
    FINE,
    INCOMPLETE,
    NO_HEADER,
    BAD_LETTER,
    BAD_QUALITY,
    OTHER_TITLE,
    QUALITY_TOO_SHORT,
    QUALITY_TOO_LONG,
) = range(8)


@inline
def skip_range(text: Bytes, at: int, fold: int, low: int, high: int) -> int:
    """The first position from `at` whose byte, or-ed with `fold`, is outside `low..high`."""
    while True:
        outside = bitmask((load(text, at) | fold) - low > high - low)
        if outside:
            return at + int(trailing_zeros(outside))
        at += VECTOR_BYTES


@inline
def is_blank(byte: int) -> bool:
    return byte in (SPACE, TAB, RETURN)


@inline
def skip_blanks(text: Bytes, at: int) -> int:
    while is_blank(text[at]):
        at += 1
    return at


@inline
def skip_letters(text: Bytes, at: int) -> int:
    """Pass over letters, and the marks for gaps, stops and unknowns."""
    while True:
        at = skip_range(text, at, 0x20, ord("a"), ord("z"))
        if text[at] == NEWLINE or text[at] not in (
            ord("-"),
            ord("."),
            ord("*"),
            ord("?"),
            ord("~"),
        ):
            return at
        at += 1


@inline
def line_end(text: Bytes, at: int, size: int) -> int:
    """The position of the next newline, or `size`."""
    while at < size:
        found = bitmask(load(text, at) == NEWLINE)
        if found:
            return at + int(trailing_zeros(found))
        at += VECTOR_BYTES
    return size


@inline
def record_header(text: Bytes, start: int, stop: int, spans: Ints, record: int) -> None:
    """Split the header `text[start:stop]` at its first space or tab."""
    name_stop = start
    while name_stop < stop and text[name_stop] != SPACE and text[name_stop] != TAB:
        name_stop = min(skip_range(text, name_stop + 1, 0, SPACE + 1, 255), stop)
    spans[NAME, record] = start
    spans[NAME_LENGTH, record] = name_stop - start
    spans[COMMENT, record] = name_stop + 1
    spans[COMMENT_LENGTH, record] = stop - name_stop - 1


@subroutine
def unwrap(text: Bytes, start: int, length: int) -> None:
    """Close up white space until `length` letters stand together from `start`."""
    read = written = start
    while written < start + length:
        run = min(skip_range(text, read, 0, SPACE + 1, 255) - read, start + length - written)
        move(text, written, text, read, run)
        written += run
        read += run + 1
