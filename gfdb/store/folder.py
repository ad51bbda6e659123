"""A table as a folder of parts, whose names alone tell which of them make up the table.

A part is `part-KEY-eEPOCH-TOKEN-ofCOUNT-rREVISION.parquet`. A write of the whole table starts an
epoch, which counts once it has COUNT keys. `convert` then adds or revises one key at a time. The
table is the newest whole epoch, with the highest revision of each key.
"""

import functools
import os
import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gfdb.core.errors import StoreError
from gfdb.store.staging import locked, refuse_existing, sync

_NAME = re.compile(r"part-([\w.-]+)-e(\d+)-([0-9a-f]{8})-of(\d+)-r(\d+)\.parquet", re.ASCII)


class Part(NamedTuple):
    epoch: int
    token: str
    total: int
    key: str
    revision: int

    @property
    def name(self) -> str:
        return f"part-{self.key}-e{self.epoch}-{self.token}-of{self.total}-r{self.revision}.parquet"


@functools.lru_cache(maxsize=1 << 16)
def _parse(name: str) -> Part | None:
    match = _NAME.fullmatch(name)
    return match and Part(int(match[2]), match[3], int(match[4]), match[1], int(match[5]))


def own_parts(folder: Path) -> list[Part]:
    """All of gfdb's parts in a folder, oldest first; those of unfinished commits too."""
    names = os.listdir(folder) if folder.is_dir() else ()  # noqa: PTH208 (paths are slow to make)
    return sorted(filter(None, map(_parse, names)))


def _current(parts: list[Part]) -> dict[str, Part]:
    epochs: dict[tuple[int, str, int], dict[str, Part]] = {}
    for part in parts:
        epochs.setdefault(part[:3], {})[part.key] = part
    whole = [keys for (_, _, total), keys in epochs.items() if len(keys) >= total]
    return whole[-1] if whole else {}


def committed_parts(folder: Path) -> dict[str, Path]:
    """The table's files by key; none if the folder has no parts of gfdb's."""
    parts = own_parts(folder)
    if parts and not _current(parts):
        with locked(folder):  # a commit may be under way
            parts = own_parts(folder)
    current = _current(parts)
    if parts and not current:
        raise StoreError(
            f"{folder} is missing parts: its last write made {parts[-1].total}. "
            "Restore them, or write the table again with --overwrite."
        )
    return {key: folder / part.name for key, part in current.items()}


def check_folder_target(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise StoreError(f"{folder} is a file, and cannot be replaced by a folder of parts.")
    if not overwrite and folder.exists() and any(folder.glob("[!.]*")):
        raise refuse_existing(folder)
    if not own_parts(folder) and any([*folder.glob("*.parquet"), *folder.glob("[!.]*/*.parquet")]):
        raise StoreError(f"{folder} holds other tables, which gfdb will not remove or mix with.")


def commit_table(folder: Path, staged: Mapping[str, Path], overwrite: bool) -> None:
    """Make the staged files, by key, the folder's whole table."""
    for path in staged.values():
        sync(path)
    folder.mkdir(exist_ok=True)
    with locked(folder):
        check_folder_target(folder, overwrite)
        old = own_parts(folder)
        epoch, token = old[-1].epoch + 1 if old else 1, uuid.uuid4().hex[:8]
        new = {Part(epoch, token, len(staged), key, 1): path for key, path in staged.items()}
        _publish(folder, new, old)
    sync(folder)
    sync(folder.absolute().parent)


def commit_part(folder: Path, key: str, staged: Path) -> None:
    """Add a key to the folder's table, or replace its part. Sync the folder after the last."""
    sync(staged)
    folder.mkdir(exist_ok=True)
    with locked(folder):
        parts = own_parts(folder)
        current = _current(parts)
        sibling = next(iter(current.values()), Part(1, uuid.uuid4().hex[:8], 1, key, 0))
        part = sibling._replace(
            key=key, revision=current[key].revision + 1 if key in current else 1
        )
        outdated = [old for old in parts if old.key == key or current.get(old.key) != old]
        _publish(folder, {part: staged}, outdated)


def _publish(folder: Path, new: Mapping[Part, Path], old: list[Part]) -> None:
    try:
        for part, path in new.items():
            path.rename(folder / part.name)
    except BaseException:
        _remove(folder, list(new))
        raise
    if old:
        sync(folder)  # the new names must be safe before the old ones go
        _remove(folder, old)


def _remove(folder: Path, parts: list[Part]) -> None:
    for part in parts:
        (folder / part.name).unlink(missing_ok=True)


def drop_table(folder: Path) -> None:
    """Remove gfdb's parts, and the folder too if nothing else is in it."""
    with locked(folder):
        _remove(folder, own_parts(folder))
    with suppress(OSError):
        folder.rmdir()
