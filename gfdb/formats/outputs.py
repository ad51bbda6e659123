"""Writes a table where `-o` says: the suffix picks the format, and `{column}` splits it."""

import glob
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from xopen import xopen

from gfdb.core.columns import from_numbers, replace_column
from gfdb.core.errors import OptionError, StoreError, listing, log
from gfdb.core.executor import parallel_map
from gfdb.core.table import Batches, Table
from gfdb.formats.files import (
    BAM,
    BLAST,
    COMPRESSIONS,
    CRAM,
    CSV,
    FASTQ,
    FORMATS,
    GFA,
    GFF3,
    H5AD,
    HDF5,
    MTX,
    PARQUET,
    SAM,
    TSV,
    VCF,
    Format,
    format_by_suffix,
    stem,
)
from gfdb.store.provenance import Provenance
from gfdb.store.samples import Key, split_batch, split_table
from gfdb.store.spill import rereadable
from gfdb.store.staging import check_file_target, commit_file, staging
from gfdb.store.tables import check_target, store_table

_FIELD = re.compile(r"\{(\w+)\}")
_UNSAFE = re.compile(r"[/\\%\x00-\x1f]|^\.")


class Target(NamedTuple):
    """An output path, which may have `{column}` fields."""

    template: str

    @property
    def path(self) -> Path:
        return Path(self.template).expanduser()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(_FIELD.findall(self.template)))

    @property
    def format(self) -> Format:
        if self.path.is_dir() or self.template.endswith("/"):
            return PARQUET
        known = format_by_suffix(self.path)
        is_compressed = self.path.suffix.lower() in COMPRESSIONS
        has_suffix = is_compressed or re.fullmatch(r"\.[a-zA-Z]+|\.h5ad", self.path.suffix)
        if (known == PARQUET and is_compressed) or (has_suffix and not known):
            suffixes = listing(
                (format.suffixes[0] for format in FORMATS if format not in (CRAM, HDF5)), most=30
            )
            raise OptionError(
                f"cannot tell what to write to {self.template}. Use one of {suffixes}, "
                "or end the name with / for a folder of parts."
            )
        if known == CRAM or (known == BAM and is_compressed):
            raise OptionError(f"gfdb cannot write {self.template}. Use .bam, .sam or .sam.gz.")
        if known == HDF5 or (known == H5AD and is_compressed):
            raise OptionError(f"gfdb cannot write {self.template}. Use .h5ad, .mtx or .mtx.gz.")
        return known or PARQUET

    def filled(self, key: Key) -> Path:
        """The path for some values of the columns. No value can reach another folder."""
        values = {
            name: _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", str(value)) or "%00"
            for name, value in zip(self.columns, key, strict=True)
        }
        return Path(_FIELD.sub(lambda match: values[match[1]], self.template)).expanduser()

    def beside(self, result: str) -> "Target":
        """Where a further result goes: `pca.parquet` gives `pca_loadings.parquet`."""
        name = self.path.name
        base = stem(self.path) if format_by_suffix(self.path) else name
        suffix = ".tsv" if self.format.kind else name.removeprefix(base)
        return Target(str(self.path.with_name(f"{base}_{result}{suffix}")))

    def check(self, overwrite: bool) -> None:
        """Refuse now what would be refused after the work."""
        check = check_target if self.format == PARQUET else check_file_target
        if self.template in ("", "-"):
            raise OptionError(
                "the output needs a path; without -o, a table goes to standard output."
            )
        if not self.columns:
            check(self.path, overwrite)


