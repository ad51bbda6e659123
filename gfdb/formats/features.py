"""GFF3, GTF and BED files as a features table."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, from_lists, from_text
from gfdb.core.declaration import operation
from gfdb.core.errors import FormatError, excerpt, listing
from gfdb.core.executor import parallel_map, prefetch
from gfdb.core.memory import empty
from gfdb.core.parameters import Paths
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Batches, Table
from gfdb.formats.files import (
    BED,
    FEATURE_FORMATS,
    GFF3,
    MAPPING_FORMATS,
    PARQUET,
    find_files,
    format_of,
    shown,
)
from gfdb.formats.joining import joined, text
from gfdb.formats.limits import MOST_COLUMNS, too_wide
from gfdb.formats.text_blocks import Lines, read_lines
from gfdb.kernels.arrays import Flags

BED_EXTRAS = ("thickStart", "thickEnd", "itemRgb", "blockCount", "blockSizes", "blockStarts")
MOST_TITLE_LINES = 5
_NO_BREAK_SPACE = "\xa0".encode()
_NO_FEATURE = r'^("?#|[\s,;]*$|"?(track|browser)([ \t]+[a-zA-Z]|\s*$))'
_SEQUENCES_START = re.compile(rb"^(##FASTA|>)", re.MULTILINE)
_GFF_LINE = re.compile(rb"^(?!#)([^\t\n]*\t){3}\d+\t\d+\t", re.MULTILINE)


@operation(lazy=True)
def read_features(source: Paths) -> Table:
    """Read GFF3, GTF or BED files as a features table.

    Positions become 1-based and inclusive, and attributes are written as in GFF3. `name` is a GFF3
    feature's Name or else ID, a GTF transcript's transcript_id, and any other GTF row's gene_id.

    Args:
        source: Files, globs, folders, or `-` for standard input; plain or compressed.

    Example:
        read_features('genes.gff3')
    """
    return features_table(find_files(source, FEATURE_FORMATS), listing(source, 2))


def features_table(files: Sequence[Path], label: str) -> Table:
    def scan(columns: list[str]) -> Batches:
        blocks = (block for file in files for block in prefetch(_blocks(file)))
        return parallel_map(lambda block: _batch(*block, columns), blocks)

    return Table(kinds()["features"].schema, scan, label)


def _blocks(path: Path) -> Iterator[tuple[Lines, bool]]:
    """The lines before any sequences, and whether they are BED."""
    format, is_bed = format_of(path), None
    if format in (*MAPPING_FORMATS, PARQUET):
        raise FormatError(f"{shown(path)} is {format.name}, not GFF3, GTF or BED.")
    for lines in read_lines(path, has_sequences=format == GFF3):
        if is_bed is None:
            is_bed = (
                format == BED if format in FEATURE_FORMATS else not _GFF_LINE.search(lines.text)
            )
        if not is_bed and b">" in lines.text and (found := _SEQUENCES_START.search(lines.text)):
            if lines.first_line == 1 and not found.start():
                raise FormatError(f"{lines.place(0)}: this is FASTA, and holds no features.")
            yield lines._replace(text=lines.text[: found.start()]), is_bed
            return
        yield lines, is_bed


class _Rows:
    """The lines of a block that are features, in fields."""

    def __init__(self, lines: Lines, position_fields: tuple[int, int]) -> None:
        data = np.frombuffer(lines.text.replace(_NO_BREAK_SPACE, b" "), np.uint8)
        rows = from_text(data, np.append(0, np.flatnonzero(data == ord("\n")) + 1))
        self._lines = lines
        self._numbers = np.flatnonzero(~_flags(pc.match_substring_regex(rows, _NO_FEATURE)))
        if lines.first_line == 1:
            first = rows.take(self._numbers[:MOST_TITLE_LINES]).to_pylist()
            self._numbers = self._numbers[_title_lines(first, position_fields) :]
        rows = pc.ascii_trim_whitespace(rows.take(self._numbers))
        if (has_tabs := pc.match_substring(rows, "\t")).false_count:
            splits = MOST_COLUMNS if position_fields[0] == 1 else 8  # GTF's attributes have spaces
            spaced = pc.ascii_split_whitespace(rows, max_splits=splits)
            rows = pc.if_else(has_tabs, rows, pc.binary_join(spaced, text("\t")))
        self._rows, self._fields = rows, pc.split_pattern(rows, "\t", max_splits=MOST_COLUMNS)
        self.widths = np.diff(self._fields.offsets.to_numpy())
        for row in np.flatnonzero(self.widths > MOST_COLUMNS)[:1]:
            raise too_wide(lines.place(self._numbers[row]), MOST_COLUMNS)

    def __len__(self) -> int:
        return len(self._numbers)

    def field(self, number: int) -> pa.Array:
        starts = self._fields.offsets.to_numpy()[:-1]
        return _plain(
            self._fields.values.take(pa.array(starts + number, mask=self.widths <= number))
        )

    def labeled(self, labels: list[str | None]) -> pa.Array:
        """Each row's fields as attributes, but for those that have no label."""
        starts = self._fields.offsets.to_numpy()
        keys = pa.array(labels, TEXT).take(
            np.arange(starts[-1]) - np.repeat(starts[:-1], self.widths)
        )
        places = np.flatnonzero(_flags(keys.is_valid()))
        # The lists of blocks have commas, as GFF3's lists do.
        values = encoded(_plain(self._fields.values.take(places)), "%;=&")
        pairs = joined(keys.take(places), "=", values)
        rows = np.searchsorted(places[_flags(pairs.is_valid())], starts)
        attributes = pc.binary_join(from_lists(pairs.drop_null(), rows), text(";"))
        return pc.if_else(np.diff(rows) > 0, attributes, text(None))

    def position(self, number: int, name: str) -> Any:
        values = self.field(number)
        fits = pc.and_(pc.ascii_is_decimal(values), pc.less(pc.binary_length(values), 19))
        self.refuse(~_flags(fits), f"the {name} must be a whole number, and not negative")
        return values.cast(pa.int64()).to_numpy()

    def strand(self, number: int) -> pa.Array:
        values = self.field(number)
        fits = pc.is_in(values, pa.array(["+", "-", "?", "*", None], TEXT))
        self.refuse(~_flags(fits), f"the strand, in column {number + 1}, must be +, - or a dot")
        return pc.if_else(pc.is_in(values, pa.array(["+", "-"], TEXT)), values, text(None))

    def refuse(self, is_bad: Flags, problem: str) -> None:
        for row in np.flatnonzero(is_bad)[:1]:
            found = excerpt(self._rows[row].as_py().replace("\t", " "), 100)
            raise FormatError(f"{self._lines.place(self._numbers[row])}: {problem}: {found}.")


