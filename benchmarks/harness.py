"""Timing, and the rows of the report."""

import compileall
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

import gfdb

WORK = Path(os.environ.get("GFDB_BENCHMARK_FOLDER", Path(__file__).parent / "work")).absolute()
THREADS = len(os.sched_getaffinity(0))
REPEATS = 3
GFDB = [sys.executable, "-m", "gfdb"]

Command = Sequence[object]

duckdb.execute("SET enable_progress_bar = false")  # it would draw among the rows


class Measured(NamedTuple):
    seconds: float
    megabytes: float = 0
    output: str = ""


def run(command: Command) -> Measured:
    """One whole process: its wall time, peak memory and standard output."""
    WORK.mkdir(parents=True, exist_ok=True)
    if not shutil.which(str(command[0])):
        sys.exit(f"{command[0]} is not installed; see docs/benchmarks.md.")
    with tempfile.NamedTemporaryFile("r") as usage:
        # GNU time reports the child's own peak; wait4 would count this process's memory too.
        timed = ["time", "-f", "%M", "-o", usage.name, *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(timed, capture_output=True, text=True, cwd=WORK, check=False)
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{' '.join(timed[5:])} failed:\n{done.stderr}")
        return Measured(seconds, int(usage.read()) / 1024, done.stdout)


def timed(work: Callable[[], object]) -> Measured:
    start = time.perf_counter()
    work()
    return Measured(time.perf_counter() - start)


def race(
    *contenders: Callable[[], Measured], repeats: int = REPEATS, warm_up: bool = True
) -> list[Measured]:
    """Each one's median time and largest memory, from turns taken after one untimed round."""
    rounds = [[_after_sync(one) for one in contenders] for _ in range(repeats + warm_up)][warm_up:]
    return [
        Measured(
            statistics.median(m.seconds for m in own), max(m.megabytes for m in own), own[-1].output
        )
        for own in zip(*rounds, strict=True)
    ]


def _after_sync(contender: Callable[[], Measured]) -> Measured:
    os.sync()  # so that nobody pays for writing out another's files
    return contender()


def remove(path: Path) -> Path:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return path


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))


def row(job: str, ours: str, peer: str, theirs: str, result: str, target: str, met: bool) -> str:
    verdict = "" if not target else "yes" if met else "NO"
    return f"| {job} | {ours} | {peer} | {theirs} | {result} | {target} | {verdict} |"


def speed(job: str, ours: Measured, peer: str, theirs: Measured, target: float | None) -> str:
    """A row for `target` times the peer's speed or more."""
    ratio = theirs.seconds / ours.seconds
    times = [
        f"{m.seconds:.3g} s" + f", {m.megabytes:,.0f} MB" * bool(m.megabytes)
        for m in (ours, theirs)
    ]
    wanted = f"{target:.3g}x" if target else ""
    return row(job, times[0], peer, times[1], f"{ratio:.2f}x", wanted, ratio >= (target or 0))


def prepare() -> None:
    """Compile gfdb's bytecode and kernels, and say what the machine is."""
    # These would slow Python's start and numpy, for gfdb and peers alike.
    for name in "PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    compileall.compile_dir(Path(gfdb.__file__).parent, quiet=1)
    run([*GFDB, "warmup"])
    print(describe_machine())


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(line.partition(": ")[2] for line in lines if line.startswith("model name"))
    vectors = "AVX-512" if any("avx512bw" in line for line in lines) else "no AVX-512"
    return f"{model} ({vectors}), {THREADS} threads, Python {platform.python_version()}"
