"""Ends the process soon after Ctrl-C, also while a kernel or a query hears nothing of it."""

import atexit
import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import NoReturn

INTERRUPTED = 128 + signal.SIGINT
GRACE_SECONDS = 0.5  # for the main thread to unwind by itself
_leaving = threading.Lock()


def leave(status: int) -> NoReturn:
    """Remove staged and temporary files, but wait for no work, and free no memory piecemeal."""
    with _leaving:
        try:
            if status == INTERRUPTED:  # DuckDB's own exit function would wait for its query
                weakref.finalize._exitfunc()  # type: ignore[attr-defined]
            else:
                atexit._run_exitfuncs()
            sys.stderr.flush()
        finally:
            os._exit(status)


def watch_for_interrupts(report: Callable[[], int]) -> None:
    """Python runs handlers between the main thread's steps, but writes to this pipe at once."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told, warn_on_full_buffer=False)

    def watch() -> None:
        while os.read(heard, 1)[0] not in (signal.SIGINT, signal.SIGTERM):
            pass
        time.sleep(GRACE_SECONDS)
        if not _leaving.locked():
            leave(report())

    threading.Thread(target=watch, name="gfdb-interrupts", daemon=True).start()


def outlive_interrupts() -> None:
    """For a prompt, where Ctrl-C ends only the statement."""
    signal.set_wakeup_fd(-1)