def _plain(fields: pa.Array) -> pa.Array:
    """NULL where one is missing, empty or a dot."""
    fields = pc.ascii_trim_whitespace(fields)
    if (is_quoted := pc.starts_with(fields, '"')).true_count:  # by a spreadsheet
        bare = pc.replace_substring_regex(fields, '^"(.*)"$', r"\1")
        fields = pc.if_else(is_quoted, pc.replace_substring(bare, '""', '"'), fields)
    return pc.if_else(pc.is_in(fields, pa.array(["", "."], TEXT)), text(None), fields)


def _title_lines(lines: list[str], position_fields: tuple[int, int]) -> int:
    """How many lines at the top are titles, or a row of headings, as spreadsheets have them."""
    for count, line in enumerate(lines):
        cells = line.strip().split("\t")
        positions = [cells[at] for at in position_fields if at < len(cells)]
        if len(positions) == 2 and not re.search(r"\d", "".join(positions)):
            return count + 1
        if len(re.findall(r"[\s,;]\"?-?\d+\b", line)) > 1:
            break
    return 0


def _batch(lines: Lines, is_bed: bool, columns: list[str]) -> pa.RecordBatch:
    positions, least, format = ((1, 2), 3, "BED") if is_bed else ((3, 4), 8, "GFF")
    rows = _Rows(lines, positions)
    rows.refuse(rows.widths < least, f"{format} has {least} or more fields, with tabs between")
    start, stop = rows.position(positions[0], "start"), rows.position(positions[1], "end")
    rows.refuse(stop < start, "the feature ends before it starts")
    rows.refuse(start + is_bed < 1, "positions in GFF and GTF count from 1")
    chrom = rows.field(0)
    rows.refuse(_flags(chrom.is_null()), "the sequence has no name")
    found = {
        "chrom": chrom if is_bed else decoded(chrom),
        "start": pa.array(start + is_bed),
        "stop": pa.array(stop),
        "strand": rows.strand(5 if is_bed else 6),
        "type": pa.nulls(len(rows), TEXT) if is_bed else rows.field(2),
    }
    if {"name", "attributes"} & set(columns):
        found["name"], found["attributes"] = (
            _of_bed(rows) if is_bed else _of_gff(rows, found["type"])
        )
    return pa.record_batch([found[name] for name in columns], columns)


