"""Output is made out of sight, and renamed into place when it is whole."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gfdb.core.errors import StoreError

STAGE_PREFIX = ".gfdb-staging-"


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Hold a folder's lock, which dies with the process. Gives whether it was had."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            had = True
        except OSError:  # taken, or a file system without locks
            had = False
        yield had
    finally:
        os.close(descriptor)


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, gone afterwards. It also clears what killed runs left."""
    real = target.resolve()
    parent = real if real.is_mount() else real.parent  # a rename cannot leave its file system
    stage = parent / f"{STAGE_PREFIX}{uuid.uuid4().hex}"
    try:
        with ExitStack() as stack:
            parent.mkdir(parents=True, exist_ok=True)
            with locked(parent):
                _clear_abandoned(parent)
                stage.mkdir()
                stack.enter_context(locked(stage))
            stack.callback(shutil.rmtree, stage, ignore_errors=True)
            yield stage
    except OSError as error:
        raise StoreError(f"cannot write {target}: {error.strerror or error}.") from None


def _clear_abandoned(parent: Path) -> None:
    for stage in parent.glob(f"{STAGE_PREFIX}*"):
        with suppress(OSError), locked(stage, wait=False) as abandoned:
            if abandoned:
                shutil.rmtree(stage)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def refuse_existing(target: Path) -> StoreError:
    return StoreError(f"{target} exists already. Use --overwrite (overwrite=True) to replace it.")


def check_file_target(target: Path, overwrite: bool) -> None:
    if target.is_dir():
        raise StoreError(f"{target} is a folder, and cannot be replaced by a file.")
    if target.exists() and not overwrite:
        raise refuse_existing(target)


def commit_file(staged: Path, target: Path, overwrite: bool) -> None:
    real = target.resolve()
    sync(staged)
    real.parent.mkdir(parents=True, exist_ok=True)
    with locked(real.parent):
        check_file_target(target, overwrite)
        if real.exists():
            shutil.copymode(real, staged)
        staged.replace(real)
    sync(real.parent)
