"""SAM and BAM as a header and blocks of BAM records.

Everything passes through BAM records: one kernel makes them from lines of SAM, and others make
columns from them. Export joins the columns into lines, which that first kernel checks and packs.
"""

import contextlib
import itertools
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import read_only
from gfdb.core.errors import FormatError, GfdbError, excerpt, log
from gfdb.core.executor import prefetch, thread_limit
from gfdb.core.memory import MEGABYTE, empty
from gfdb.core.sam_headers import sequence_lengths, sequence_lines
from gfdb.formats import bgzf, limits
from gfdb.formats.files import open_unnamed, opened, shown
from gfdb.formats.text_blocks import Lines, read_lines
from gfdb.kernels.arrays import Bytes, Ints, Text
from gfdb.kernels.formats import bam, sam
from gfdb.kernels.formats.lines import PADDING

BAM_MAGIC = b"BAM\1"
HEADER_STEP = 1 << 16
LEAST_LINE_BYTES = 22  # eleven fields, each with a tab or newline
_HEADER_LINES = re.compile(rb"(?:@[^\n]*\n)*")
_HEADER_LINE = re.compile(r"@CO(\t.*)?|@(HD|SQ|RG|PG)(\t[^\t]{2}:[^\t]*)+\t*")
_FIELDS = {
    sam.QNAME: "the name must have 1 to 254 characters and not start with @",
    sam.FLAG: "FLAG must be a decimal number from 0 to 65535",
    sam.RNAME: "RNAME must be a sequence of the header",
    sam.POS: "POS must be from 0 to 2,147,483,647",
    sam.MAPQ: "MAPQ must be from 0 to 255",
    sam.CIGAR: "the CIGAR must be lengths below 2^28, each before one of MIDNSHP=X",
    sam.RNEXT: "RNEXT must be a sequence of the header",
    sam.PNEXT: "PNEXT must be from 0 to 2,147,483,647",
    sam.TLEN: "TLEN must be a number of up to 31 bits",
    sam.SEQ: "SEQ must be bases or *",
    sam.QUAL: "QUAL must be *, or one of '!' to '~' per base",
    sam.TAG: "a tag must be as in XS:i:20, with a value that fits its type",
}


class Header(NamedTuple):
    text: str
    chroms: list[str]  # in the order of their numbers


class Block(NamedTuple):
    load: Callable[[], Text]  # the records, padded; any thread may call it
    file_bytes: int


def padded(pieces: Sequence[Any]) -> Bytes:
    parts = [np.frombuffer(piece, np.uint8) for piece in (*pieces, bytes(PADDING))]
    return read_only(np.concatenate(parts, out=empty(sum(map(len, parts)), np.uint8)))


def sam_header(path: Path) -> Header:
    text = ""
    for lines in read_lines(path, HEADER_STEP, has_sequences=True):
        own = lines.text[: _header_size(lines)]
        for number, line in enumerate(own.decode().split("\n")[:-1]):
            if fault := _header_fault(line):
                raise FormatError(f"{lines.place(number)}: {fault}: {excerpt(line)}.")
        text += own.decode()
        if len(own) < len(lines.text):
            break
    names = re.findall(r"^@SQ.*?\tSN:([^\t\n]+)", text, re.MULTILINE)
    for name in [name for name, count in Counter(names).items() if count > 1][:1]:
        raise _named_twice(name, path)
    return Header(text, names)


def _header_size(lines: Lines) -> int:
    return match.end() if (match := _HEADER_LINES.match(lines.text)) else 0


def _header_fault(line: str) -> str | None:
    if not _HEADER_LINE.fullmatch(line):
        return "a header line must be @HD, @SQ, @RG, @PG or @CO, with tabs between its fields"
    if line.startswith("@SQ") and not sequence_lengths(line):
        return "@SQ needs a name (SN) and a length (LN)"
    if line.startswith(("@RG", "@PG")) and "\tID:" not in line:
        return f"{line[:3]} needs an ID"
    return None


