"""On a fresh install, a second process compiles the aligner while the mapper's stages compile.

numba compiles one function at a time, and the aligner is two fifths of the work.
"""

import atexit
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from gfdb.core.executor import thread_count
from gfdb.kernels.alignment.pairwise import align_groups

_SMALL_JOB = "import gfdb.mapping.short_reads as mapper; mapper.align_one_pair()"
_started: list[subprocess.Popen[bytes]] = []


def start_compiling_aligner(*then: Callable[[], None]) -> None:
    """`then` are modules' functions with small jobs, whose kernels the caller will need last."""
    kernel: Any = align_groups
    if _started or kernel.signatures or thread_count() == 1:
        return
    if any(Path(kernel.stats.cache_path).glob("*align_groups*")):
        return
    # The end of its output says that the aligner is ready. What it fails at is compiled here.
    lines = ["import gc, os", "gc.disable()", _SMALL_JOB, "os.dup2(2, 1)"]
    lines += [f"from {job.__module__} import {job.__name__} as job; job()" for job in then]
    command, quiet = [sys.executable, "-P", "-c", "\n".join(lines)], subprocess.DEVNULL
    _started.append(subprocess.Popen(command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet))
    atexit.register(_started[0].kill)


def compile_meanwhile(call: partial[Any]) -> None:
    """Compile a kernel that is needed after the aligner, rather than wait for that."""
    kernel: Any = call.func
    if _started and not kernel.signatures:
        kernel.compile(tuple(map(kernel.typeof_pyval, call.args)))


def wait_for_aligner() -> None:
    for process in _started:
        cast(IO[bytes], process.stdout).read()
