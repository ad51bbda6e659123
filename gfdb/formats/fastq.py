"""FASTQ files as a reads table."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, excerpt, listing
from gfdb.core.executor import parallel_map, prefetch
from gfdb.core.parameters import FilePath, Paths
from gfdb.core.paths import as_path
from gfdb.core.progress import progress
from gfdb.core.schemas import kinds
from gfdb.core.table import Batches, Sample, Table
from gfdb.formats.blocks import Fault, read_blocks, text_column
from gfdb.formats.cuts import WHOLE, estimated_length, runs
from gfdb.formats.files import FASTQ, file_size, find_files
from gfdb.formats.layout import Lane, lanes_from_names
from gfdb.formats.pairing import Mates, check_mates, one_file, two_files
from gfdb.formats.quality_encoding import QualityEncoding, as_phred33, guess_encoding
from gfdb.formats.sample_sheet import lanes_from_sheet
from gfdb.kernels.formats import lines
from gfdb.kernels.formats.fastq import scan_fastq


@operation(lazy=True)
def read_fastq(
    source: Paths = (),
    *,
    sheet: FilePath | None = None,
    sample: str | None = None,
    interleaved: bool | None = None,
    quality_encoding: QualityEncoding | None = None,
) -> Table:
    """Read FASTQ files as a reads table.

    Sample, lane and mate come from the file names, or from a sample sheet. Every record is
    checked, and so are the names of mates.

    Args:
        source: Files, globs, folders, or `-` for standard input; plain or compressed.
        sheet: A CSV or TSV file with the columns `sample`, `fastq_1` and, optionally, `fastq_2`
            and `lane`. Only the files that it lists are read.
        sample: One sample name for all the files.
        interleaved: Whether a lone file holds pairs. By default its first names decide.
        quality_encoding: How the file writes qualities; by default, told from their range. The
            table always has Phred+33.

    Example:
        read_fastq('run')
    """
    if sheet and sample is not None:
        raise OptionError("read_fastq takes a sheet or a sample name, not both.")
    if sheet:
        lanes = lanes_from_sheet(as_path(sheet), find_files(source, [FASTQ]) if source else [])
    else:
        lanes = lanes_from_names(find_files(source, [FASTQ]), sample)
    return fastq_table(lanes, listing(source or [sheet], 2), interleaved, quality_encoding)


def fastq_table(
    lanes: list[Lane],
    label: str,
    interleaved: bool | None = None,
    encoding: QualityEncoding | None = None,
) -> Table:
    def table(lanes: list[Lane], run: range = WHOLE) -> Table:
        def scan(columns: list[str]) -> Batches:
            chunks = _within(run, _chunks(lanes, interleaved, encoding, label))
            return parallel_map(lambda chunk: _batch(chunk, columns), chunks)

        return Table(kinds()["reads"].schema, scan, label, is_sorted=True)

    def length(lane: Lane) -> int:
        blocks = (chunk.mates[0] for chunk in _chunks([lane], interleaved, encoding, label))
        return estimated_length(lane.files[0], ((one.records, one.file_bytes) for one in blocks))

    def cuts(lanes: list[Lane], count: int) -> list[Table]:
        sizes = [_size([lane]) for lane in lanes]
        return [table([lane], run) for lane, run in runs(lanes, sizes, count, length)]

    def sample(name: str, own: list[Lane]) -> Sample:
        def lane(wanted: str) -> Table:
            return table([one for one in own if one.name == wanted])

        sources = {one.name: one.files for one in own}
        return Sample(name, table(own), _size(own), sources, partial(cuts, own), lane)

    by_sample = itertools.groupby(sorted(lanes), lambda lane: lane.sample)
    samples = [sample(name, list(own)) for name, own in by_sample]
    return replace(table(sorted(lanes)), samples=lambda: samples)


def _size(lanes: list[Lane]) -> int:
    return sum(file_size(file) for lane in lanes for file in lane.files)


class _Chunk(NamedTuple):
    lane: Lane
    mates: Mates
    first_fragment: int
    encoding: QualityEncoding


def _chunks(
    lanes: Sequence[Lane], interleaved: bool | None, given: QualityEncoding | None, label: str
) -> Iterator[_Chunk]:
    sizes = [file_size(lane.files[0]) for lane in lanes]
    with progress(f"reading {lanes[0].sample if len(lanes) == 1 else label}", sum(sizes)) as report:
        for lane, before in zip(lanes, itertools.accumulate(sizes, initial=0), strict=False):
            streams = [prefetch(read_blocks(file, scan_fastq, _explain)) for file in lane.files]
            paired = len(streams) == 2
            fragment, encoding = 1, given
            for mates in (
                two_files(lane.files, streams) if paired else one_file(streams[0], interleaved)
            ):
                if encoding is None:
                    encoding = guess_encoding(mates)
                yield _Chunk(lane, mates, fragment, encoding)
                fragment += mates[0].records
                report(before + mates[0].file_bytes)


def _within(run: range, chunks: Iterator[_Chunk]) -> Iterator[_Chunk]:
    """A run of a lane's fragments. Chunks will not do, as they end where a worker's memory says."""
    for chunk in chunks:
        before = chunk.first_fragment - 1
        start, stop = max(run.start - before, 0), min(run.stop - before, chunk.mates[0].records)
        if stop <= 0:
            return
        if start < stop:
            mates = tuple(block.part(start, stop) for block in chunk.mates)
            yield chunk._replace(mates=mates, first_fragment=chunk.first_fragment + start)


def _batch(chunk: _Chunk, columns: list[str]) -> pa.RecordBatch:
    check_mates(chunk.mates)
    fragments, mates = chunk.mates[0].records, len(chunk.mates)

    def column(name: str) -> pa.Array:
        match name:
            case "sample":
                return repeated(chunk.lane.sample, fragments * mates)
            case "lane":
                return repeated(chunk.lane.name, fragments * mates)
            case "fragment":
                return from_numbers(np.arange(fragments * mates) // mates + chunk.first_fragment)
            case "mate":
                return from_numbers(
                    np.tile(np.array([1, 2] if mates == 2 else [0], np.int8), fragments)
                )
            case "quality":
                return as_phred33(text_column(chunk.mates, name), chunk.encoding, chunk.mates)
        return text_column(chunk.mates, name)

    return pa.record_batch(list(map(column, columns)), columns)


def _explain(fault: Fault) -> str:
    read = f"read {fault.name}"
    match fault.code:
        case lines.NO_HEADER if fault.byte == ord(">"):
            return "a header starts with '>', as in FASTA. A FASTQ header starts with '@'."
        case lines.NO_HEADER:
            return f"expected a header that starts with '@', found {excerpt(fault.header)}."
        case lines.INCOMPLETE:
            return f"the file is truncated: it ends before {read} has a quality for every base."
        case lines.BAD_LETTER:
            hint = " Is its '+' line missing?" if fault.byte == ord("@") else ""
            return f"{read} has {fault.character} in its sequence.{hint}"
        case lines.BAD_QUALITY:
            return f"{read} has {fault.character} in its quality; only '!' to '~' are allowed."
        case lines.OTHER_TITLE:
            return f"the '+' line of {read} has another name than its header."
    amount = "fewer" if fault.code == lines.QUALITY_TOO_SHORT else "more"
    return f"{read} has {amount} qualities than its {fault.length} bases."
