"""Finds and checks FASTQ records, wrapped or not. See `lines` for the conventions."""

from gfdb.kernels.arrays import Bytes, Ints
from gfdb.kernels.formats.lines import (
    BAD_LETTER,
    BAD_QUALITY,
    FINE,
    INCOMPLETE,
    LENGTH,
    LINE,
    NEWLINE,
    NO_HEADER,
    OTHER_TITLE,
    QUALITY,
    QUALITY_TOO_LONG,
    QUALITY_TOO_SHORT,
    RETURN,
    SEQUENCE,
    SPACE,
    Scan,
    line_end,
    record_header,
    skip_blanks,
    skip_letters,
    skip_range,
    unwrap,
)
from gfdb.kernels.jit import inline, kernel

AT, PLUS = ord("@"), ord("+")
Step = tuple[int, int, int]  # fault, position, line


@kernel
def scan_fastq(text: Bytes, size: int, ended: bool, spans: Ints) -> Scan:
    record = used = lines = 0
    while record < spans.shape[1] and used < size:
        if text[used] != AT:
            at = skip_blanks(text, used)
            if text[at] == NEWLINE:
                at, lines = at + 1, lines + 1
            elif text[at] != AT:
                return record, used, lines, NO_HEADER if at < size else INCOMPLETE, at, lines
            used = at
            continue
        fault, at, line = _scan_record(text, size, ended, spans, record, used, lines)
        if fault != FINE:
            return record, used, lines, fault, at, line
        record, used, lines = record + 1, min(at, size), line
    return record, used, lines, FINE, used, lines


@inline
def _scan_record(
    text: Bytes, size: int, ended: bool, spans: Ints, record: int, at: int, line: int
) -> Step:
    title, header_end = at + 1, line_end(text, at, size)
    title_stop = header_end
    while text[title_stop - 1] == RETURN:
        title_stop -= 1
    record_header(text, title, title_stop, spans, record)
    spans[LINE, record] = line

    sequence = at = header_end + 1
    length = last_letter = 0
    line += 1
    while text[at] != PLUS:
        stop = skip_letters(text, at)
        end = stop if text[stop] == NEWLINE else skip_blanks(text, stop)
        if text[end] != NEWLINE:
            return (BAD_LETTER, stop, line) if end < size else (INCOMPLETE, end, line - 1)
        length += stop - at
        at, last_letter, line = end + 1, stop, line + 1
    spans[LENGTH, record] = length

    end = at + 1
    if text[end] != NEWLINE:
        end = line_end(text, end, size)
        if end == size:
            return INCOMPLETE, end, line
        if not _repeats_title(text, at + 1, end, title, title_stop):
            return OTHER_TITLE, at, line

    quality = end + 1
    if length == 0 and ended and quality == size:
        fault, at, line = FINE, quality, line + 1
    else:
        fault, at, line = _scan_quality(text, size, quality, line + 1, length)
    if fault == FINE:
        spans[SEQUENCE, record], spans[QUALITY, record] = sequence, quality
        if last_letter - sequence > length:
            unwrap(text, sequence, length)
        if at - quality > length + 1:
            unwrap(text, quality, length)
    return fault, at, line


@inline
def _repeats_title(text: Bytes, start: int, end: int, title: int, title_stop: int) -> bool:
    """Whether the text after `+` is nothing, the header, or the header's first words."""
    while start < end and title < title_stop and text[start] == text[title]:
        start, title = start + 1, title + 1
    if skip_blanks(text, start) != end:
        return False
    return bool(text[title - 1] == AT or min(text[title - 1], text[title]) <= SPACE)


@inline
def _scan_quality(text: Bytes, size: int, at: int, line: int, length: int) -> Step:
    """Read lines up to `length` qualities. Only the count tells them from the next header."""
    found, first_line, header_line = 0, line, 0
    while True:
        if line > first_line and header_line == 0 and text[at] == AT:
            header_line = line
        stop = skip_range(text, at, 0, ord("!"), ord("~"))
        end = stop if text[stop] == NEWLINE else skip_blanks(text, stop)
        found += stop - at
        if end >= size:
            return INCOMPLETE, end, line - 1
        if text[end] != NEWLINE or found > length:
            if header_line:
                return QUALITY_TOO_SHORT, at, header_line - 1
            return QUALITY_TOO_LONG if text[end] == NEWLINE else BAD_QUALITY, stop, line
        at, line = end + 1, line + 1
        if found == length:
            return FINE, at, line
