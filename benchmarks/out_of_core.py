"""Time and peak memory from 1 GB to 10 GB of FASTQ under a cap of 2 GB, with the same answers."""

import contextlib
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import psutil
from xopen import xopen
from zlib_ng import zlib_ng

from benchmarks.harness import GFDB, REPEATS, WORK, Measured, remove, row, run
from benchmarks.inputs import large_genome, made

CAP_MEGABYTES, MOST_GROWTH = 2048, 12
DEPTH_PER_GIGABYTE = 9.52
POLL_SECONDS = 0.25
GENES = """
    SELECT 'chr1' AS chrom, range + 1 AS start, range + 1000 AS stop, 'gene' || range AS name
    FROM range(0, 50_000_000, 2500)
"""
NESTED = """
    SELECT depth, count(*) AS positions FROM depth((
        SELECT fragment, flag, chrom, start, stop, cigar, mate_chrom, mate_start
        FROM mappings WHERE mapq >= 30
    ), '../genome.fa') GROUP BY depth
"""


class Job(NamedTuple):
    title: str
    command: str  # it runs in a folder of results, beside the inputs
    output: str
    is_ordered: bool = False  # text is always compared in its order


def _sql(query: str) -> str:
    return f'sql --db . "{query}"'


JOBS = [
    Job("convert", "convert ../fastq", "reads"),
    Job("count_kmers", "count-kmers reads", "kmers", is_ordered=True),
    Job("map_reads", "map-reads reads ../genome.fa", "mappings"),
    Job("depth", "depth mappings", "depth"),
    Job("count_features", "count-features mappings ../genes.bed --output counts", "counts"),
    Job("Reads to FASTQ.gz", "convert reads", "export.fastq.gz"),
    Job("Mappings to sorted BAM", "convert mappings", "sorted.bam"),
    Job("Mappings to SAM", "convert mappings", "export.sam"),
    Job("Mappings to TSV", "convert mappings", "export.tsv"),
    Job(
        "SQL: GROUP BY",
        _sql("SELECT name, min(start) AS start, max(stop) AS stop FROM mappings GROUP BY name"),
        "grouped",
    ),
    Job(
        "SQL: join",
        _sql("SELECT name, start, cigar FROM reads JOIN mappings USING (name, mate)"),
        "joined",
    ),
    Job(
        "SQL: ORDER BY",
        _sql("SELECT start, stop, name, mate, cigar FROM mappings ORDER BY start, name, mate"),
        "ordered",
        is_ordered=True,
    ),
    Job("SQL: nested calls", _sql(NESTED), "nested"),
]
KEPT = "reads", "mappings"  # for later jobs


def rows() -> Iterator[str]:
    for job, one, ten in zip(JOBS, list(_measure(1)), _measure(10), strict=True):
        figures = [f"{m.seconds:.3g} s, {m.megabytes:,.0f} MB" for m in (ten, one)]
        growth = ten.seconds / one.seconds
        result = f"{growth:.1f} times", f"{MOST_GROWTH} times", growth <= MOST_GROWTH
        yield row(f"{job.title}, 10 GB", figures[0], "1 GB", figures[1], *result)


def _measure(gigabytes: int) -> Iterator[Measured]:
    folder = made(f"out-of-core-{gigabytes}", partial(_simulate, gigabytes=gigabytes))
    (results := remove(folder / "results")).mkdir()
    try:
        for job in JOBS:
            expected = _uncapped_digest(job, results)
            runs = [_watch(job, results, CAP_MEGABYTES) for _ in range(REPEATS)]
            assert _digest(job, results) == expected, f"{job.title} differs under the cap"
            if job.output not in KEPT:
                remove(results / job.output)
            seconds = statistics.median(one.seconds for one in runs)
            yield Measured(seconds, max(one.megabytes for one in runs))
    finally:
        remove(results)


def _simulate(folder: Path, gigabytes: int) -> None:
    (genome := folder / "genome.fa").symlink_to(large_genome())
    options = "--depth", gigabytes * DEPTH_PER_GIGABYTE, "-o", folder / "fastq/reads_R{mate}.fastq"
    run([*GFDB, "simulate-reads", genome, *options])
    run([*GFDB, "sql", GENES, "-o", folder / "genes.bed"])


def _uncapped_digest(job: Job, results: Path) -> str:
    """Kept beside the inputs; delete it when a job's answer is meant to change."""
    kept = results.parent / "uncapped" / job.output
    if not kept.exists():
        _watch(job, results, cap=0)
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(_digest(job, results))
    return kept.read_text()


def _watch(job: Job, results: Path, cap: int) -> Measured:
    """Run a job as SLURM does without cgroups: declare the cap, poll, and kill. 0 is no cap."""
    command = [*GFDB, *shlex.split(job.command), "-o", remove(results / job.output)]
    os.sync()
    with tempfile.TemporaryDirectory(dir=WORK) as spills, tempfile.NamedTemporaryFile("r") as usage:
        environment = os.environ | {"SLURM_MEM_PER_NODE": str(cap), "TMPDIR": spills}
        timed = ["time", "-f", "%e %M %U %S", "-o", usage.name, *command]
        process, peak = subprocess.Popen(timed, cwd=results, env=environment), 0.0
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                tree = psutil.Process(process.pid).children(recursive=True)
                peak = max(peak, sum(member.memory_info().rss for member in tree) / 2**20)
                for member in tree if peak > cap > 0 else ():
                    member.kill()
            time.sleep(POLL_SECONDS)
        # GNU time knows the peaks between two polls.
        seconds, kilobytes, *cpu = map(float, usage.read().split()[-4:])
        peak = max(peak, kilobytes / 1024)
        summary = f"{job.title}: {seconds} s, {sum(cpu):.1f} CPU s, {peak:,.0f} MB"
        print(summary, file=sys.stderr)
        assert not peak > cap > 0, f"{job.title} went over the cap"
        assert process.returncode == 0, f"{job.title} failed"
        assert not any(Path(spills).iterdir()), f"{job.title} left its spills behind"
    return Measured(seconds, peak)


def _digest(job: Job, results: Path) -> str:
    path = results / job.output
    if path.is_dir():
        place = "file_row_number, " if job.is_ordered else ""
        digest = f"SELECT count(*), sum(hash({place}*COLUMNS(*))) FROM read_parquet(?)"
        return str(duckdb.execute(digest, [str(path / "*.parquet")]).fetchall())
    checksum = size = 0
    with xopen(path, "rb", format="gz" if path.suffix == ".bam" else None, threads=1) as file:
        while data := file.read(1 << 20):
            checksum, size = zlib_ng.crc32(data, checksum), size + len(data)
    return str((size, checksum))