def _named_twice(name: str, path: Path) -> FormatError:
    return FormatError(f"{shown(path)}: the header has two sequences named {excerpt(name)}.")


def sam_blocks(path: Path, header: Header) -> Iterator[Block]:
    chroms, in_header = chrom_numbers(header.chroms), True
    for lines in prefetch(read_lines(path, has_sequences=True)):
        start = _header_size(lines) if in_header else 0
        in_header = start == len(lines.text)
        if lines.was_unended:
            log.warning(f"{shown(path)} does not end in a line break; it may be truncated.")

        def refuse(at: int, problem: str, lines: Lines = lines, start: int = start) -> GfdbError:
            place = lines.place(lines.text.count(b"\n", 0, start + at))
            if "of the header" in problem and not header.chroms:
                problem += " The file has no @SQ lines: give its reference, or save it with them."
            return FormatError(f"{place}: {problem}")

        text = memoryview(lines.text)[start:]
        yield Block(partial(pack_lines, text, chroms, refuse), lines.file_bytes)


def name_hashes(names: Text) -> Ints:
    hashes = np.empty(len(names.offsets) - 1, np.int64)
    sam.hash_names(Text(padded([names.data]), read_only(names.offsets)), hashes)
    return hashes


def chrom_numbers(chroms: Sequence[str]) -> Ints:
    encoded = [name.encode() for name in chroms]
    offsets = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), np.int64)
    hashes = name_hashes(Text(np.frombuffer(b"".join(encoded), np.uint8), offsets))
    return read_only(np.stack([np.sort(hashes), np.argsort(hashes)]))


