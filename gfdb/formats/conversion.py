"""`convert`: any readable format to any writable one; into a folder, sample by sample."""

import hashlib
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gfdb.core.catalog import catalog
from gfdb.core.errors import BatchError, GfdbError, OptionError, StoreError, listing
from gfdb.core.table import Sample, Table
from gfdb.core.workers import Workers
from gfdb.formats.files import (
    CSV,
    FASTA,
    FASTQ,
    PARQUET,
    TSV,
    file_size,
    format_of,
    is_piped,
    shown,
)
from gfdb.formats.inputs import open_files, resolve_paths
from gfdb.formats.matrix_parts import Reading
from gfdb.formats.outputs import write_table
from gfdb.formats.targets import Target
from gfdb.store.copies import copied_by, write_samples
from gfdb.store.folder import (
    check_folder_target,
    commit_parts,
    commit_table,
    committed_parts,
    epoch_of,
    own_parts,
)
from gfdb.store.parquet_reader import ParquetFile
from gfdb.store.provenance import Provenance
from gfdb.store.staging import refuse_existing, staging
from gfdb.store.tables import is_single_file

COMMIT_SHARE = 0.2  # of the time at most: a commit lists the folder, which may be slow or large


class Outcome(NamedTuple):
    sample: str
    status: str  # converted, unchanged or failed
    rows: int | None
    layout: str

    def __str__(self) -> str:
        rows = "" if self.rows is None else f", {self.rows:,} rows"
        return f"{self.sample}: {self.status}{rows} ({self.layout})"


def convert_paths(
    sources: Sequence[str],
    target: Target,
    options: Mapping[str, Any],
    overwrite: bool,
    report: Callable[[Outcome], None],
    workers: Workers | None = None,
) -> list[Path]:
    """`options` are those of the readers that were set. `report` hears of each sample."""
    options = {name: value for name, value in options.items() if value is not None}
    is_folder = target.format == PARQUET and not target.columns and not is_single_file(target.path)
    table = _open(sources, options, target, fail_late=is_folder)
    if "reference" in options:
        options["reference"] = options["reference"].label
    samples = table.samples() if not table.parquet_files else None
    provenance = Provenance("convert", options, {"source": table.label})
    if samples and is_folder:
        _convert_samples(samples, target.path, provenance, overwrite, report, workers)
        return [target.path]
    if workers:
        table = copied_by(workers, table)
    written = write_table(table, target, provenance, overwrite)
    for sample in samples or []:
        report(Outcome(sample.name, "converted", None, _layout(sample)))
    return written


def with_reference(mappings: Table, reference: Table | None) -> Table:
    if reference is None:
        return mappings
    from gfdb.formats.sam import add_sam_header

    return add_sam_header(mappings, reference)


def _open(
    sources: Sequence[str], options: Mapping[str, Any], target: Target, fail_late: bool
) -> Table:
    for_matrix = options.keys() & Reading._fields or target.format.kind == "matrix"
    kinds = ["matrix"] if for_matrix else []
    format, files = (FASTQ, []) if "sheet" in options else resolve_paths(sources, kinds)
    if target.format.kind == "distances" and format in (CSV, TSV):
        return _read_with("read_distances", files, options)
    if for_matrix or format.kind == "matrix" or _is_matrix_text(files):
        return _read_with("read_matrix", files, options)
    options = dict(options)
    reference = options.pop("reference", None)
    if format.kind == "mappings" and options.keys() <= {"sample"}:
        from gfdb.formats.sam import sam_table

        return sam_table(files, listing(sources, 2), reference, fail_late=fail_late, **options)
    if reference and format.kind:
        raise OptionError(f"reference cannot be set for {format.name} input.")
    if not options:
        return with_reference(open_files(format, files, listing(sources, 2)), reference)
    if format not in (FASTQ, FASTA):
        raise OptionError(f"{listing(options)} cannot be set for {format.name} input.")
    return _read_with(f"read_{format.name.lower()}", files or list(sources), options)


def _read_with(name: str, sources: Sequence[str | Path], options: Mapping[str, Any]) -> Table:
    reader = catalog()[name].load()
    table: Table = reader.function(**reader.bind([sources], options))
    return table


def _is_matrix_text(files: Sequence[Path]) -> bool:
    if not files or format_of(files[0]) not in (CSV, TSV):
        return False
    from gfdb.formats.matrix_plan import is_plainly_matrix

    return is_plainly_matrix(files[0])


