"""A table as a folder of parts, whose names alone tell which of them make up the table.

A part is `part-KEY-eEPOCH-TOKEN-ofCOUNT-rREVISION.parquet`. A write of the whole table starts an
epoch, which counts once it has COUNT keys. `convert` then adds or revises one key at a time. The
table is the newest whole epoch, with the highest revision of each key. None of this needs a rename
or a lock, which S3 lacks.
"""

import functools
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gfdb.core.errors import StoreError
from gfdb.core.paths import names_in
from gfdb.store.staging import locked, make_folder, move, refuse_existing, sync

_NAME = re.compile(r"part-([\w.-]+)-e(\d+)-([0-9a-f]{8})-of(\d+)-r(\d+)\.parquet", re.ASCII)
Epoch = tuple[int, str, int]  # its number, token and count of keys
FIRST_EPOCH = 1, "0" * 8, 1  # writers that start one table key by key must agree on it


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


def is_part(name: str) -> bool:
    return _parse(name) is not None


def own_parts(folder: Path) -> list[Part]:
    """All of gfdb's parts in a folder, oldest first; those of unfinished commits too."""
    return sorted(filter(None, map(_parse, names_in(folder))))


def _current(parts: list[Part]) -> dict[str, Part]:
    epochs: dict[Epoch, dict[str, Part]] = {}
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
    # A listing takes time: one that a commit overtook may have missed new parts and old ones.
    while parts and (again := own_parts(folder)) != parts:
        parts = again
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
    with _committing(folder, staged, replaces=overwrite) as is_alone:
        check_folder_target(folder, overwrite)
        old = own_parts(folder)
        epoch, token = old[-1].epoch + 1 if old else 1, uuid.uuid4().hex[:8]
        new = {Part(epoch, token, len(staged), key, 1): path for key, path in staged.items()}
        try:
            _publish(folder, new)
        except BaseException:
            _remove(folder, list(new))
            raise
        # Of two writers without a lock, at least one sees the other here.
        if not (overwrite or is_alone or new.keys() == set(own_parts(folder))):
            _remove(folder, list(new))
            raise refuse_existing(folder)


def epoch_of(folder: Path) -> Epoch:
    return next((part[:3] for part in _current(own_parts(folder)).values()), FIRST_EPOCH)


def commit_parts(folder: Path, staged: Mapping[str, Path], epoch: Epoch) -> None:
    """Add keys to the table of this epoch, or replace their parts. Each key commits by itself."""
    with _committing(folder, staged, replaces=True):
        current = _current(own_parts(folder))
        if any(part[:3] != epoch for part in current.values()):
            raise StoreError(f"{folder} was replaced by another writer meanwhile; run again.")
        revisions = {key: current[key].revision + 1 if key in current else 1 for key in staged}
        _publish(folder, {Part(*epoch, key, revisions[key]): staged[key] for key in staged})


@contextmanager
def _committing(folder: Path, staged: Mapping[str, Path], replaces: bool) -> Iterator[bool]:
    """Gives whether this is the only writer. Afterwards, parts that no reader wants are removed."""
    for path in staged.values():
        sync(path)
    make_folder(folder)
    with locked(folder) as is_alone:
        yield is_alone
        sync(folder)  # the new names must be safe before the old ones go
        if not replaces:  # other parts are those of a later writer, which is about to withdraw them
            return
        parts = own_parts(folder)
        current = _current(parts)
        newest = next((part[:3] for part in current.values()), FIRST_EPOCH)
        spare = [part for part in parts if current.get(part.key) != part]
        # A later epoch that is not whole is a killed writer's or, without a lock, a live one's.
        _remove(folder, [part for part in spare if is_alone or part[:3] <= newest])


def _publish(folder: Path, new: Mapping[Part, Path]) -> None:
    for part, path in new.items():
        move(path, folder / part.name)


def _remove(folder: Path, parts: list[Part]) -> None:
    for part in parts:
        (folder / part.name).unlink(missing_ok=True)


def drop_table(folder: Path) -> None:
    """Remove gfdb's parts, and the folder too if nothing else is in it."""
    with locked(folder):
        _remove(folder, own_parts(folder))
    with suppress(OSError):
        folder.rmdir()
