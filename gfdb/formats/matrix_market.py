"""Matrix Market files, with the lists of features and barcodes that 10x keeps beside them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import read_only, slices
from gfdb.core.errors import FormatError, OptionError, excerpt, log
from gfdb.core.executor import parallel_map, prefetch
from gfdb.core.memory import MEGABYTE, empty, require_memory, scratch
from gfdb.core.names import numbered
from gfdb.core.schemas import TEXT
from gfdb.core.sparse import csr
from gfdb.formats import limits
from gfdb.formats.files import BYTE_ORDER_MARK, opened, read_text, shown
from gfdb.formats.matrix_export import list_prefix
from gfdb.formats.matrix_parts import FileMatrix, Names, Reading
from gfdb.formats.spelled_numbers import NotNumberError, parse_numbers
from gfdb.kernels.formats.matrix_market import Entries, parse_entries

BLOCK_BYTES = MEGABYTE
LEAST_LINE_BYTES, LONGEST_LINE = 4, 1_000_000
BYTES_PER_ENTRY = 24  # in the file's order, and again in that of the names
_BANNER = re.compile(
    rb"%%matrixmarket\s+matrix\s+coordinate\s+(integer|real|double|pattern)\s+(general|symmetric)"
)
_LISTS = {"features": "features|genes|peaks", "barcodes": "barcodes|cells|samples"}


class _Header(NamedTuple):
    height: int
    width: int
    count: int  # type: ignore[assignment]
    has_values: bool
    is_symmetric: bool
    lines: int


class _Parsed(NamedTuple):
    entries: Entries
    lines: int  # up to the fault, if there is one
    fault: str | None = None


def read_matrix_market(path: Path, reading: Reading) -> FileMatrix:
    reading.only("MTX", "rows", "names", "feature_type")
    features, barcodes = _find_list(path, "features"), _find_list(path, "barcodes")
    if bool(features) != bool(barcodes):
        lacking = f"{list_prefix(path)}{'barcodes' if features else 'features'}.tsv"
        raise FormatError(f"{shown(path)} needs the file {lacking} beside it.")
    with opened(path) as (stream, _):
        header = _read_header(stream, path)
        job = f"reading {shown(path)}, with {header.count:,} values,"
        size = BYTES_PER_ENTRY * (header.count + header.height + header.width)
        require_memory(size, job, "Split it.")
        if features and barcodes:
            named = _listed(barcodes, features, reading)
            is_turned = _rows_are_samples(header, named, reading, path)
        elif max(header.height, header.width) > header.count + limits.MOST_UNNAMED:
            raise FormatError(
                f"{shown(path)}, line {header.lines}: without features.tsv and barcodes.tsv, the "
                f"limit is {limits.MOST_UNNAMED:,} more rows or columns than values."
            )
        entries = _read_entries(stream, header, path)
    if not features:  # only now, when the values have borne out the header
        log.warning(f"{shown(path)} has no features.tsv or barcodes.tsv: names are numbers.")
        is_turned = reading.rows == "samples"
        sizes = (header.width, header.height)[:: -1 if is_turned else 1]
        named = FileMatrix(Names(numbered(sizes[0]), str), Names(numbered(sizes[1]), str), None)
    if header.is_symmetric:  # scipy writes a square matrix so, if it can
        mirrored = Entries(entries.columns, entries.rows, entries.values)
        below = entries.rows != entries.columns
        entries = Entries(*(np.r_[a, b[below]] for a, b in zip(entries, mirrored, strict=True)))
    if not is_turned:
        entries = Entries(entries.columns, entries.rows, entries.values)
    shape = len(named.samples.names), len(named.features.names)
    return named._replace(values=_by_rows(entries, shape, path))


def _find_list(path: Path, which: str) -> Path | None:
    """The list with the matrix's prefix, or else the one without any."""
    prefix = re.escape(list_prefix(path).rstrip("._-"))
    for start in f"{prefix}[._-]?", "":
        for word in _LISTS[which].split("|"):
            pattern = re.compile(rf"{start}{word}\.(tsv|txt)(\.\w+)?", re.IGNORECASE)
            if found := sorted(f for f in path.parent.iterdir() if pattern.fullmatch(f.name)):
                return found[0]
    return None


def _listed(barcodes: Path, features: Path, reading: Reading) -> FileMatrix:
    """The names, without values."""

    def rows_of(path: Path) -> list[list[str]]:
        lines = read_text(path).split("\n")
        return [line.strip().split("\t") for line in lines if line.strip()]

    def column(rows: list[list[str]], at: int, path: Path) -> Names:
        names = pa.array([row[min(at, len(row) - 1)].strip() for row in rows], TEXT)
        return Names(names, lambda row: f"{shown(path)}, line {row + 1}")

    rows = rows_of(features)
    if reading.names == "symbol" and rows and len(rows[0]) < 2:
        raise OptionError(f"{shown(features)} has no column of symbols.")
    types = column(rows, 2, features).names if rows and len(rows[0]) > 2 else None
    names = column(rows, int(reading.names == "symbol"), features)
    return FileMatrix(column(rows_of(barcodes), 0, barcodes), names, None, types)


