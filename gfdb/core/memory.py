"""How much memory may be used, and arrays from a pool that reuses its pages."""

import functools
import os
import re
import threading
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.errors import OptionError, TableError
from gfdb.kernels.arrays import Array

MEGABYTE = 1 << 20
LARGEST_KEPT_SCRATCH = 128 * MEGABYTE
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def default_budget() -> int:
    """Half of what the machine, or the container, has."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits) // 2


def memory_budget(size: str | None) -> int:
    """Bytes from text such as `500MB` or `4G`."""
    if size is None:
        return default_budget()
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT]?)I?B?\s*", size.upper())
    if not match:
        raise OptionError(f"memory must be a size such as 500MB or 4GB, not {size!r}.")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job before it starts if its `size` in bytes is more than there is."""
    available = 2 * default_budget()
    if size > available:
        raise TableError(
            f"{job} needs {size / 2**30:,.1f} GB of memory, and there are "
            f"{available / 2**30:,.1f} GB. {remedy}"
        )


def empty(count: int, dtype: Any) -> Array:
    """As `numpy.empty`. Arrow's pool keeps freed pages, which saves faulting them in again."""
    return np.frombuffer(pa.allocate_buffer(int(count) * np.dtype(dtype).itemsize), dtype)


_scratch = threading.local()


def scratch(purpose: str, count: int, dtype: Any) -> Array:
    """An array that this thread gets again for the same purpose, so that it stays in the cache.

    Only the pages that are written to cost memory: size it for the worst case.
    """
    size = int(count) * np.dtype(dtype).itemsize
    held: Array | None = getattr(_scratch, purpose, None)
    if held is None or len(held) < size:
        held = np.empty(size + size // 4, np.uint8)
        if size <= LARGEST_KEPT_SCRATCH:
            setattr(_scratch, purpose, held)
    return np.frombuffer(held, dtype, count)
