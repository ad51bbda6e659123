"""Finds and checks FASTA records. See `lines` for the conventions."""

from gfdb.kernels.arrays import Bytes, Ints
from gfdb.kernels.formats.lines import (
    BAD_LETTER,
    FINE,
    INCOMPLETE,
    LENGTH,
    LINE,
    NEWLINE,
    NO_HEADER,
    SEQUENCE,
    Scan,
    is_blank,
    line_end,
    record_header,
    skip_blanks,
    skip_letters,
    unwrap,
)
from gfdb.kernels.jit import inline, kernel

HEADER, BLANK = ord(">"), ord(" ")


@inline
def _is_comment(byte: int) -> bool:
    return byte in (ord("#"), ord(";"))


@kernel
def scan_fasta(text: Bytes, size: int, ended: bool, spans: Ints) -> Scan:
    record = used = lines = 0
    while record < spans.shape[1] and used < size:
        at, end = skip_blanks(text, used), line_end(text, used, size)
        if at < end and text[at] != HEADER and not _is_comment(text[at]):
            return record, used, lines, NO_HEADER, at, lines
        if end == size:
            return record, used, lines, INCOMPLETE, end, lines
        if text[at] != HEADER:
            used, lines = end + 1, lines + 1
            continue
        title, title_stop = skip_blanks(text, at + 1), end
        while title_stop > title and is_blank(text[title_stop - 1]):
            title_stop -= 1
        record_header(text, title, title_stop, spans, record)

        at, line, length = _scan_letters(text, size, end + 1, lines + 1)
        if at == size and not ended:
            return record, used, lines, INCOMPLETE, at, line
        if length < 0:
            return record, used, lines, BAD_LETTER, at, line
        unwrap(text, end + 1, length)
        spans[SEQUENCE, record], spans[LENGTH, record], spans[LINE, record] = end + 1, length, lines
        record, used, lines = record + 1, at, line
    return record, used, lines, FINE, used, lines


@inline
def _scan_letters(text: Bytes, size: int, at: int, line: int) -> tuple[int, int, int]:
    """Count letters up to the next header: (position, line, count), or -1 at a bad one."""
    length = 0
    while at < size and text[skip_blanks(text, at)] != HEADER:
        if _is_comment(text[at]):
            end = line_end(text, at, size)
            if end == size:
                return size, line, length
            text[at:end] = BLANK
        while text[at] != NEWLINE:
            stop = skip_letters(text, at)
            length += stop - at
            end = stop if text[stop] == NEWLINE else skip_blanks(text, stop)
            if end == at:
                return at, line, -1
            at = end
        at, line = at + 1, line + 1
    return at, line, length
