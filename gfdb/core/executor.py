"""The one pool of threads.

The consumer's thread drives every generator and hands finished pieces of work to the pool, so a
whole pipeline keeps to one thread budget. Within a piece of work, everything runs in line.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from gfdb.core.allowance import container_cores
from gfdb.core.memory import affordable_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

SPARE_ITEMS = 2  # queued beyond one per thread, so that a slow consumer leaves none idle
_END: Any = object()
_this_thread = threading.local()


def available_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return int(min(len(affinity(0)) if affinity else os.cpu_count() or 1, container_cores()))


def thread_count() -> int:
    """How many threads the current work may use."""
    wanted = getattr(_this_thread, "limit", None) or available_cores()
    return 1 if wanted == 1 else min(wanted, affordable_threads())


class thread_limit:
    """A context with at most so many threads. Scalars enter it too often for a generator's cost."""

    def __init__(self, threads: int | None) -> None:
        self._threads = threads

    def __enter__(self) -> None:
        self._before = getattr(_this_thread, "limit", None)
        _this_thread.limit = self._threads or self._before

    def __exit__(self, *_: object) -> None:
        _this_thread.limit = self._before


def limited(items: Iterable[Item], threads: int | None) -> Iterator[Item]:
    """Keep a lazy stream to a thread limit, whichever thread comes to read it."""
    iterator = iter(items)
    while True:
        with thread_limit(threads):
            item = next(iterator, _END)
        if item is _END:
            return
        yield item


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "gfdb", setattr, (_this_thread, "limit", 1))


os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, in order, with only a few items in flight."""
    threads = thread_count()
    if threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(_pool(threads).submit(work, item))
            while pending and (len(pending) > threads + SPARE_ITEMS or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def for_each(work: Callable[[Item], None], items: Iterable[Item]) -> None:
    for _ in parallel_map(work, items):
        pass


@contextmanager
def library_threads(threads: int | None = None) -> Iterator[None]:
    """Keep BLAS and OpenMP to the current budget, or to `threads`. Import the library first."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(threads or thread_count()):
        yield


def prefetch(items: Iterator[Item]) -> Iterator[Item]:
    """Have the pool make each item of a serial stream while the one before is used."""
    threads = thread_count()
    if threads == 1:
        return items
    return _follow(_pool(threads), items, _pool(threads).submit(next, items, _END))


def _follow(pool: ThreadPoolExecutor, items: Iterator[Item], coming: Future[Any]) -> Iterator[Item]:
    while (item := coming.result()) is not _END:
        coming = pool.submit(next, items, _END)
        yield item