def write_table(
    table: Table, target: Target, provenance: Provenance, overwrite: bool
) -> list[Path]:
    """Write a table whole or not at all, and return the paths written."""
    target.check(overwrite)
    if missing := [name for name in target.columns if name not in table.columns]:
        raise OptionError(f"{target.template} splits by {missing[0]}, but there is no such column.")
    if target.format.kind in ("reads", "sequences"):
        from gfdb.formats.mapped_reads import as_reads

        table = as_reads(table)
    if target.format == PARQUET:
        written = _store(table, target, provenance, overwrite)
    elif target.format in (SAM, BAM):
        written = _export_mappings(table, target, overwrite)
    elif target.format.kind == "matrix":
        written = _export_matrices(table, target, overwrite)
    elif target.format == VCF:
        written = _export_variants(table, target, overwrite)
    elif text := _whole_text(target.format):
        written = _export_whole(table, target, overwrite, text, partial(_packed, target=target))
    else:
        written = _export(table, target, overwrite)
    if target.columns:
        pattern = "*".join(map(glob.escape, _FIELD.split(str(target.path))[::2]))
        others = sorted(set(map(Path, glob.glob(pattern))) - set(written))  # noqa: PTH207
        if others and overwrite:
            log.warning(f"not of this table, and left as they were: {listing(others)}")
        if not written:
            log.warning(f"the table is empty, so nothing was written to {target.template}.")
    return written


def _whole_text(format: Format) -> Callable[[Table], Iterable[Any]] | None:
    """What makes a file's text, if that depends on all of its rows."""
    if format == GFA:
        from gfdb.formats.gfa import gfa_text

        return gfa_text
    if format.kind == "tree":
        from gfdb.formats.newick import newick_text

        return newick_text
    if format.kind == "distances":
        from gfdb.formats.phylip import phylip_text

        return phylip_text
    return None


def _parts(table: Table, target: Target) -> dict[Path, Table]:
    parts = split_table(table, target.columns) if target.columns else {(): (table, 0)}
    tables = (part for part, _ in parts.values())
    return dict(zip(_distinct_paths(target, list(parts)), tables, strict=True))


def _store(table: Table, target: Target, provenance: Provenance, overwrite: bool) -> list[Path]:
    tables = _parts(table, target)
    for path in tables:
        check_target(path, overwrite)
    for path, part in tables.items():
        store_table(part, path, provenance, overwrite)
    return list(tables)


def _export_mappings(table: Table, target: Target, overwrite: bool) -> list[Path]:
    """Each file has a header of its own, so the table is split first."""
    from gfdb.formats.sam_export import sam_text, write_bam

    tables = _parts(table, target)
    indexes: dict[Path, str] = {}
    for path in tables:
        check_file_target(path, overwrite)
    with _staging_for(target) as stage:
        staged = {path: stage / str(number) for number, path in enumerate(tables)}
        for path, part in tables.items():
            if target.format == BAM:
                indexes[path] = write_bam(part, staged[path])
                continue
            header, batches, encode = sam_text(part)
            with staged[path].open("xb") as file:
                file.write(_packed(header, target))
                file.writelines(parallel_map(lambda b: _packed(encode(b), target), batches))  # noqa: B023
        for path, file_path in staged.items():
            # An old index would misread the new file, so it goes first.
            for suffix in (".bai", ".csi") if path in indexes else ():
                Path(f"{path}{suffix}").unlink(missing_ok=True)
                if path.exists():
                    path.with_suffix(suffix).unlink(missing_ok=True)
            commit_file(file_path, path, overwrite)
            if suffix := indexes.get(path, ""):
                commit_file(Path(f"{file_path}{suffix}"), Path(f"{path}{suffix}"), True)
    return list(tables)


def _export_matrices(table: Table, target: Target, overwrite: bool) -> list[Path]:
    """An MTX file is committed after the lists of names beside it."""
    from gfdb.core.matrices import load_matrix
    from gfdb.formats.matrix_export import list_paths, write_matrix_market
    from gfdb.formats.matrix_hdf5 import as_anndata

    tables = _parts(table, target)
    files = {path: [*(list_paths(path) if target.format == MTX else []), path] for path in tables}
    everything = [file for own in files.values() for file in own]
    for file in everything:
        check_file_target(file, overwrite)
    with _staging_for(target) as stage:
        staged = {file: stage / str(number) for number, file in enumerate(everything)}
        for path, part in tables.items():
            if target.format == MTX:
                places = [staged[file] for file in files[path]]
                write_matrix_market(load_matrix(part), places, partial(_packed, target=target))
            else:
                as_anndata(load_matrix(part)).write_h5ad(staged[path])
        for path in tables if target.format == MTX else ():
            path.resolve().unlink(missing_ok=True)  # old values must never meet new names
        for file, staged_file in staged.items():
            commit_file(staged_file, file, overwrite)
    return list(tables)


