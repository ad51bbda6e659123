"""The memory and the cores that a container or a SLURM job allows this process."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
CONTROL_GROUPS = Path("/sys/fs/cgroup")


@functools.cache
def container_memory() -> float:
    """Bytes. Past `memory.high`, a process lives on but is slowed to a crawl."""
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    limits = [size for group in _groups("memory") for size in _numbers(group, *names)]
    return min(limits, default=math.inf)


@functools.cache
def container_cores() -> float:
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    quotas = [_numbers(group, *names) for group in _groups("cpu")]  # a lone period is no quota
    return min((math.ceil(q[0] / q[1]) for q in quotas if len(q) == 2), default=math.inf)


def job_memory() -> float:
    """Bytes. SLURM counts in megabytes, and 0 stands for the whole node."""
    megabytes = _slurm("MEM_PER_NODE")
    if not megabytes and (per_core := _slurm("MEM_PER_CPU")):
        megabytes = per_core * (_slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or 1)
    return megabytes << 20 or math.inf


def _slurm(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _groups(controller: str) -> Iterator[Path]:
    """The process's group and its ancestors, whose limits all bind it.

    Version 1 has a tree for each set of controllers, and version 2 one tree, which names none.
    """
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (CONTROL_GROUPS / controllers / group for group in [own, *own.parents])


def _numbers(group: Path, *names: str) -> list[int]:
    """Leaves out `max` and `-1`, which stand for no limit."""
    return [int(word) for name in names for word in _read(group / name).split() if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
