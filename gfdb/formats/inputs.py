"""Opens paths of any readable format as one table."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from gfdb.core.columns import repeated
from gfdb.core.errors import FormatError, TableError, listing
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Table
from gfdb.formats.files import (
    BED,
    CSV,
    FASTA,
    FASTQ,
    H5AD,
    PARQUET,
    READABLE,
    TSV,
    Format,
    find_files,
    format_by_suffix,
    format_of,
    shown,
)
from gfdb.store.parquet_reader import ParquetFile, read_parquet


def resolve_paths(sources: Sequence[str], kinds: Sequence[str] = ()) -> tuple[Format, list[Path]]:
    """The files, and their one format. In a folder, `kinds` says which formats count."""
    kinds = [*kinds, *["mappings"] * ("reads" in kinds)]
    fitting = [format for format in READABLE if not kinds or format.kind in (None, *kinds)]
    files = find_files(sources, fitting)
    examples = {format_of(file): file for file in files}
    # Counts or edges without a header start as BED does, and an empty file as FASTQ.
    if {"matrix", "edges"} & {*kinds}:
        examples = {
            TSV if format in (BED, FASTQ) and not format_by_suffix(file) else format: file
            for format, file in examples.items()
        }
    if len({format.kind or format for format in examples}) > 1:
        mixed = " and ".join(f"{format.name} ({shown(file)})" for format, file in examples.items())
        raise FormatError(f"one table cannot be made of {mixed}. Choose one format.")
    format, example = next(iter(examples.items()))
    if format not in READABLE:
        raise FormatError(
            f"{shown(example)}: gfdb writes {format.name} files, but does not read them."
        )
    return format, files


def open_paths(sources: Sequence[str], kinds: Sequence[str] = ()) -> Table:
    if "lines" in kinds:
        from gfdb.formats.plain_text import open_text

        return open_text(sources)
    format, files = resolve_paths(sources, kinds)
    if "clusters" in kinds and format == H5AD:
        from gfdb.formats.matrix_hdf5 import read_observations

        return _concatenate(list(map(read_observations, files)), listing(sources, 2))
    if "distances" in kinds and format == TSV:
        from gfdb.formats.square import distances_in, is_mash

        if is_mash(files[0]):
            return distances_in(files)
    if "edges" in kinds and format in (CSV, TSV):
        from gfdb.formats.edge_list import has_edge_header, read_edge_list

        if "matrix" not in kinds or has_edge_header(files[0]):
            return _concatenate(list(map(read_edge_list, files)), listing(sources, 2))
    if "matrix" in kinds and format in (CSV, TSV):
        from gfdb.formats.matrix import open_matrix
        from gfdb.formats.matrix_plan import is_square, is_wide_text

        if is_wide_text(files[0]) and not ("distances" in kinds and is_square(files[0])):
            return open_matrix(format, files, listing(sources, 2))
    return open_files(format, files, listing(sources, 2))


def open_files(format: Format, files: list[Path], label: str) -> Table:
    # The readers are imported late, as most load numba.
    if format == FASTQ:
        from gfdb.formats.fastq import fastq_table
        from gfdb.formats.layout import lanes_from_names

        return fastq_table(lanes_from_names(files), label)
    if format == FASTA:
        from gfdb.formats.fasta import fasta_table

        return fasta_table(files, label)
    if format.kind == "mappings":
        from gfdb.formats.sam import sam_table

        return sam_table(files, label)
    if format.kind == "features":
        from gfdb.formats.features import features_table

        return features_table(files, label)
    if format.kind == "unitigs":
        from gfdb.formats.gfa import gfa_tables

        return gfa_tables(files, label).unitigs
    if format.kind == "tree":
        from gfdb.formats.newick import newick_table

        return newick_table(files, label)
    if format.kind == "distances":
        from gfdb.formats.square import distances_in

        return distances_in(files)
    if format.kind == "matrix":
        from gfdb.formats.matrix import open_matrix

        return open_matrix(format, files, label)
    if format == PARQUET:
        return _open_parquet(files, label)
    from gfdb.formats.delimited import read_delimited

    return _concatenate([read_delimited(file) for file in files], label)


def _open_parquet(files: list[Path], label: str) -> Table:
    whole = read_parquet(files, label)
    # Spark and DuckDB keep the columns that they split by in folder names, as `sample=A`.
    folders = [dict(_folder_values(file)) for file in files]
    names = [name for name in folders[0] if name not in whole.columns]
    if not names or ParquetFile(files[0]).footer.format_version:
        return whole
    schema = pa.schema([*((name, TEXT) for name in names), *whole.schema])

    def batches() -> Batches:
        for file, values in zip(files, folders, strict=True):
            for batch in read_parquet([file], label).batches(whole.columns):
                constants = [repeated(values.get(name, ""), len(batch)) for name in names]
                yield pa.record_batch([*constants, *batch.columns], schema)

    return Table.stream(schema, batches, label=label)


def _folder_values(file: Path) -> list[tuple[str, str]]:
    folders = itertools.takewhile(lambda folder: "=" in folder.name, file.parents)
    return [(name, unquote(value)) for name, _, value in (f.name.partition("=") for f in folders)]


def _concatenate(tables: list[Table], label: str) -> Table:
    try:
        rows = pa.concat_tables([table.collect() for table in tables], promote_options="permissive")
    except pa.ArrowException as error:
        raise TableError(f"{label} holds tables whose columns do not agree: {error}") from None
    return Table.of(rows, label=label)