def pack_lines(lines: Any, chroms: Ints, refuse: Callable[[int, str], GfdbError]) -> Text:
    """Lines of SAM as BAM records. `refuse` is told where a bad line starts, and what is wrong."""
    text, size = padded([lines]), len(lines)
    data = empty(sam.RECORD_BYTES_PER_BYTE * size + 4 * PADDING, np.uint8)
    offsets = empty(size // (LEAST_LINE_BYTES // 2) + 2, np.int64)
    offsets[0] = 0
    count, fault, at = sam.pack_lines(text, size, chroms, data, offsets[1:])
    if fault != sam.FINE:
        fields = text[at:size].tobytes().partition(b"\n")[0].decode().split("\t")
        raise refuse(at, _explain(fault, fields))
    return Text(read_only(data[: offsets[count] + PADDING]), read_only(offsets[: count + 1]))


def _explain(fault: int, fields: list[str]) -> str:
    if not "".join(fields).strip():
        return "the line is blank, which SAM forbids. Remove it."
    if fault == sam.TOO_FEW_FIELDS:
        return f"expected 11 fields with tabs between, found {len(fields)}: {excerpt(fields[0])}."
    read = f"read {excerpt(fields[0])}"
    if fault == sam.OTHER_LENGTH:
        cigar = excerpt(fields[sam.CIGAR])
        return f"{read} has {len(fields[sam.SEQ])} bases, which its CIGAR {cigar} does not fit."
    return f"in {read}, {_FIELDS[min(fault, sam.TAG)]}, not {excerpt(fields[fault])}."


Inflated = Iterator[tuple[list[bytes], int]]  # pieces, and how far into the file they reach


def inflated(path: Path, step: int = MEGABYTE) -> Inflated:
    with opened(path) as (stream, raw), open_unnamed(path) as file:
        if bgzf.is_bgzf(file.peek(bgzf.HEAD_BYTES)):
            blocks = ((pieces, file.tell()) for pieces in bgzf.inflate(file, step))
            yield from within_limit(blocks, path)
        else:
            yield from (([piece], raw.tell()) for piece in iter(partial(stream.read, step), b""))


def within_limit(stream: Inflated, path: Path) -> Inflated:
    size, label = 0, shown(path)
    for pieces, file_bytes in stream:
        size += sum(map(len, pieces))
        limits.check_expansion(size, file_bytes, label)
        yield pieces, file_bytes


def bam_header(path: Path) -> Header:
    with thread_limit(1), contextlib.closing(inflated(path, HEADER_STEP)) as stream:  # type: ignore[type-var]
        return split_header(stream, path)[0]


def split_header(stream: Inflated, path: Path) -> tuple[Header, bytes]:
    """A BAM's header, and the bytes after it that were taken from the stream."""
    data, longest = bytearray(), limits.longest_record()

    def take(size: int) -> bytes:
        if size > longest:
            raise limits.too_long(shown(path), "the header", longest)
        while len(data) < size:
            if (more := next(stream, None)) is None:
                raise FormatError(f"{shown(path)} is truncated: it ends within its header.")
            data.extend(b"".join(more[0]))
        taken = bytes(data[:size])
        del data[:size]
        return taken

    def number() -> int:
        return int.from_bytes(take(4), "little")

    def string() -> str:
        return take(number()).partition(b"\0")[0].decode(errors="replace")

    take(len(BAM_MAGIC))
    lines = [f"{line}\n" for line in string().split("\n") if line]
    lengths: dict[str, int] = {}
    for _ in range(number()):
        if (name := string()) in lengths:
            raise _named_twice(name, path)
        if not re.fullmatch(r"[^\t\n\r]+", name):
            raise FormatError(f"{shown(path)}: no sequence can be named {excerpt(name)}.")
        lengths[name] = number()
    if [*sequence_lengths("".join(lines)).items()] != [*lengths.items()]:  # it may leave them out
        lines = [line for line in lines if not line.startswith("@SQ")]
        lines.insert("".join(lines[:1]).startswith("@HD"), sequence_lines(lengths))
    return Header("".join(lines), list(lengths)), bytes(data)


def pack_header(text: str) -> bytes:
    def string(value: str) -> bytes:
        return struct.pack("<I", len(value.encode())) + value.encode()

    lengths = sequence_lengths(text)
    sequences = (string(f"{name}\0") + struct.pack("<I", size) for name, size in lengths.items())
    return b"".join([BAM_MAGIC, string(text), struct.pack("<I", len(lengths)), *sequences])


def bam_blocks(stream: Inflated, path: Path) -> Iterator[Block]:
    held: list[Any] = []  # the start of a record that goes on
    missing, longest = 0, limits.longest_record()
    for pieces, file_bytes in itertools.chain([([split_header(stream, path)[1]], 0)], stream):
        held += pieces
        if (missing := missing - sum(map(len, pieces))) > 0:
            continue
        data = padded(held)
        size = len(data) - PADDING
        offsets = empty(size // bam.HEAD_BYTES + 2, np.int64)
        count = bam.find_records(data, size, offsets)
        rest = data[offsets[count] : size]
        held = [rest]
        missing = int.from_bytes(rest[:4].tobytes(), "little") - len(rest) if len(rest) > 4 else 0
        if missing > longest:
            raise limits.too_long(shown(path), "a record", longest)
        yield Block(partial(Text, data, read_only(offsets[: count + 1])), file_bytes)
    if any(map(len, held)):
        raise FormatError(f"{shown(path)} is truncated: it ends within a record. Copy it again.")


def record_heads(records: Text) -> Any:
    """The fields of fixed size, as an array of `bam.HEAD`."""
    windows = np.lib.stride_tricks.sliding_window_view(records.data, bam.HEAD_BYTES)
    return windows[records.offsets[:-1]].view(bam.HEAD)[:, 0]


def as_binary(records: Text) -> pa.Array:
    buffers = [None, pa.py_buffer(records.offsets), pa.py_buffer(records.data)]
    return pa.Array.from_buffers(pa.large_binary(), len(records.offsets) - 1, buffers)
