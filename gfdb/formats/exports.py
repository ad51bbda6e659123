"""Makes the files of an output in a folder, from which they are then committed."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, replace_column
from gfdb.core.errors import log
from gfdb.core.executor import parallel_map
from gfdb.core.table import Batches, Table
from gfdb.formats.files import (
    BAM,
    BLAST,
    COMPRESSIONS,
    CSV,
    FASTQ,
    GFA,
    GFF3,
    MTX,
    PARQUET,
    SAM,
    TSV,
    VCF,
    Format,
)
from gfdb.formats.targets import Target
from gfdb.store.parquet_writer import write_parquet
from gfdb.store.provenance import Provenance
from gfdb.store.samples import Key, split_batch, split_table
from gfdb.store.spill import rereadable
from gfdb.store.staging import Beside, check_file_target
from gfdb.store.tables import check_target


class Staged(NamedTuple):
    """What is to appear at `path`: one file, or the parts of a folder."""

    path: Path
    files: list[Path]
    lists: Beside | None = None
    indexes: Beside | None = None

    def with_files(self, moved: Callable[[Path], Path]) -> Staged:
        lists, indexes = (
            {place: file and moved(file) for place, file in (beside or {}).items()}
            for beside in (self.lists, self.indexes)
        )
        return Staged(self.path, list(map(moved, self.files)), lists, indexes)


def stage_output(
    table: Table, target: Target, folder: Path, provenance: Provenance, overwrite: bool
) -> list[Staged]:
    format = target.format
    if format.kind in ("reads", "sequences"):
        from gfdb.formats.mapped_reads import as_reads

        table = as_reads(table)
    if format != PARQUET and format.kind not in _MADE_WHOLE:
        return _export(table, target, folder, overwrite)
    parts = split_table(table, target.columns) if target.columns else {(): (table, 0)}
    paths = target.paths(list(parts))
    for path in paths:
        for place in [*_lists_of(path, format), path]:
            (check_target if format == PARQUET else check_file_target)(place, overwrite)
    staged = [Staged(path, [folder / str(number)]) for number, path in enumerate(paths)]
    return [
        _make(part, output, format, provenance)
        for (part, _), output in zip(parts.values(), staged, strict=True)
    ]


# Files that depend on all of their rows, if only for a header: the table is split first.
_MADE_WHOLE = ("mappings", "matrix", "variants", "unitigs", "tree", "distances")


def _make(table: Table, output: Staged, format: Format, provenance: Provenance) -> Staged:
    [file], pack = output.files, partial(_packed, path=output.path)
    if format == BAM:
        return _make_bam(table, output)
    if format.kind == "matrix":
        return _make_matrix(table, output, format)
    if format == PARQUET:
        write_parquet(table, file, provenance)
        return output
    with file.open("xb") as stream:
        if format == SAM:
            from gfdb.formats.sam_export import sam_text

            header, batches, encode = sam_text(table)
            stream.write(pack(header))
            stream.writelines(parallel_map(lambda batch: pack(encode(batch)), batches))
        elif format == VCF and COMPRESSIONS.get(output.path.suffix.lower()) == "gz":
            from gfdb.formats import bgzf  # which bcftools can index

            stream.writelines(parallel_map(bgzf.compress, _whole_text(table, format)))
            stream.write(bgzf.END)
        else:
            stream.writelines(parallel_map(pack, _whole_text(table, format)))
    return output


def _whole_text(table: Table, format: Format) -> Iterable[Any]:
    if format == VCF:
        from gfdb.formats.vcf import vcf_text

        return vcf_text(table)
    if format == GFA:
        from gfdb.formats.gfa import gfa_text

        return gfa_text(table)
    if format.kind == "tree":
        from gfdb.formats.newick import newick_text

        return newick_text(table)
    from gfdb.formats.phylip import phylip_text

    return phylip_text(table)


def _make_bam(table: Table, output: Staged) -> Staged:
    from gfdb.formats.sam_export import write_bam

    path, [file] = output.path, output.files
    made = write_bam(table, file)
    indexes: dict[Path, Path | None] = {}
    for suffix in ".bai", ".csi":  # an old index would misread the new file
        if path.exists():
            indexes[path.with_suffix(suffix)] = None
        indexes[path.with_name(path.name + suffix)] = (
            Path(f"{file}{made}") if suffix == made else None
        )
    return output._replace(indexes=indexes)


def _lists_of(path: Path, format: Format) -> list[Path]:
    if format != MTX:
        return []
    from gfdb.formats.matrix_export import list_paths

    return list_paths(path)


def _make_matrix(table: Table, output: Staged, format: Format) -> Staged:
    from gfdb.core.matrices import load_matrix
    from gfdb.formats.anndata_objects import as_anndata
    from gfdb.formats.matrix_export import write_matrix_market

    [file] = output.files
    lists = {place: Path(f"{file}-{n}") for n, place in enumerate(_lists_of(output.path, format))}
    if format == MTX:
        pack = partial(_packed, path=output.path)
        write_matrix_market(load_matrix(table), [*lists.values(), file], pack)
    else:
        as_anndata(load_matrix(table)).write_h5ad(file)
    return output._replace(lists=lists)


class TextEncoding(NamedTuple):
    header: bytes
    batches: Batches
    encode: Callable[[pa.RecordBatch], Any]


def text_encoding(table: Table, format: Format, split_by: list[str]) -> TextEncoding:
    from gfdb.formats.delimited_export import encode_header, encode_rows

    if format == BLAST:
        from gfdb.formats.blast import blast_columns, check_hits

        return TextEncoding(
            b"", check_hits(table).batches(), lambda hits: encode_rows(blast_columns(hits), "\t")
        )
    if format.kind == "features":
        from gfdb.formats.feature_export import check_features, feature_encoder

        table = rereadable(check_features(table))
        header = b"##gff-version 3\n" if format == GFF3 else b""
        return TextEncoding(header, table.batches(), feature_encoder(table, format))
    if format in (TSV, CSV):
        separator = "," if format == CSV else "\t"
        header = encode_header(table.columns, separator, defuse=True)
        return TextEncoding(
            header, table.batches(), partial(encode_rows, separator=separator, defuse=True)
        )
    from gfdb.formats.records import encode_fasta, encode_fastq, with_samples_apart

    needed = ["name", "sequence", *["quality"] * (format == FASTQ)]
    if format != FASTQ and "fragment" not in table.columns and "sample" not in split_by:
        table = with_samples_apart(table.require("reads", *needed))
    table = table.require("reads", *needed, *["comment"] * ("comment" in table.columns))
    batches = (
        _in_step(table, "mate" in split_by) if "fragment" in table.columns else table.batches()
    )
    return TextEncoding(b"", batches, encode_fastq if format == FASTQ else encode_fasta)


def _in_step(reads: Table, mates_apart: bool) -> Batches:
    """Reads in pair order. In files of mates, one without its partner would shift the rest."""
    from gfdb.store.fragments import fragments

    if mates_apart and not reads.is_sorted:
        reads = rereadable(reads)
        mates = {
            mate for batch in reads.batches(["mate"]) for mate in batch[0].unique().to_pylist()
        }
        mates_apart = {1, 2} <= mates
    orphans = 0
    for batch, firsts in fragments(reads):
        if mates_apart:
            mate = np.zeros(len(batch), np.int8)
            mate[firsts], mate[firsts + 1] = 1, 2
            orphans += int((mate != batch["mate"].to_numpy()).sum())
            batch = replace_column(batch, "mate", from_numbers(mate))
        yield batch
    if orphans:
        log.warning(f"{orphans:,} reads have lost their mates, and were written as mate 0.")


def _packed(data: Any, path: Path) -> Any:
    """Each piece is a compressed stream of its own, so that threads can share the work."""
    compression: Any = COMPRESSIONS.get(path.suffix.lower())
    if not compression:
        return data
    from xopen import xopen

    packed = io.BytesIO()
    with xopen(packed, "wb", format=compression, threads=0) as stream:
        stream.write(data)
    return packed.getbuffer()


def _export(table: Table, target: Target, folder: Path, overwrite: bool) -> list[Staged]:
    """Rows go to their files as they come."""
    header, batches, encode = text_encoding(table, target.format, target.columns)
    pack = partial(_packed, path=target.path)

    def pieces(batch: pa.RecordBatch) -> list[tuple[Key, Any]]:
        return [(key, pack(encode(rows))) for key, rows in split_batch(batch, target.columns)]

    def all_pieces() -> Iterator[tuple[Key, Any]]:
        if not target.columns:
            yield (), b""
        for some in parallel_map(pieces, batches):
            yield from some

    files: dict[Key, Path] = {}
    for key, piece in all_pieces():
        if key not in files:
            check_file_target(target.filled(key), overwrite)
            files[key] = folder / str(len(files))
            files[key].write_bytes(pack(header) if header or not len(piece) else b"")
        with files[key].open("ab") as file:
            file.write(piece)
    paths = target.paths(list(files))
    return [Staged(path, [file]) for path, file in zip(paths, files.values(), strict=True)]