def _convert_samples(
    samples: list[Sample],
    folder: Path,
    provenance: Provenance,
    overwrite: bool,
    report: Callable[[Outcome], None],
    workers: Workers | None,
) -> None:
    epoch = epoch_of(folder)
    stored = _stored_samples(folder, samples[0].table, overwrite)
    if stored is None and not overwrite:
        raise refuse_existing(folder)
    kept = {} if overwrite else stored or {}
    parts = len({_key(sample.name) for sample in samples} | kept.keys())
    owners = {
        file["path"]: key for key, part in kept.items() for file in part.footer.provenance["files"]
    }
    failures: dict[str, str] = {}

    def fail(sample: Sample, error: GfdbError) -> None:
        failures[sample.name] = str(error)
        report(Outcome(sample.name, "failed", None, _layout(sample)))

    wanted = []
    for sample in samples:
        key, own = _key(sample.name), replace(provenance, files=_fingerprints(sample), parts=parts)
        try:
            if any(owners.get(file["path"], key) != key for file in own.files or []):
                raise StoreError("the table has these files as another sample; use --overwrite.")
            if key in kept and _is_current(kept[key], own):
                rows = kept[key].metadata.num_rows
                report(Outcome(sample.name, "unchanged", rows, _layout(sample)))
            else:
                wanted.append((sample, own))
        except GfdbError as error:
            fail(sample, error)

    # Samples are committed as they come, except that an old table is replaced in one step.
    replacing = overwrite and bool(own_parts(folder))
    waiting: dict[str, Path] = {}
    with staging(folder, shared=bool(workers)) as stage:
        due = 0.0
        for sample, written in write_samples(wanted, stage, workers):
            if isinstance(written, GfdbError):
                fail(sample, written)
                continue
            waiting[_key(sample.name)], rows = written
            if not replacing and (start := time.monotonic()) >= due:
                commit_parts(folder, waiting, epoch)
                waiting, due = {}, start + (time.monotonic() - start) / COMMIT_SHARE
            report(Outcome(sample.name, "converted", rows, _layout(sample)))
        if replacing and not failures:
            commit_table(folder, waiting, overwrite=True)
        elif stored is not None and (waiting or stored):  # what failed keeps its old rows
            commit_parts(folder, waiting, epoch)
    if failures:
        raise BatchError(_summary(failures, len(samples), stored is not None, folder), failures)


def _summary(failures: dict[str, str], samples: int, others_kept: bool, folder: Path) -> str:
    if samples == 1:
        return next(iter(failures.values()))
    rest = "The others are in" if others_kept else "Nothing was changed in"
    causes = "".join(f"\n  {sample}: {error}" for sample, error in sorted(failures.items()))
    count = f"{len(failures)} of {samples} samples failed."
    return f"{count} {rest} {folder}; mend these and run again.{causes}"


def _stored_samples(folder: Path, like: Table, overwrite: bool) -> dict[str, ParquetFile] | None:
    """The parts of a table that `convert` can add to, or none if this is no such table."""
    if not own_parts(folder):
        check_folder_target(folder, overwrite)
        return {}
    try:
        files = {key: ParquetFile(path) for key, path in committed_parts(folder).items()}
    except StoreError:
        if overwrite:
            return None
        raise
    fits = all(
        file.schema == like.schema and "files" in file.footer.provenance for file in files.values()
    )
    return files if fits else None


def _is_current(part: ParquetFile, wanted: Provenance) -> bool:
    """Whether a stored sample came from these very files. Refuses to drop other files' reads."""
    old, new = part.footer.provenance["files"], wanted.files or []
    same_options = _parsing(part.footer.provenance["options"]) == _parsing(wanted.options)
    if same_options and [file["version"] for file in old] == [file["version"] for file in new]:
        return True
    if lost := {file["path"] for file in old} - {file["path"] for file in new}:
        raise StoreError(
            f"the table has this sample already, from other files ({listing(sorted(lost), 2)}). "
            "Convert all of a sample's files in one call, or replace the table with --overwrite."
        )
    return False


def _parsing(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in options.items()
        if name not in ("sheet", "sample", "reference")
    }


def _fingerprints(sample: Sample) -> list[dict[str, str]]:
    """Each file's path, and what changes when its content does but not when it is moved."""

    def fingerprint(lane: str, file: Path) -> dict[str, str]:
        changed = file.exists() and file.stat().st_mtime_ns
        # No two pipes are the same source, whatever they are called.
        path = f"{shown(file)} at {changed}" if is_piped(file) else str(file.resolve())
        return {"path": path, "version": f"{lane} {file.name} {file_size(file)} {changed}"}

    sources = sample.sources or {}
    return [fingerprint(lane, file) for lane, files in sources.items() for file in files]


def _key(sample: str) -> str:
    readable = re.sub(r"[^\w.-]", "_", sample, flags=re.ASCII)[:60]
    return f"{readable}.{hashlib.sha256(sample.encode()).hexdigest()[:8]}"


def _layout(sample: Sample) -> str:
    lanes = (
        (f"lane {lane}: " if lane else "") + " + ".join(map(shown, files))
        for lane, files in (sample.sources or {}).items()
    )
    return listing(lanes, most=8)
