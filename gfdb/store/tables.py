"""A stored table: one Parquet file, or a folder of parts."""

from collections.abc import Sequence
from pathlib import Path

from gfdb.core.table import Table
from gfdb.store.folder import check_folder_target, commit_table, committed_parts
from gfdb.store.parquet_writer import write_parquet
from gfdb.store.provenance import Provenance
from gfdb.store.spread import Spread
from gfdb.store.staging import check_file_target, commit_file, staging


def is_single_file(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq") and not path.is_dir()


def table_files(path: Path) -> list[Path]:
    """A table's files. Where a folder has no parts of gfdb's, any Parquet files in it count."""
    if not path.is_dir():
        return [path]
    own = committed_parts(path)
    return list(own.values()) if own else sorted(path.glob("[!._]*.parquet"))


def check_target(target: Path, overwrite: bool) -> None:
    (check_file_target if is_single_file(target) else check_folder_target)(target, overwrite)


def store_table(table: Table, target: Path, provenance: Provenance, overwrite: bool) -> None:
    """Write a table whole or not at all."""
    check_target(target, overwrite)
    with staging(target, shared=isinstance(table.scan, Spread)) as stage:
        commit_stored(stage_table(table, target, stage / "table", provenance), target, overwrite)


def stage_table(table: Table, target: Path, staged: Path, provenance: Provenance) -> list[Path]:
    """Write the table's files: one at `staged`, or those of workers beside that."""
    if not isinstance(table.scan, Spread):
        write_parquet(table, staged, provenance)
        return [staged]
    if is_single_file(target):
        return [table.scan.write_one(staged.parent, provenance)]
    return table.scan.write(staged.parent, provenance)


def commit_stored(staged: Sequence[Path], target: Path, overwrite: bool) -> None:
    """Make staged Parquet files, in their order, the table at `target`."""
    if is_single_file(target):
        [file] = staged
        commit_file(file, target, overwrite)
    else:
        commit_table(target, {f"{n:06}": file for n, file in enumerate(staged)}, overwrite)
