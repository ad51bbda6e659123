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
from typing import Any

from gfdb.core.allowance import container_cores
from gfdb.core.memory import affordable_threads

SPARE_ITEMS = 2  # queued beyond one per thread, so that a slow consumer leaves none idle
PATIENCE_SECONDS = 2.0  # for the pool to begin a piece of work
_END: Any = object()
_this_thread = threading.local()


def available_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return int(min(len(affinity(0)) if affinity else os.cpu_count() or 1, container_cores()))


def thread_count() -> int:
    """How many threads the current work may use."""
    if hasattr(_this_thread, "is_in_pool"):
        return 1  # whatever limit a stream brings along: the pool must not wait for itself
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


def limited[Item](items: Iterable[Item], threads: int | None) -> Iterator[Item]:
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
    return ThreadPoolExecutor(threads, "gfdb", setattr, (_this_thread, "is_in_pool", True))


os.register_at_fork(after_in_child=_pool.cache_clear)


class _Queue:
    """One stream's pieces of work in the pool, whose results are taken in order.

    Every thread of the pool may be reading, through polars or DuckDB, the very stream that waits
    for it. So a consumer that has waited long does unbegun work itself, until the pool is back.
    """

    def __init__(self, threads: int) -> None:
        self._threads, self._patience = threads, PATIENCE_SECONDS
        self.pending: deque[tuple[Future[Any], Callable[[], Any]]] = deque()

    def put(self, work: Callable[..., Any], *arguments: Any) -> None:
        task = functools.partial(work, *arguments)
        self.pending.append((_pool(self._threads).submit(task), task))

    def take(self) -> Any:
        future, task = self.pending.popleft()
        if not (future.done() or future.running()):
            wait([future], self._patience)
        if not future.cancel():
            self._patience = PATIENCE_SECONDS
            return future.result()
        self._patience = 0
        with thread_limit(1):
            return task()


def parallel_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, in order, with only a few items in flight."""
    threads = thread_count()
    if threads == 1:
        yield from map(work, items)
        return
    queue = _Queue(threads)
    pending = queue.pending
    try:
        for item in items:
            queue.put(work, item)
            while pending and (len(pending) > threads + SPARE_ITEMS or pending[0][0].done()):
                yield queue.take()
        while pending:
            yield queue.take()
    finally:
        wait([future for future, _ in pending if not future.cancel()])


def for_each[Item](work: Callable[[Item], None], items: Iterable[Item]) -> None:
    for _ in parallel_map(work, items):
        pass


def prefetch[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Have the pool make each item of a serial stream while the one before is used."""
    threads = thread_count()
    if threads == 1:
        return items
    queue = _Queue(threads)
    queue.put(next, items, _END)
    return _follow(queue, items)


def _follow[Item](queue: _Queue, items: Iterator[Item]) -> Iterator[Item]:
    while (item := queue.take()) is not _END:
        queue.put(next, items, _END)
        yield item
