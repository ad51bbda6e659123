"""FASTA files as a sequences table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gfdb.core.columns import offsets_of, repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import excerpt, listing
from gfdb.core.executor import parallel_map, prefetch
from gfdb.core.parameters import Paths
from gfdb.core.progress import tracked
from gfdb.core.schemas import kinds
from gfdb.core.table import Batches, Sample, Table
from gfdb.formats.blocks import Block, Fault, read_blocks, text_column
from gfdb.formats.cuts import WHOLE, estimated_length, runs
from gfdb.formats.files import FASTA, file_size, find_files, sample_names
from gfdb.kernels.formats import lines
from gfdb.kernels.formats.fasta import scan_fasta


@operation(lazy=True)
def read_fasta(source: Paths, *, sample: str | None = None) -> Table:
    """Read FASTA files as a sequences table.

    Each file is a sample, named by its stem, or by its folder where stems repeat.

    Args:
        source: Files, globs, folders, or `-` for standard input; plain or compressed.
        sample: One sample name for all the files.

    Example:
        read_fasta('genome.fa')
    """
    return fasta_table(find_files(source, [FASTA]), listing(source, 2), sample)


def fasta_table(files: list[Path], label: str, sample: str | None = None) -> Table:
    by_sample: dict[str, list[Path]] = {}
    for name, file in sorted(zip(sample_names(files), files, strict=True)):
        by_sample.setdefault(name if sample is None else sample, []).append(file)

    def sample_of(name: str, own: list[Path]) -> Sample:
        named, sizes = [(name, file) for file in own], list(map(file_size, own))

        def cuts(count: int) -> list[Table]:
            found = runs(own, sizes, count, _letters_in)
            return [_table([(name, file)], label, run) for file, run in found]

        return Sample(name, _table(named, label), sum(sizes), {"": tuple(own)}, cuts)

    samples = [sample_of(name, own) for name, own in by_sample.items()]
    whole = _table([(name, file) for name, own in by_sample.items() for file in own], label)
    return replace(whole, samples=lambda: samples)


def _table(files: list[tuple[str, Path]], label: str, run: range = WHOLE) -> Table:
    """Each file is given with its sample's name."""

    def scan(columns: list[str]) -> Batches:
        blocks = (
            (name, block)
            for name, file in tracked(files, f"reading {label}", len(files))
            for block in prefetch(_blocks(file, run))
        )
        return parallel_map(lambda named: _batch(*named, columns), blocks)

    return Table(kinds()["sequences"].schema, scan, label)


def _blocks(file: Path, run: range) -> Iterator[Block]:
    """The records that start in a run of the letters. Blocks end where a worker's memory says."""
    before = 0
    for block in read_blocks(file, scan_fasta, _explain):
        starts = before + offsets_of(block.spans[lines.LENGTH])
        first, stop = np.searchsorted(starts[:-1], [run.start, run.stop])
        if first < stop:
            yield block.part(first, stop)
        if (before := starts[-1]) >= run.stop:
            return


def _letters_in(file: Path) -> int:
    blocks = _blocks(file, WHOLE)
    return estimated_length(
        file, ((int(block.spans[lines.LENGTH].sum()), block.file_bytes) for block in blocks)
    )


def _batch(sample: str, block: Block, columns: list[str]) -> pa.RecordBatch:
    arrays = [
        repeated(sample, block.records) if name == "sample" else text_column([block], name)
        for name in columns
    ]
    return pa.record_batch(arrays, columns)


def _explain(fault: Fault) -> str:
    if fault.code == lines.NO_HEADER:
        hint = " Is this FASTQ?" if fault.byte == ord("@") else ""
        return f"expected a header that starts with '>', found {excerpt(fault.header)}.{hint}"
    hint = " Were two files joined without a line break?" if fault.byte == ord(">") else ""
    return f"{fault.name} has {fault.character} in its sequence.{hint}"
