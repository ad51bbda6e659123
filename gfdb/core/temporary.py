"""This process's folder in TMPDIR. It goes when the process does, or else with the next one."""

import fcntl
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from gfdb.core.errors import StoreError

PREFIX, LOCK = "gfdb-spills-", "lock"  # a file, as NFS does not share the locks of folders
_folders: dict[tuple[int, Path], Path] = {}


def _root() -> Path:
    """`tempfile` alone would pass over a TMPDIR that it cannot use, and miss a later change."""
    return Path(os.environ.get("TMPDIR") or tempfile.gettempdir()).absolute()


@contextmanager
def spill_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"cannot keep temporary files in {_root()}: {error.strerror}. "
            "Set TMPDIR to a folder that you can write to and that has room."
        ) from None


def temporary_folder() -> Path:
    key = os.getpid(), _root()
    if key not in _folders or not _folders[key].exists():
        with spill_errors():
            _folders[key] = _make(key[1])
        _clear_abandoned(key[1])
    return _folders[key]


def _make(root: Path) -> Path:
    while True:  # another process may take it for abandoned before it is locked
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=root))
        with suppress(FileNotFoundError):
            lock = (folder / LOCK).open("ab")
            with suppress(OSError):  # where there are no locks, nothing counts as abandoned
                fcntl.flock(lock, fcntl.LOCK_EX)
            if (folder / LOCK).exists():
                # Unlike `atexit`, this runs after Ctrl-C in the shell too.
                weakref.finalize(lock, _remove, folder, lock, os.getpid())
                return folder
            lock.close()


def _remove(folder: Path, lock: IO[bytes], owner: int) -> None:
    lock.close()
    if os.getpid() == owner:  # and not a fork of it
        shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(root: Path) -> None:
    """A lock dies with its process."""
    for folder in root.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                with (folder / LOCK).open("ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
