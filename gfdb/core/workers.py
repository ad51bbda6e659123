"""The other executor: Dask's workers, which have the same files as this process.

Dask places tasks, and repeats those of a worker that dies. So a task gives its files names of its
own, and only names and small values come back.
"""

import itertools
import logging
import math
import os
import pickle
import queue
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from gfdb.core import tasks
from gfdb.core.errors import ClusterError, GfdbError, OptionError, log
from gfdb.core.memory import MEGABYTE
from gfdb.core.progress import progress

LEAST_CUT_BYTES = 16 * MEGABYTE  # of a sample's input; less is not worth a task's start
CONNECT_SECONDS, PATIENCE_SECONDS = 10, 5
PAUSED = (
    "every worker is short of memory, and starts no task until it has more. If this lasts, add a "
    "worker, or begin again with more memory for each."
)
_chosen = threading.local()


class Workers:
    """`scratch` gives a folder that all of them see. `threads` bounds each task."""

    def __init__(self, client: Any, scratch: Callable[[], Path], threads: int | None) -> None:
        self._client, self.scratch, self._threads = client, tasks.once(scratch), threads
        self._said: set[tasks.Notice] = set()

    def _cores(self) -> list[int]:
        if not (cores := self._client.nthreads()):
            log.info("waiting for a worker to join.")
            self._client.wait_for_workers(1)
        return list(cores.values()) or self._cores()

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return sum(self._cores())

    @property
    def count(self) -> int:
        return len(self._cores())

    def cuts_for(self, sizes: Sequence[int]) -> list[int]:
        """Into how many tasks to cut each piece of work, so that no core is idle."""
        even = max(sum(sizes) / self.slots, LEAST_CUT_BYTES)
        return [max(round(size / even), 1) for size in sizes]

    def map[Result](self, work: Sequence[Callable[[], Result]], doing: str) -> list[Result]:
        return [result for _, result in sorted(self.as_done(work, doing), key=lambda one: one[0])]

    def leading[Item](self, work: Callable[[], Iterable[Item]]) -> Callable[[], list[Item]]:
        """A task within which `work` can hand out tasks of its own."""
        folder, threads = self.scratch(), self._threads

        def lead() -> list[Item]:
            from distributed import get_client

            with using(_FromTask(get_client(), lambda: folder, threads)):
                return list(work())

        return lead

    def as_done[Result](
        self, work: Sequence[Callable[[], Result]], doing: str
    ) -> Iterator[tuple[int, Result]]:
        """Each function's number and result."""
        cores = self._cores()
        threads = 1 if len(work) >= sum(cores) else self._threads
        packed = [tasks.pack(one, threads, math.ceil(len(work) / len(cores))) for one in work]
        futures = self._client.map(tasks.runner(), packed, pure=False)
        done: queue.Queue[int] = queue.Queue()
        for number, future in enumerate(futures):
            future.add_done_callback(lambda _, number=number: done.put(number))
        try:
            with progress(doing, len(work)) as report:
                for count in range(len(work)):
                    number = self._next(done)
                    yield number, self._result(futures[number])
                    report(count + 1)
        finally:
            if unfinished := [future for future in futures if not future.done()]:
                self._client.cancel(unfinished)

    def _next(self, done: queue.Queue[int]) -> int:
        while True:
            with suppress(queue.Empty):
                return done.get(timeout=PATIENCE_SECONDS)
            self._cores()  # which says so if all are gone
            states = self._client.scheduler_info(n_workers=-1)["workers"].values()
            if {state["status"] for state in states} == {"paused"}:
                self._say([(logging.WARNING, PAUSED)])

    def _say(self, notices: Iterable[tasks.Notice]) -> None:
        for notice in notices:
            if notice not in self._said:
                self._said.add(notice)
                log.log(*notice)

    def _result(self, future: Any) -> Any:
        from distributed import CancelledError, KilledWorker

        try:
            answer = future.result()
        except KilledWorker:
            raise ClusterError(
                "every worker that took one of the tasks died, as when it needs more memory than "
                "they have. Give each worker more, or fewer threads."
            ) from None
        except CancelledError:
            raise ClusterError("the scheduler was lost, or has cancelled the work.") from None
        future.release()  # or the death of its worker would have it done again
        if isinstance(answer, str):
            raise ClusterError(f"{answer} Install the same version everywhere.")
        result, notices = pickle.loads(answer)
        self._say(notices)
        return result


