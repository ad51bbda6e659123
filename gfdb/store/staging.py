"""Output is made out of sight, and put in place when it is whole."""

import fcntl
import os
import shutil
import time
import uuid
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import MappingProxyType

from gfdb.core.errors import StoreError
from gfdb.core.paths import S3Path, storage
from gfdb.core.temporary import temporary_folder

STAGE_PREFIX, LOCK = ".gfdb-staging-", ".gfdb-lock"
ABANDONED_SECONDS = 7 * 24 * 3600  # in S3 no lock tells whether a stage's run is alive
Beside = Mapping[Path, Path | None]  # files by their places; none for one that is only removed
NOTHING: Beside = MappingProxyType({})


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Hold a folder's lock, which dies with the process. Gives whether it was had.

    It is that of a file, as machines that share a folder over NFS do not share the folder's own.
    """
    with ExitStack() as stack:
        had = False
        with suppress(OSError):  # taken, or a file system without locks, or no right to write
            while not (had or isinstance(folder, S3Path)):
                had = _lock(folder / LOCK, wait, stack)
        yield had


def _lock(file: Path, wait: bool, stack: ExitStack) -> bool:
    """False if its last holder removed the file meanwhile."""
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    stack.callback(os.close, descriptor)
    with suppress(OSError):
        os.fchmod(descriptor, 0o666)  # for all who write in the folder, whatever the umask
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        if not isinstance(error, BlockingIOError):  # it is nobody's, as there are no locks
            stack.callback(_remove_lock, file)
        raise
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child would keep it
    with suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(descriptor), file.stat()):
            stack.callback(_remove_lock, file)
            return True
    return False


def _remove_lock(file: Path) -> None:
    with suppress(OSError):
        file.unlink()


@contextmanager
def staging(target: Path, shared: bool = False) -> Iterator[Path]:
    """A hidden folder beside `target`, gone afterwards. It also clears what killed runs left.

    For a target in S3 it is on this machine, unless it is to be `shared` with others.
    """
    real = target.resolve()
    if isinstance(real, S3Path):
        beside = real.parent if real.parts[2:] else real
        stage = _in_s3(beside) if shared else _on_disk(temporary_folder())
    else:  # a rename cannot leave its file system
        stage = _on_disk(real if real.is_mount() else real.parent)
    with writing(target), stage as folder:
        yield folder


@contextmanager
def writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot write {target}: {error.strerror or error}.") from None


@contextmanager
def _on_disk(parent: Path) -> Iterator[Path]:
    stage = parent / f"{STAGE_PREFIX}{uuid.uuid4().hex}"
    with ExitStack() as stack:
        make_folder(parent)
        stack.callback(weakref.finalize(stack, _discard, stage, os.getpid()))  # also at exit
        with locked(parent):
            for other in parent.glob(f"{STAGE_PREFIX}*"):
                if _is_abandoned(other):
                    shutil.rmtree(other, ignore_errors=True)
            stage.mkdir()
            stack.enter_context(locked(stage))
        yield stage


def _is_abandoned(stage: Path) -> bool:
    with locked(stage, wait=False) as had:
        return had


def _discard(stage: Path, owner: int) -> None:
    """Out of reach first, lest a thread that is still at work commit what is left of it."""
    if os.getpid() == owner:
        with suppress(OSError):
            stage = stage.rename(f"{stage}-discarded")
        shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def _in_s3(parent: S3Path) -> Iterator[Path]:
    def remove(files: list[S3Path]) -> None:
        for file in files:
            file.unlink()

    for other in parent.glob(f"{STAGE_PREFIX}*"):
        files = list(other.descendants())
        if all(time.time() - file.stat().st_mtime_ns / 1e9 > ABANDONED_SECONDS for file in files):
            remove(files)
    stage = parent / f"{STAGE_PREFIX}{uuid.uuid4().hex}"
    try:
        yield stage
    finally:
        remove(list(stage.descendants()))


def make_folder(folder: Path) -> None:
    """With its parents, so that a power cut loses none of them."""
    if not isinstance(folder, S3Path) and not folder.exists():
        make_folder(folder.absolute().parent)
        folder.mkdir(exist_ok=True)
        sync(folder.absolute().parent)


def sync(path: Path) -> None:
    """An object is safe once S3 has taken it."""
    if not isinstance(path, S3Path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def move(staged: Path, target: Path, overwrite: bool = True) -> None:
    """Make a file appear whole. In S3, which has no locks, only S3 can tell that a name is free."""
    if not isinstance(target, S3Path):
        staged.replace(target)
        return
    try:
        if isinstance(staged, S3Path):
            condition = {} if overwrite else {"IfNoneMatch": "*"}
            storage().cp_file(str(staged), str(target), **condition)
        else:
            storage().put_file(
                str(staged), str(target), mode="overwrite" if overwrite else "create"
            )
    except FileExistsError:
        raise refuse_existing(target) from None
    staged.unlink()


def refuse_existing(target: Path) -> StoreError:
    return StoreError(f"{target} exists already. Use --overwrite (overwrite=True) to replace it.")


def check_file_target(target: Path, overwrite: bool) -> None:
    if target.is_dir():
        raise StoreError(f"{target} is a folder, and cannot be replaced by a file.")
    if not overwrite and target.exists():
        raise refuse_existing(target)


def commit_file(
    staged: Path, target: Path, overwrite: bool, lists: Beside = NOTHING, indexes: Beside = NOTHING
) -> None:
    """The file is never seen with another version's `lists` of names, or `indexes`."""
    real = target.resolve()
    for file in filter(None, [staged, *lists.values(), *indexes.values()]):
        sync(file)
    make_folder(real.parent)
    with locked(real.parent):
        check_file_target(target, overwrite)
        if not isinstance(real, S3Path) and real.exists():
            shutil.copymode(real, staged)
        for outdated in [*indexes, *[real] * bool(lists)]:
            outdated.unlink(missing_ok=True)
        for place, made in {**lists, real: staged, **indexes}.items():
            if made:
                move(made, place.resolve(), overwrite or place != real)
    sync(real.parent)
