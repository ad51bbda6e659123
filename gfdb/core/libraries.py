"""Settings that libraries keep for the whole process, and that callers on any thread share."""

import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from gfdb.core.executor import thread_count


class _Shared:
    """A setting at the lowest level that any caller asks for, until the last of them leaves."""

    def __init__(self, setting: Callable[[int], AbstractContextManager[Any]]) -> None:
        self._setting, self._applied = setting, ExitStack()
        self._level: int | None = None
        self._asked: list[tuple[int, int]] = []  # a level, and the thread that asks for it
        self._lock = threading.RLock()
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._forget_other_threads,
        )

    @contextmanager
    def at(self, level: int) -> Iterator[None]:
        request = level, threading.get_ident()
        try:
            with self._lock:
                self._asked.append(request)
                self._apply()
            yield
        finally:
            with self._lock:
                if request in self._asked:
                    self._asked.remove(request)
                self._apply()

    def _apply(self) -> None:
        level = min(self._asked)[0] if self._asked else None
        if level != self._level:
            self._applied.close()
            self._level = level
            if level is not None:
                self._applied.enter_context(self._setting(level))

    def _forget_other_threads(self) -> None:
        self._asked = [asked for asked in self._asked if asked[1] == threading.get_ident()]
        self._lock.release()
        self._apply()


@functools.cache
def _loaded(api: str, has_sklearn: bool = False) -> list[Any]:
    """Only a library that is loaded can be limited. scikit-learn brings the only OpenMP."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api=api).lib_controllers)


def _limited(libraries: list[Any], threads: int) -> ExitStack:
    usual = ExitStack()
    for library in libraries:
        usual.callback(_set_threads, library, library.num_threads)
        _set_threads(library, threads)
    return usual


def _set_threads(library: Any, threads: int) -> None:
    """threadpoolctl would heed only the first thread that ever set OpenBLAS."""
    give_up_control = getattr(library, "clear_controlling_thread", lambda force: None)
    give_up_control(force=True)
    library.set_num_threads(threads)
    give_up_control(force=True)


_blas = _Shared(lambda threads: _limited(_loaded("blas"), threads))
_silence = _Shared(lambda _: warnings.catch_warnings(action="ignore"))


@contextmanager
def library_threads(threads: int | None = None) -> Iterator[None]:
    """Keep BLAS to the current budget, or to `threads`. Import scikit-learn first, if it is used.

    OpenMP, whose setting is each thread's own, gets one: with more, it hangs after a fork.
    """
    import scipy.linalg  # noqa: F401

    openmp = _loaded("openmp", "sklearn" in sys.modules)
    with _blas.at(threads or thread_count()), _limited(openmp, 1):
        yield


def without_warnings() -> AbstractContextManager[None]:
    """For libraries that warn of what gfdb checks itself, such as slow convergence."""
    return _silence.at(0)
