"""What a forked process inherits: locks that nobody will release, and pools without threads."""

import ctypes
import functools
import multiprocessing
import os
import sys
import threading
import time
import weakref
from contextlib import ExitStack
from typing import Any

from gfdb.core.errors import GfdbError

POLARS_PATIENCE_SECONDS = 3.0
_FIRST_PROCESS = os.getpid()
_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_forking = threading.local()


def keep_in_children(owner: Any) -> None:
    """Never free this in a forked process, where it would wait for threads that are not there."""
    _owners[id(owner)] = owner


def _before() -> None:
    """Let other threads finish compiling, and hold on to what their ends would free."""
    _forking.owners = [reference() for reference in _owners.valuerefs()]
    _forking.locks = ExitStack()
    if lock := getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None):
        _forking.locks.enter_context(lock)


def _after() -> None:
    _forking.locks.close()
    del _forking.owners


def _after_in_child() -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_forking.owners))  # even past the interpreter's end
    _after()


os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after_in_child)


def require_polars(job: str, remedy: str = "") -> None:
    """Refuse work that needs polars' threads where a fork has lost them: it would never end."""
    if os.getpid() == _FIRST_PROCESS and multiprocessing.parent_process() is None:
        return
    trial, deadline = _polars_trial(os.getpid())
    trial.join(deadline - time.monotonic())
    if trial.is_alive():
        raise GfdbError(
            f"{job} needs polars, which stops working in a process forked from one that used it. "
            f"Start processes with multiprocessing.get_context('spawn'){remedy}."
        )


@functools.cache
def _polars_trial(process: int) -> tuple[threading.Thread, float]:
    """polars has no way to ask whether its threads are alive."""
    import polars as pl

    trial = threading.Thread(target=pl.LazyFrame({"one": [1]}).sum().collect, daemon=True)
    trial.start()
    return trial, time.monotonic() + POLARS_PATIENCE_SECONDS
