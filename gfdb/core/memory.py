"""How much memory may be used, and arrays from a pool that reuses its pages."""

import os
import re
import threading
import weakref
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from gfdb.core.allowance import container_memory, job_memory
from gfdb.core.errors import OptionError, TableError
from gfdb.kernels.arrays import Array

MEGABYTE = 1 << 20
LARGEST_KEPT_SCRATCH = 128 * MEGABYTE
BYTES_PER_THREAD = 256 * MEGABYTE  # twice what a thread's own buffers take at most
LIBRARY_BYTES = 256 * MEGABYTE
MACHINE_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
_limit = MACHINE_MEMORY


def limit_memory(size: int) -> None:
    """From now on, work as if this process could have at most `size` bytes."""
    global _limit
    _limit = size


def memory_ceiling() -> int:
    """The least of what the machine, the container, the SLURM job and the user allow."""
    chosen = os.environ.get("GFDB_MEMORY")
    wanted = _bytes_in(chosen, "GFDB_MEMORY") if chosen else _limit
    if chosen and wanted < LIBRARY_BYTES:
        raise OptionError(f"GFDB_MEMORY must be at least 256MB, with its unit, not {chosen!r}.")
    return int(min(MACHINE_MEMORY, container_memory(), job_memory(), _limit, wanted))


def default_budget() -> int:
    """How much data may be held. The other half is for libraries and for batches in flight."""
    return memory_ceiling() // 2


class Claim:
    """The bytes that one holder keeps, for as long as it lives. All holders share one budget."""

    _sizes: ClassVar[dict[str, dict[int, int]]] = {"query": {}, "shelf": {}, "partitions": {}}

    def __init__(self, kind: str) -> None:
        self._alike = self._sizes[kind]

    def hold(self, size: int) -> None:
        self._alike[id(self)] = size

    def __del__(self) -> None:
        self._alike.pop(id(self), None)

    @classmethod
    def total(cls, *kinds: str) -> int:
        """By default of all kinds. Each step is atomic, so that a finalizer needs no lock."""
        return sum(sum(cls._sizes[kind].values()) for kind in kinds or cls._sizes)


def unclaimed() -> int:
    return default_budget() - Claim.total()


def affordable_threads() -> int:
    """Their buffers must fit in the half that is not budgeted, beside the libraries."""
    return max(1, (memory_ceiling() - 2 * LIBRARY_BYTES) // BYTES_PER_THREAD)


def memory_budget(size: str | None) -> int:
    return default_budget() if size is None else _bytes_in(size, "memory")


def _bytes_in(size: str, option: str) -> int:
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT]?)I?B?\s*", size.upper())
    if not match:
        raise OptionError(f"{option} must be a size such as 500MB or 4GB, not {size!r}.")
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

    Only the pages that are written to cost memory: size it for the worst case. While a view of it
    is held, as by a generator that has yielded, the next call gets other memory.
    """
    size = int(count) * np.dtype(dtype).itemsize
    held, lent = getattr(_scratch, purpose, (None, lambda: None))
    if held is None or len(held) < size or lent() is not None:
        held = np.empty(size + size // 4, np.uint8).data
    array: Array = np.frombuffer(held, dtype, count)
    if len(held) <= LARGEST_KEPT_SCRATCH * 5 // 4:
        setattr(_scratch, purpose, (held, weakref.ref(array)))
    return array
