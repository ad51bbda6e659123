"""A run of many samples on two Dask workers of one core each, against two threads here."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from distributed import LocalCluster

import gfdb
from benchmarks.harness import GFDB, WORK, Measured, race, remove, row, run, size_of
from benchmarks.inputs import ecoli, made

SAMPLES, DEPTH, TARGET = 24, 10, 1.3


def _make(folder: Path) -> None:
    isolates = gfdb.sql(
        "FROM mutate((SELECT 's' || n AS sample, name, sequence FROM genome, range(?) t(n)))",
        [SAMPLES],
        genome=ecoli(),
    )
    gfdb.simulate_reads(isolates, depth=DEPTH, out=folder / "{sample}_R{mate}.fq.gz")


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
            outs = WORK / f"spread-{words[0]}", WORK / f"local-{words[0]}"
            spread, local = race(
                partial(_command, words, outs[0], "--scheduler", cluster.scheduler_address),
                partial(_command, words, outs[1], "--threads", 2),
            )
            assert _digest(outs[0]) == _digest(outs[1]), f"{words[0]} differs on the cluster"
            totals = [totals[0] + spread.seconds, totals[1] + local.seconds]
            yield _row(
                f"{words[0]}, to {size_of(outs[0]) / 1e6:,.0f} MB", spread.seconds, local.seconds
            )
            remove(outs[0])
    yield _row(f"All three, {SAMPLES} samples, {size_of(fastq) / 1e6:,.0f} MB of FASTQ.gz", *totals)


def _keep_to(core: int) -> None:
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})


def _row(job: str, spread: float, local: float) -> str:
    times, ratio = (f"{spread:.3g} s", "two threads", f"{local:.3g} s"), spread / local
    return row(job, *times, f"{ratio:.2f} of its time", str(TARGET), ratio <= TARGET)
