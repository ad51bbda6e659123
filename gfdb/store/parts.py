"""Parquet files that tasks leave in a shared folder."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gfdb.core.paths import S3Path
from gfdb.core.table import Table
from gfdb.store.parquet_writer import join_parquet, write_parquet
from gfdb.store.provenance import Provenance
from gfdb.store.staging import move, staging, sync, writing

INTERMEDIATE = Provenance("intermediate")


@contextmanager
def workshop(folder: Path) -> Iterator[tuple[Path, Callable[[Path], Path]]]:
    """A new folder on disk, and a function that hands one of its files over to `folder`."""

    def hand_over(file: Path) -> Path:
        if not isinstance(folder, S3Path):
            sync(file)
            return file
        move(file, shared := folder / uuid.uuid4().hex)
        return shared

    if isinstance(folder, S3Path):
        with staging(folder) as local:
            yield local, hand_over
    else:
        with writing(folder.parent):
            (local := folder / uuid.uuid4().hex).mkdir()
            yield local, hand_over


def write_part(table: Table, folder: Path, provenance: Provenance) -> tuple[Path, int]:
    """The new file, and how many rows it has."""
    with workshop(folder) as (local, hand_over):
        rows = write_parquet(table, local / "part", provenance)
        return hand_over(local / "part"), rows


def join_parts(parts: list[Path], like: Table, folder: Path, provenance: Provenance) -> Path:
    """One file of the rows of `like`, which `parts` hold in their order."""
    with workshop(folder) as (local, hand_over):
        join_parquet(parts, like, local / "part", provenance)
        return hand_over(local / "part")
