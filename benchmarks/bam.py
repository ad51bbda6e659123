"""BAM to Parquet, and back."""

from collections.abc import Iterator
from pathlib import Path

import duckdb

from benchmarks.harness import GFDB, THREADS, WORK, Measured, race, remove, row, run, size_of, speed
from benchmarks.inputs import ecoli, illumina_pairs, made, peer_script

COPIES = 5
OURS, THEIRS = WORK / "bam-gfdb.parquet", WORK / "bam-oxbow.parquet"


def rows() -> Iterator[str]:
    folder = made("bam", _map)
    for label, name in ("0.9M", "sorted.bam"), ("4.6M", "large.bam"):
        yield from _to_parquet(f"BAM to Parquet, {label} records", folder / name)
    yield from _to_bam(folder / "mapped.sam")


def _map(folder: Path) -> None:
    sam, bam = folder / "mapped.sam", folder / "sorted.bam"
    run(["minimap2", "-ax", "sr", "-t", THREADS, "-o", sam, ecoli(), *illumina_pairs(ecoli())])
    run(["samtools", "sort", "-@", THREADS, "-o", bam, sam])
    run(["samtools", "cat", "-o", folder / "large.bam", *[bam] * COPIES])


def _to_parquet(job: str, bam: Path) -> Iterator[str]:
    def oxbow() -> Measured:
        done = run([*peer_script("bam_to_parquet.py"), bam, remove(THEIRS)])
        return done._replace(seconds=float(done.output.split()[-1]))

    ours, theirs = race(lambda: run([*GFDB, "convert", bam, "-o", remove(OURS)]), oxbow)
    digest = "SELECT count(*), sum(hash({}, flag::INT, {}, {})) FROM read_parquet(?)"
    assert (
        duckdb.sql(digest.format("name", "sequence", "quality"), params=[str(OURS)]).fetchall()
        == duckdb.sql(digest.format("qname", "seq", "qual"), params=[str(THEIRS)]).fetchall()
    )
    yield speed(job, ours, "oxbow and polars, imports not counted", theirs, 1)
    size, other = size_of(OURS), size_of(THEIRS)
    sizes = f"{size / 1e6:.0f} MB", "oxbow's", f"{other / 1e6:.0f} MB"
    yield row(f"{job}: file size", *sizes, f"{size / other - 1:+.0%}", "", True)


def _to_bam(sam: Path) -> Iterator[str]:
    run([*GFDB, "convert", sam, "-o", remove(OURS)])
    bams = WORK / "bam-gfdb.bam", WORK / "bam-samtools.bam"
    ours, theirs = race(
        lambda: run([*GFDB, "convert", OURS, "-o", remove(bams[0])]),
        lambda: run(["samtools", "sort", "-@", THREADS, "--write-index", "-o", bams[1], sam]),
    )
    assert len({run(["samtools", "flagstat", bam]).output for bam in bams}) == 1
    yield speed("0.9M rows to a sorted, indexed BAM", ours, "samtools sort, from SAM", theirs, None)
