"""Progress bars on a terminal's standard error, for work that turns out to be long."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gfdb.core.errors import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


PATIENCE_SECONDS = 0.5
_lock = threading.RLock()
_display: Progress | None = None


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the amount done so far."""
    due = time.monotonic() + PATIENCE_SECONDS
    task: TaskID | None = None
    on_terminal = sys.stderr is not None and sys.stderr.isatty()

    def report(done: int) -> None:
        nonlocal task
        if on_terminal and time.monotonic() > due:
            with _lock:
                display = _shown()
                task = (
                    display.add_task(printable(description), total=total) if task is None else task
                )
                display.update(task, completed=done)

    try:
        yield report
    finally:
        with _lock:
            if task is not None and _display and task in _display.task_ids:
                _display.remove_task(task)
                if not _display.tasks:
                    _display.stop()


def tracked[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    with progress(description, total) as report:
        for done, item in enumerate(items, 1):
            report(done)
            yield item


def clear_progress() -> None:
    """Give the terminal back, whatever work is unfinished."""
    with _lock:
        if _display:
            _display.stop()


def _start_afresh() -> None:
    """A forked process has neither the thread that draws, nor any that held the lock."""
    global _lock, _display
    _lock, _display = threading.RLock(), None


os.register_at_fork(after_in_child=_start_afresh)


def _shown() -> Progress:
    global _display
    if _display is None:
        from rich import console, progress

        _display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
    _display.start()
    return _display