def _rows_are_samples(header: _Header, named: FileMatrix, reading: Reading, path: Path) -> bool:
    """10x puts features in rows, and kallisto cells."""
    samples, features = len(named.samples.names), len(named.features.names)
    shapes = {"features": (features, samples), "samples": (samples, features)}
    for rows, shape in shapes.items():
        if shape == header[:2] and reading.rows in (None, rows):
            return rows == "samples"
    raise FormatError(
        f"{shown(path)} has {header.height:,} rows and {header.width:,} columns, but the files "
        f"beside it list {features:,} features and {samples:,} barcodes. They take no header."
    )


def _line(stream: BinaryIO, path: Path) -> bytes:
    if len(line := stream.readline(LONGEST_LINE + 1)) > LONGEST_LINE:
        raise limits.too_long(shown(path), "a line", LONGEST_LINE)
    return line


def _read_header(stream: BinaryIO, path: Path) -> _Header:
    first = stream.readline(1024).removeprefix(BYTE_ORDER_MARK).strip()
    if not (banner := _BANNER.fullmatch(first.lower())):
        raise FormatError(
            f"{shown(path)}, line 1: {excerpt(first.decode(errors='replace'))} is not "
            "'%%MatrixMarket matrix coordinate integer general', or the same with 'real'."
        )
    lines = 2
    while (line := _line(stream, path)) and line.strip()[:1] in (b"%", b""):
        lines += 1
    sizes = [int(word) if word.isdigit() and len(word) < 19 else -1 for word in line.split(None, 3)]
    is_symmetric = banner[2] == b"symmetric"
    if len(sizes) != 3 or min(sizes) < 0 or (is_symmetric and sizes[0] != sizes[1]):
        raise FormatError(
            f"{shown(path)}, line {lines}: {excerpt(line.strip().decode(errors='replace'))} is "
            "not the numbers of rows, columns and values."
        )
    if max(sizes[:2]) >= 2**31:
        raise FormatError(f"{shown(path)}, line {lines}: the limit is 2^31 - 1 rows or columns.")
    return _Header(sizes[0], sizes[1], sizes[2], banner[1] != b"pattern", is_symmetric, lines)


def _read_entries(stream: BinaryIO, header: _Header, path: Path) -> Entries:
    def blocks() -> Iterator[bytes]:
        while block := stream.read(BLOCK_BYTES) + _line(stream, path):
            yield block if block.endswith(b"\n") else block + b"\n"

    size = header.count
    whole = Entries(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))
    count, line = 0, header.lines + 1
    for part in parallel_map(lambda block: _parse(block, header), prefetch(blocks())):
        line += part.lines
        if part.fault:
            raise FormatError(f"{shown(path)}, line {line}: {part.fault}")
        start, count = count, count + len(part.entries.values)
        if count <= header.count:
            for array, own in zip(whole, part.entries, strict=True):
                array[start:count] = own
    if count != header.count:
        raise FormatError(
            f"{shown(path)} has {count:,} values, and line {header.lines} says {header.count:,}."
            + " It is truncated; copy it again." * (count < header.count)
        )
    return whole


def _parse(block: bytes, header: _Header) -> _Parsed:
    text, room = read_only(np.frombuffer(block, np.uint8)), len(block) // LEAST_LINE_BYTES + 1
    entries = Entries(empty(room, np.int32), empty(room, np.int32), empty(room, np.float64))
    others = scratch("unparsed_values", 3 * room, np.int64).reshape(-1, 3)
    count, other_count, lines, is_sound = parse_entries(
        text, header.height, header.width, header.has_values, entries, others
    )
    if not is_sound:
        line = excerpt(block.split(b"\n")[lines].strip().decode(errors="replace"))
        ranges = f"a row up to {header.height:,}, a column up to {header.width:,}"
        return _Parsed(entries, lines, f"{line} is not {ranges} and a value.")
    if other_count:
        places, starts, lengths = others[:other_count].T
        if not block.isascii():  # the words must be sound UTF-8
            text = np.minimum(text, ord("~"))
        try:
            entries.values[places] = parse_numbers(slices(text, starts, lengths), ";", "point")
        except NotNumberError as error:
            return _Parsed(entries, block.count(b"\n", 0, starts[error.at]), str(error))
    return _Parsed(Entries(*(array[:count] for array in entries)), lines)


def _by_rows(entries: Entries, shape: tuple[int, int], path: Path) -> Any:
    from scipy.sparse import csr_array

    rows, columns, values = entries
    if (rows[1:] >= rows[:-1]).all():
        starts = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=np.int32))
        return csr(starts, columns, values, shape[1])
    sparse = csr_array((values, (rows, columns)), shape)
    if sparse.nnz < len(values):
        raise FormatError(f"{shown(path)} has two values for one row and column.")
    return sparse