class _FromTask(Workers):
    """As one of their tasks sees them. While it waits, its core is free for what it waits for."""

    def as_done[Result](
        self, work: Sequence[Callable[[], Result]], doing: str
    ) -> Iterator[tuple[int, Result]]:
        from distributed import worker_client

        with worker_client():
            yield from super().as_done(work, doing)


@contextmanager
def connected(
    scheduler: Any, scratch: Callable[[], Path], threads: int | None
) -> Iterator[Workers]:
    """`scheduler` is an address, a scheduler file, or a Dask client or cluster."""
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError(
            "scheduler needs the extra cluster: pip install 'gfdb[cluster]'."
        ) from None
    with ExitStack() as stack:
        if not isinstance(client := scheduler, Client):
            stack.callback(_close, client := _connect(Client, scheduler))
        if client.status != "running":
            raise ClusterError("the Dask client is closed.")
        try:
            yield Workers(client, scratch, threads)
        except OSError as error:
            if type(error).__name__ != "CommClosedError" and client.status == "running":
                raise
            raise ClusterError("the scheduler was lost.") from None
        finally:
            if client.status == "running":
                with suppress(Exception):  # the work's own outcome matters more
                    client.run(tasks.forget, on_error="ignore")


def _connect(client_class: Any, scheduler: Any) -> Any:
    if isinstance(scheduler, str | os.PathLike):
        text = os.fspath(scheduler)
        is_address = re.fullmatch(r"(\w+://)?[\w.:\[\]-]+:\d+", text)
        if not is_address and not Path(text).is_file():
            raise OptionError("scheduler must be an address, as tcp://HOST:8786, or its JSON file.")
        where = {"address" if is_address else "scheduler_file": text}
    elif hasattr(scheduler, "scheduler_address"):
        where = {"address": (text := scheduler.scheduler_address), "security": scheduler.security}
    else:
        raise OptionError(f"scheduler must be an address or a Dask client, not {type(scheduler)}.")
    try:
        return client_class(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except GfdbError:
        raise
    except Exception as error:  # each protocol has its own
        raise ClusterError(f"cannot reach the Dask scheduler at {text}: {error}.") from None


def _close(client: Any) -> None:
    from distributed.utils import silence_logging_cmgr

    with silence_logging_cmgr(logging.CRITICAL):  # if the scheduler is lost, it logs a traceback
        client.close()


def current_workers() -> Workers | None:
    """Those that the operation now being set up is to run on."""
    return getattr(_chosen, "workers", None)


@contextmanager
def using(workers: Workers | None) -> Iterator[None]:
    before, _chosen.workers = current_workers(), workers
    try:
        yield
    finally:
        _chosen.workers = before


def in_runs[Item, Result](
    work: Callable[[Sequence[Item]], Iterable[Result]], items: Sequence[Item], doing: str
) -> Iterable[Result]:
    """What `work` gives. Each worker, if any, takes a run of the items on all its threads."""
    if not (workers := current_workers()) or not items:
        return work(items)
    count = min(workers.count, len(items))
    runs = (items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count))
    results = workers.map([partial(lambda run: list(work(run)), run) for run in runs], doing)
    return itertools.chain.from_iterable(results)


def on_worker[Result](work: Callable[[], Result]) -> Result:
    """Do something that reads a table: on a worker, if there are any."""
    workers = current_workers()
    return workers.map([work], "preparing")[0] if workers else work()
