"""Writes tables where `-o` says, whole or not at all."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from gfdb.core.errors import OptionError, listing, log
from gfdb.core.table import Table
from gfdb.formats.exports import Staged, stage_output
from gfdb.formats.files import PARQUET
from gfdb.formats.targets import Target
from gfdb.store.provenance import Provenance
from gfdb.store.staging import commit_file, staging, sync
from gfdb.store.tables import commit_stored


def write_table(
    table: Table, target: Target, provenance: Provenance, overwrite: bool
) -> list[Path]:
    """Returns the paths written."""
    return write_tables([table], [target], provenance, overwrite)[0]


def write_tables(
    tables: Sequence[Table], targets: Sequence[Target], provenance: Provenance, overwrite: bool
) -> list[list[Path]]:
    """No file is put in place until all are safe on the disk."""
    outputs = list(zip(tables, targets, strict=True))
    for table, target in outputs:
        target.check(overwrite)
        if missing := [name for name in target.columns if name not in table.columns]:
            raise OptionError(
                f"{target.template} splits by {missing[0]}, but there is no such column."
            )
    with ExitStack() as stages:
        made = []
        for table, target in outputs:
            stage = stages.enter_context(staging(target.anchor))
            made.append(stage_output(table, target, stage, provenance, overwrite))
            for file in (file for output in made[-1] for file in output.files):
                sync(file)
        return [_commit(*pair, overwrite) for pair in zip(made, targets, strict=True)]


def _commit(outputs: list[Staged], target: Target, overwrite: bool) -> list[Path]:
    for path, files, lists, indexes in outputs:
        if target.format == PARQUET:
            commit_stored(files, path, overwrite)
        else:
            commit_file(files[0], path, overwrite, lists or {}, indexes or {})
    written = [output.path for output in outputs]
    if target.columns and overwrite and (others := sorted({*target.existing()} - {*written})):
        log.warning(f"not of this table, and left as they were: {listing(others)}")
    if not written:
        log.warning(f"the table is empty, so nothing was written to {target.template}.")
    return written
