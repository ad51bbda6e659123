"""Reads FASTQ or FASTA text as blocks of whole, checked records, and makes columns of them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_text, offsets_of, read_only
from gfdb.core.errors import FormatError, excerpt
from gfdb.core.memory import MEGABYTE, empty
from gfdb.formats.files import BYTE_ORDER_MARK, opened, shown
from gfdb.kernels.arrays import Bytes, Ints
from gfdb.kernels.formats import lines
from gfdb.kernels.gather import copy_spans

BLOCK_BYTES = 2 * MEGABYTE
RECORD_LIMIT = 2_000_000_000  # a Parquet page, and so a value, ends at 2 GiB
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

    def part(self, start: int, stop: int | None = None, step: int = 1) -> "Block":
        return self._replace(spans=self.spans[:, start:stop:step])

    def name(self, record: int) -> str:
        start, length = self.spans[:2, record]
        return self.text[start : start + length].tobytes().decode(errors="replace")

    def place(self, record: int, lines_further: int = 0) -> str:
        return f"{shown(self.path)}, line {self.spans[lines.LINE, record] + lines_further}"


class Fault(NamedTuple):
    """What a scanner stopped at."""

    code: int
    record: str  # the start of the record's header, or of the line that should be one
    byte: int
    length: int  # of the record's sequence, where that was read

    @property
    def name(self) -> str:
        return excerpt((self.record[1:].split() or [""])[0])

    @property
    def character(self) -> str:
        return repr(chr(self.byte)) if self.byte < 128 else f"byte 0x{self.byte:02X}"


Scanner = Callable[[Bytes, int, bool, Ints], lines.Scan]


def read_blocks(path: Path, scan: Scanner, explain: Callable[[Fault], str]) -> Iterator[Block]:
    line = 1
    for_next = np.empty(0, np.uint8)
    line_end = None
    with opened(path) as (stream, raw):
        ended = False
        while not ended:
            if len(for_next) >= RECORD_LIMIT:
                raise FormatError(
                    f"{shown(path)}, line {line}: a record is over the limit of 2 GB."
                )
            capacity = min(max(BLOCK_BYTES, 4 * len(for_next)), RECORD_LIMIT)
            text = empty(capacity + 2 * lines.PADDING, np.uint8)
            text[: len(for_next)] = for_next
            size = len(for_next) + stream.readinto(text[len(for_next) : capacity].data)  # type: ignore[attr-defined]
            ended = size < capacity
            if line_end is None:
                line_end = _inspect_start(path, text[:size])
            if line_end == lines.RETURN:
                text[:size][text[:size] == lines.RETURN] = lines.NEWLINE
            if ended and size and text[size - 1] != lines.NEWLINE:
                text[size], size = lines.NEWLINE, size + 1
            text[size : size + lines.PADDING] = 0

            filled = True
            while filled:
                spans = empty(lines.SPAN_ROWS * (size // 64 + 1), np.int64).reshape(
                    lines.SPAN_ROWS, -1
                )
                records, used, used_lines, code, at, at_line = scan(text, size, ended, spans)
                if code > lines.INCOMPLETE or (code == lines.INCOMPLETE and ended):
                    header = text[used:size][:200].tobytes().decode(errors="replace")
                    fault = Fault(
                        code, header.splitlines()[0], text[at], spans[lines.LENGTH, records]
                    )
                    raise FormatError(f"{shown(path)}, line {line + at_line}: {explain(fault)}")
                if records:
                    spans[lines.LINE, :records] += line
                    yield Block(path, text, spans[:, :records], raw.tell())
                filled = records == spans.shape[1]
                text, size, line = text[used:], size - used, line + used_lines
            for_next = text[:size]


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
        arrays = block.text, block.spans[start_row], lengths[own]
        copy_spans(*map(read_only, arrays), data, read_only(offsets[own]))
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