def _of_bed(rows: _Rows) -> tuple[pa.Array, pa.Array]:
    further = (f"column{at + 1}" for at in range(12, rows.widths.max(initial=0)))
    return rows.field(3), rows.labeled([*[None] * 4, "score", None, *BED_EXTRAS, *further])


def _of_gff(rows: _Rows, types: pa.Array) -> tuple[pa.Array, pa.Array]:
    attributes = rows.field(8)
    is_gtf = pc.match_substring_regex(attributes, r'^[^ =;]+ +("|[^=;]*(;|$))').fill_null(False)
    names = pa.nulls(len(rows), TEXT)
    if is_gtf.false_count:
        attributes = pc.if_else(is_gtf, attributes, pc.ascii_trim(attributes, "; "))
        if pc.match_substring(attributes, "; ").true_count:
            tight = pc.replace_substring_regex(attributes, "; +", ";")
            attributes = pc.if_else(is_gtf, attributes, tight)
        names = pc.coalesce(attribute(attributes, "Name"), attribute(attributes, "ID"))
    if is_gtf.true_count:
        rewritten = _as_gff3(attributes.filter(is_gtf))
        own = attribute(rewritten, "gene_id")
        is_transcript = pc.equal(types.filter(is_gtf), "transcript").fill_null(False)
        transcripts = attribute(rewritten.filter(is_transcript), "transcript_id")
        own = pc.coalesce(pc.replace_with_mask(own, is_transcript, transcripts), own)
        names = pc.replace_with_mask(names, is_gtf, own)
        attributes = pc.replace_with_mask(attributes, is_gtf, rewritten)
    return decoded(names), _appended(attributes, {"score": rows.field(5), "phase": rows.field(7)})


def _as_gff3(attributes: pa.Array) -> pa.Array:
    from gfdb.kernels.formats import gtf

    given = as_text(attributes)
    rewritten = empty(gtf.BYTES_PER_BYTE * len(given.data) + 1, np.uint8)
    offsets = np.zeros(len(attributes) + 1, np.int64)
    gtf.rewrite_attributes(given, rewritten, offsets[1:])
    return from_text(rewritten[: offsets[-1]].copy(), offsets, np.diff(offsets) > 0)


def _appended(attributes: pa.Array, values: dict[str, pa.Array]) -> pa.Array:
    for key, value in values.items():
        if value.null_count < len(value):
            pair = joined(f"{key}=", value)
            attributes = pc.coalesce(joined(attributes, ";", pair), attributes, pair)
    return attributes


def attribute(attributes: pa.Array, key: str) -> pa.Array:
    """One attribute's value, still percent-encoded; NULL where it is missing."""
    return pc.struct_field(pc.extract_regex(attributes, f"(?:^|;){key}=(?P<value>[^;]+)"), 0)


def encoded(values: pa.Array, reserved: str = "%;=&,\t\n\r\0") -> pa.Array:
    for letter in reserved:
        if (as_text(values).data == ord(letter)).any():
            values = pc.replace_substring(values, letter, f"%{ord(letter):02X}")
    return values


def decoded(values: pa.Array) -> pa.Array:
    if not (as_text(values).data == ord("%")).any():
        return values
    return pa.array([value and unquote(value) for value in values.to_pylist()], TEXT)


def _flags(truths: pa.Array) -> Flags:
    return np.asarray(truths.fill_null(False).to_numpy(zero_copy_only=False))
