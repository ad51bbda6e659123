"""On a fresh install, a second process compiles the aligner while the mapper's stages compile.

numba compiles one function at a time, and the aligner is two fifths of the work.
"""

import atexit
import subprocess
import sys
from pathlib import Path
from typing import Any

from gfdb.core.executor import thread_count
from gfdb.kernels.alignment.pairwise import align_groups

_SMALL_JOB = "import gfdb.mapping.short_reads as mapper; mapper.align_one_pair()"
_started: list[subprocess.Popen[bytes]] = []


def start_compiling_aligner() -> None:
    kernel: Any = align_groups
    if _started or kernel.signatures or thread_count() == 1:
        return
    if not any(Path(kernel.stats.cache_path).glob("*align_groups*")):
        # If it fails, the aligner is compiled here when it is needed.
        command, quiet = [sys.executable, "-P", "-c", _SMALL_JOB], subprocess.DEVNULL
        _started.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))
        atexit.register(_started[0].kill)


def wait_for_aligner() -> None:
    for process in _started:
        process.wait()
