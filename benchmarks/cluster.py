"""A run of many samples on two Dask workers of one core each, against two threads here."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from distributed import LocalCluster

import gfdb
from benchmarks.harness import GFDB, WORK, Measured, race, remove, row, run, size_of
from benchmarks.inputs import ecoli, made

SAMPLES, DEPTH, ONE_DEPTH, LONG_DEPTH, TARGET = 24, 10, 60, 20, 1.3


def _make(folder: Path) -> None:
    isolates = gfdb.sql(
        "FROM mutate((SELECT 's' || n AS sample, name, sequence FROM genome, range(?) t(n)))",
        [SAMPLES],
        genome=ecoli(),
    )
    gfdb.simulate_reads(isolates, depth=DEPTH, out=folder / "{sample}_R{mate}.fq.gz")


def _make_one(folder: Path) -> None:
    gfdb.simulate_reads(ecoli(), depth=ONE_DEPTH, out=folder / "reads")


def _make_long(folder: Path) -> None:
    gfdb.simulate_reads(ecoli(), depth=LONG_DEPTH, long=True, out=folder / "reads")


def _command(words: list[object], out: Path, *place: object) -> Measured:
    return run([*GFDB, *words, "-o", remove(out), *place])


def _digest(table: Path) -> object:
    return gfdb.sql("SELECT count(*), sum(hash(t)) FROM t", t=table).fetchall()


def rows() -> Iterator[str]:
    fastq, reads = made("isolate-run", _make), WORK / "local-convert"
    jobs = [["convert", fastq], ["count-kmers", reads], ["map-reads", reads, ecoli()]]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "4GB"}
    totals = [0.0, 0.0]
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with cluster.get_client() as client:
            for worker, core in zip(
                client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False
            ):
                client.run(_keep_to, core, workers=[worker])
        for words in jobs:
            spread, local = _race(words, cluster.scheduler_address)
            totals = [totals[0] + spread, totals[1] + local]
            size = size_of(WORK / f"local-{words[0]}")
            yield _row(f"{words[0]}, to {size / 1e6:,.0f} MB", spread, local)
        size = size_of(fastq)
        yield _row(f"All three, {SAMPLES} samples, {size / 1e6:,.0f} MB of FASTQ.gz", *totals)
        one = made("one-isolate", _make_one) / "reads"
        for words in ["assemble", one], ["map-reads", one, ecoli()]:
            times = _race(words, cluster.scheduler_address)
            yield _row(f"{words[0]}, one sample at {ONE_DEPTH}x", *times, target=None)
        times = _race(
            ["assemble", made("long-isolate", _make_long) / "reads"], cluster.scheduler_address
        )
        yield _row(f"assemble, long reads at {LONG_DEPTH}x", *times, target=None)


def _race(words: list[object], scheduler: str) -> tuple[float, float]:
    outs = WORK / f"spread-{words[0]}", WORK / f"local-{words[0]}"
    spread, local = race(
        partial(_command, words, outs[0], "--scheduler", scheduler),
        partial(_command, words, outs[1], "--threads", 2),
    )
    assert _digest(outs[0]) == _digest(outs[1]), f"{words[0]} differs on the cluster"
    remove(outs[0])
    return spread.seconds, local.seconds


def _keep_to(core: int) -> None:
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})


def _row(job: str, spread: float, local: float, target: float | None = TARGET) -> str:
    times, ratio = (f"{spread:.3g} s", "two threads", f"{local:.3g} s"), spread / local
    return row(job, *times, f"{ratio:.2f} of its time", str(target or ""), ratio <= TARGET)
