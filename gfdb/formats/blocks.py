"""Reads FASTQ or FASTA text as blocks of whole, checked records, and makes columns of them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import copy_slices, from_text, offsets_of
from gfdb.core.errors import FormatError, excerpt
from gfdb.core.memory import MEGABYTE, empty
from gfdb.formats import limits
from gfdb.formats.files import BYTE_ORDER_MARK, opened, shown
from gfdb.kernels.arrays import Bytes, Ints
from gfdb.kernels.formats import lines

BLOCK_BYTES = 2 * MEGABYTE
READ_BYTES = MEGABYTE // 4  # decompressors make a new buffer per read, and large ones are slow
USUAL_LEAST_RECORD = 64  # bytes; a buffer of smaller records is scanned in several goes
SPANS = {
    "name": (lines.NAME, lines.NAME_LENGTH),
    "comment": (lines.COMMENT, lines.COMMENT_LENGTH),
    "sequence": (lines.SEQUENCE, lines.LENGTH),
    "quality": (lines.QUALITY, lines.LENGTH),
}


class Block(NamedTuple):
    path: Path
    text: Bytes
    spans: Ints  # a column per record; see `kernels.formats.lines`
    file_bytes: int  # how far into the file, as stored, this block reaches

    @property
    def records(self) -> int:
        return int(self.spans.shape[1])

    def part(self, start: int, stop: int | None = None, step: int = 1) -> Block:
        return self._replace(spans=self.spans[:, start:stop:step])

    def name(self, record: int) -> str:
        start, length = self.spans[:2, record]
        return self.text[start : start + length].tobytes().decode(errors="replace")

    def place(self, record: int, lines_further: int = 0) -> str:
        return f"{shown(self.path)}, line {self.spans[lines.LINE, record] + lines_further}"


class Fault(NamedTuple):
    """What a scanner stopped at."""

    code: int
    text: Bytes  # from the record's header, or from the line that should be one
    byte: int
    length: int  # of the record's sequence, where that was read

    @property
    def header(self) -> str:
        return self.text[:200].tobytes().splitlines()[0].decode(errors="replace")

    @property
    def name(self) -> str:
        return excerpt((self.header.strip()[1:].split() or [""])[0])

    @property
    def character(self) -> str:
        return repr(chr(self.byte)) if self.byte < 128 else f"byte 0x{self.byte:02X}"


Scanner = Callable[[Bytes, int, bool, Ints], lines.Scan]


def read_blocks(path: Path, scan: Scanner, explain: Callable[[Fault], str]) -> Iterator[Block]:
    line, ended, line_end = 1, False, None
    unscanned, longest = np.empty(0, np.uint8), limits.longest_record()
    with opened(path) as (stream, raw):
        while not ended:
            if len(unscanned) >= longest:
                raise limits.too_long(f"{shown(path)}, line {line}", "a record", longest)
            text, size, ended = _refill(stream, unscanned, longest)
            line_end = line_end or _inspect_start(path, text[:size])
            size = _terminate(text, size, ended, line_end)
            has_more = True
            while has_more:
                capacity = size // USUAL_LEAST_RECORD + 1
                spans = empty(lines.SPAN_ROWS * capacity, np.int64).reshape(-1, capacity)
                records, used, used_lines, code, at, at_line = scan(text, size, ended, spans)
                if code > lines.INCOMPLETE or (code == lines.INCOMPLETE and ended):
                    fault = Fault(code, text[used:size], text[at], spans[lines.LENGTH, records])
                    raise FormatError(f"{shown(path)}, line {line + at_line}: {explain(fault)}")
                if records:
                    spans[lines.LINE, :records] += line
                    yield Block(path, text, spans[:, :records], raw.tell())
                has_more = records == capacity
                text, size, line = text[used:], size - used, line + used_lines
            unscanned = text[:size]


def _refill(stream: Any, unscanned: Bytes, longest: int) -> tuple[Bytes, int, bool]:
    """A new buffer that starts with `unscanned`, its size, and whether the file has ended."""
    capacity = min(max(BLOCK_BYTES, 4 * len(unscanned)), longest)
    text = empty(capacity + 1 + lines.PADDING, np.uint8)
    text[: len(unscanned)] = unscanned
    size, room = len(unscanned), text[:capacity].data
    while size < capacity and (count := stream.readinto(room[size : size + READ_BYTES])):
        size += count
    return text, size, size < capacity


def _terminate(text: Bytes, size: int, ended: bool, line_end: int) -> int:
    """Give the text the newlines and the padding that scanners rely on; returns its new size."""
    if line_end == lines.RETURN:
        text[:size][text[:size] == lines.RETURN] = lines.NEWLINE
    if ended and size and text[size - 1] != lines.NEWLINE:
        text[size], size = lines.NEWLINE, size + 1
    text[size : size + lines.PADDING] = 0
    return size


def _inspect_start(path: Path, text: Bytes) -> int:
    """Blank out a byte-order mark, and return the byte that ends this file's lines."""
    start = text[:65536].tobytes()
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise FormatError(f"{shown(path)}, line 1: the file is UTF-16 text. Save it as UTF-8.")
    if start.startswith(BYTE_ORDER_MARK):
        text[: len(BYTE_ORDER_MARK)] = lines.SPACE
    return lines.RETURN if b"\r" in start[:-1] and b"\n" not in start else lines.NEWLINE


def text_column(blocks: Sequence[Block], name: str) -> pa.Array:
    """One field of the records of equally long blocks, which take turns row by row."""
    start_row, length_row = SPANS[name]
    lengths = np.stack([block.spans[length_row] for block in blocks], axis=1).ravel()
    valid = None
    if name == "comment":
        valid, lengths = lengths >= 0, np.maximum(lengths, 0)
    offsets = offsets_of(lengths)
    data = empty(offsets[-1], np.uint8)
    for turn, block in enumerate(blocks if len(data) else ()):
        own = slice(turn, len(lengths), len(blocks))
        copy_slices(block.text, block.spans[start_row], lengths[own], data, offsets[own])
    column = from_text(data, offsets, valid)
    if name in ("name", "comment") and data.max(initial=0) > 127:
        _check_encoding(column, blocks)
    return column


def _check_encoding(column: pa.Array, blocks: Sequence[Block]) -> None:
    for row, value in enumerate(column.view(pa.large_binary()).to_pylist()):
        try:
            (value or b"").decode()
        except UnicodeDecodeError:
            place = blocks[row % len(blocks)].place(row // len(blocks))
            raise FormatError(
                f"{place}: the header is not UTF-8. Save the file as UTF-8."
            ) from None
