"""FASTA files as a sequences table."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from gfdb.core.columns import repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import excerpt, listing
from gfdb.core.executor import parallel_map, prefetch
from gfdb.core.parameters import Paths
from gfdb.core.progress import tracked
from gfdb.core.schemas import kinds
from gfdb.core.table import Batches, Sample, Table
from gfdb.formats.blocks import Block, Fault, read_blocks, text_column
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

    def table(names: list[str]) -> Table:
        wanted = [(name, file) for name in names for file in by_sample[name]]  # all a worker needs

        def scan(columns: list[str]) -> Batches:
            blocks = (
                (name, block)
                for name, file in tracked(wanted, f"reading {label}", len(wanted))
                for block in prefetch(read_blocks(file, scan_fasta, _explain))
            )
            return parallel_map(lambda named: _batch(*named, columns), blocks)

        return Table(kinds()["sequences"].schema, scan, label)

    samples = [
        Sample(name, table([name]), sum(map(file_size, own)), {"": tuple(own)})
        for name, own in by_sample.items()
    ]
    return replace(table(list(by_sample)), samples=lambda: samples)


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
