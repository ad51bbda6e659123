"""A function's way to a Dask worker, what runs around it there, and the way back."""

import io
import logging
import pickle
import threading
import uuid
import weakref
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from gfdb.core.errors import ClusterError, listing, log
from gfdb.core.executor import thread_limit
from gfdb.core.memory import limit_memory
from gfdb.core.paths import S3Path
from gfdb.core.version import __version__

Notice = tuple[int, str]

MOST_KEPT = 4  # values of `once` in a worker, should clients die before they clear them
_running = threading.local()


class Packed(NamedTuple):
    work: bytes
    needs: dict[str, int | None]  # the paths in it, and the size of each file
    threads: int | None  # by default, all of the worker's
    together: int  # how many such tasks a worker gets


def pack(work: Callable[[], Any], threads: int | None, together: int) -> bytes:
    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            is_local = isinstance(value, Path) and not isinstance(value, S3Path)
            if is_local and value.is_absolute() and value.exists():
                needs[str(value)] = _size(value)
            return super().reducer_override(value)

    needs: dict[str, int | None] = {}
    Packer(pickled := io.BytesIO()).dump(work)
    return pickle.dumps(Packed(pickled.getvalue(), needs, threads, together))


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None


def runner() -> Callable[[bytes], bytes | str]:
    """What a worker is given. It is sent as code, so that it can answer without this gfdb."""
    wanted = __version__

    def gfdb_task(packed: bytes) -> bytes | str:
        import importlib.util

        from distributed import get_worker

        worker, has = get_worker(), "no gfdb"
        if importlib.util.find_spec("gfdb"):
            has = f"gfdb {importlib.import_module('gfdb').__version__}"
        if has != f"gfdb {wanted}":
            return f"worker {worker.address} has {has}, and this is gfdb {wanted}."
        done: bytes = importlib.import_module("gfdb.core.tasks").run(packed, worker)
        return done

    return gfdb_task


def run(packed: bytes, worker: Any) -> bytes:
    """On a worker: the work's result, and its notices."""
    work, needs, threads, together = pickle.loads(packed)
    if unseen := [
        path for path, size in needs.items() if not Path(path).exists() or _size(Path(path)) != size
    ]:
        raise ClusterError(
            f"worker {worker.address} cannot see {listing(unseen, 3)}. Inputs and outputs must be "
            "in S3, or on a file system that all workers have at the same path."
        )
    if worker.memory_manager.memory_limit:
        limit_memory(worker.memory_manager.memory_limit)
    cores = worker.state.nthreads
    _running.share = 1 / min(together, cores)
    log.setLevel(logging.INFO)
    log.addHandler(notices := _Notices())
    try:
        with thread_limit(min(threads or cores, cores)):
            result = pickle.loads(work)()
    finally:
        log.removeHandler(notices)
    return bytes(cloudpickle.dumps((result, notices.kept)))


def memory_share() -> float | None:
    """In a task: how much of the worker's memory is its own."""
    return getattr(_running, "share", None)


class _Notices(logging.Handler):
    """Those of the thread that makes it and of the pool, but not of other tasks' own threads."""

    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.get_ident()
        self.kept: list[Notice] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread or str(record.threadName).startswith("gfdb"):
            self.kept.append((record.levelno, record.getMessage()))


class once[Result]:
    """A value too large to send, such as an index: each process that asks for it makes it once.

    A worker keeps it for later tasks or, without `is_kept`, only while a task has it.
    """

    def __init__(
        self, make: Callable[[], Result], is_kept: bool = True, token: str | None = None
    ) -> None:
        self._make, self._is_kept, self._token = make, is_kept, token or uuid.uuid4().hex
        self._made: list[Result] = []
        self._making = threading.Lock()

    def __call__(self) -> Result:
        with self._making:
            self._made = self._made or [self._make()]
        return self._made[0]

    def __reduce__(self) -> Any:
        return _received, (self._make, self._is_kept, self._token)


_in_use: weakref.WeakValueDictionary[str, once[Any]] = weakref.WeakValueDictionary()
_kept: deque[once[Any]] = deque(maxlen=MOST_KEPT)
_receiving = threading.Lock()


def _received(make: Callable[[], Any], is_kept: bool, token: str) -> once[Any]:
    with _receiving:
        value = _in_use.setdefault(token, once(make, is_kept, token))
        if is_kept and value not in _kept:
            _kept.append(value)
    return value


def forget() -> None:
    with _receiving:
        _kept.clear()