def _export_variants(table: Table, target: Target, overwrite: bool) -> list[Path]:
    """`.vcf.gz` is BGZF, which bcftools can index."""
    from gfdb.formats import bgzf
    from gfdb.formats.vcf import vcf_text

    if COMPRESSIONS.get(target.path.suffix.lower()) == "gz":
        return _export_whole(table, target, overwrite, vcf_text, bgzf.compress, bgzf.END)
    return _export_whole(table, target, overwrite, vcf_text, partial(_packed, target=target))


def _export_whole(
    table: Table,
    target: Target,
    overwrite: bool,
    text: Callable[[Table], Iterable[Any]],
    pack: Callable[[Any], Any],
    end: bytes = b"",
) -> list[Path]:
    """For formats whose text depends on all of a file's rows."""
    tables = _parts(table, target)
    for path in tables:
        check_file_target(path, overwrite)
    with _staging_for(target) as stage:
        for number, part in enumerate(tables.values()):
            with (stage / str(number)).open("xb") as file:
                file.writelines(parallel_map(pack, text(part)))
                file.write(end)
        for number, path in enumerate(tables):
            commit_file(stage / str(number), path, overwrite)
    return list(tables)


class TextEncoding(NamedTuple):
    header: bytes
    batches: Batches
    encode: Callable[[pa.RecordBatch], Any]


def text_encoding(table: Table, format: Format, split_by: list[str]) -> TextEncoding:
    from gfdb.formats.delimited import encode_header, encode_rows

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
        header = encode_header(table.columns, separator)
        return TextEncoding(header, table.batches(), lambda rows: encode_rows(rows, separator))
    from gfdb.formats.records import encode_fasta, encode_fastq

    needed = ["name", "sequence", *["quality"] * (format == FASTQ)]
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


def _packed(data: Any, target: Target) -> Any:
    """Each piece is a compressed stream of its own, so that threads can share the work."""
    compression: Any = COMPRESSIONS.get(target.path.suffix.lower())
    if not compression:
        return data
    packed = io.BytesIO()
    with xopen(packed, "wb", format=compression, threads=0) as stream:
        stream.write(data)
    return packed.getbuffer()


def _staging_for(target: Target) -> AbstractContextManager[Path]:
    fixed_folder = Path(_FIELD.split(str(target.path))[0] + "x")
    return staging(fixed_folder if target.columns else target.path)


def _export(table: Table, target: Target, overwrite: bool) -> list[Path]:
    header, batches, encode = text_encoding(table, target.format, target.columns)
    pack = partial(_packed, target=target)

    def pieces(batch: pa.RecordBatch) -> list[tuple[Key, Any]]:
        return [(key, pack(encode(rows))) for key, rows in split_batch(batch, target.columns)]

    def all_pieces() -> Iterator[tuple[Key, Any]]:
        if not target.columns:
            yield (), b""
        for some in parallel_map(pieces, batches):
            yield from some

    with _staging_for(target) as stage:
        staged: dict[Key, Path] = {}
        for key, piece in all_pieces():
            if key not in staged:
                check_file_target(target.filled(key), overwrite)
                staged[key] = stage / str(len(staged))
                staged[key].write_bytes(pack(header) if header or not len(piece) else b"")
            with staged[key].open("ab") as file:
                file.write(piece)
        paths = _distinct_paths(target, list(staged))
        for path, file_path in zip(paths, staged.values(), strict=True):
            commit_file(file_path, path, overwrite)
    return paths


def _distinct_paths(target: Target, keys: list[Key]) -> list[Path]:
    paths: dict[Path, Key] = {}
    for key in keys:
        if (other := paths.setdefault(target.filled(key), key)) != key:
            raise StoreError(f"{other} and {key} would both be written to {target.filled(key)}.")
    return list(paths)
