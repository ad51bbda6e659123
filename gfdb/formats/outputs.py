"""Writes tables where `-o` says, whole or not at all."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import cast

from gfdb.core.errors import OptionError, StoreError, listing, log
from gfdb.core.table import Table
from gfdb.formats.exports import Staged, stage_output
from gfdb.formats.files import PARQUET
from gfdb.formats.targets import Target
from gfdb.store.parts import workshop
from gfdb.store.provenance import Provenance
from gfdb.store.spread import Spread, shared
from gfdb.store.staging import commit_file, staging, sync
from gfdb.store.tables import commit_stored, stage_table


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
            is_spread = isinstance(table.scan, Spread)
            stage = stages.enter_context(staging(target.anchor, shared=is_spread))
            make = _stage_on_workers if is_spread else stage_output
            made.append(make(table, target, stage, provenance, overwrite))
            for file in (file for output in made[-1] for file in output.files):
                sync(file)
        return [_commit(*pair, overwrite) for pair in zip(made, targets, strict=True)]


def _stage_on_workers(
    table: Table, target: Target, stage: Path, provenance: Provenance, overwrite: bool
) -> list[Staged]:
    if target.format == PARQUET and not target.columns:
        return [Staged(target.path, stage_table(table, target.path, stage / "table", provenance))]
    workers, stored = cast(Spread, table.scan).workers, shared(table)
    samples = stored.samples() if "sample" in target.columns else None
    target = target._replace(folder=os.getcwd())  # noqa: PTH109

    def export(rows: Table) -> list[Staged]:
        with workshop(stage) as (folder, hand_over):
            made = stage_output(rows, target, folder, provenance, overwrite)
            return [output.with_files(hand_over) for output in made]

    work = [partial(export, rows) for rows in [one.table for one in samples or ()] or [stored]]
    outputs = [output for some in workers.map(work, "exporting") for output in some]
    for path, uses in Counter(output.path for output in outputs).most_common(1):
        if uses > 1:
            raise StoreError(f"{uses} samples would be written to {path}.")
    return outputs


def _commit(outputs: list[Staged], target: Target, overwrite: bool) -> list[Path]:
    for path, files, lists, indexes in outputs:
        if target.format == PARQUET:
            commit_stored(files, path, overwrite)
        else:
            commit_file(files[0], path, overwrite, lists or {}, indexes or {})
    written = [output.path for output in outputs]
    if target.columns and overwrite and (others := _others(target, written)):
        log.warning(f"not of this table, and left as they were: {listing(others)}")
    if not written:
        log.warning(f"the table is empty, so nothing was written to {target.template}.")
    return written


def _others(target: Target, written: list[Path]) -> list[Path]:
    own = {path.absolute() for path in written}
    return [path for path in target.existing() if path.absolute() not in own]
