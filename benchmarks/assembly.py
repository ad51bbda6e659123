"""Unitigs against BCALM2 and contigs against MEGAHIT, from FASTQ.gz."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gfdb
from benchmarks.harness import GFDB, THREADS, WORK, Measured, race, remove, row, run, speed
from benchmarks.inputs import ecoli, illumina_pairs, large_genome


def _unitigs(reads: list[Path]) -> Measured:
    options = "--k", 31, "--min-count", 2, "-o", "unitigs.parquet", "--overwrite"
    return run([*GFDB, "unitigs", *reads, *options])


def _bcalm(reads: list[Path]) -> Measured:
    (WORK / "bcalm-files").write_text("".join(f"{file}\n" for file in reads))
    options = "-kmer-size", 31, "-abundance-min", 2, "-nb-cores", THREADS
    return run(["bcalm", "-in", "bcalm-files", *options, "-out", "bcalm"])


def assemble(reads: list[Path], contigs: Path) -> Measured:
    return run([*GFDB, "assemble", *reads, "-o", remove(contigs)])


def megahit(reads: list[Path], folder: Path) -> Measured:
    return run(["megahit", "-1", reads[0], "-2", reads[1], "-t", THREADS, "-o", remove(folder)])


def rows() -> Iterator[str]:
    reads = illumina_pairs(ecoli())
    ours, theirs = race(partial(_unitigs, reads), partial(_bcalm, reads))
    digest = "SELECT count(*), sum(hash(least(sequence, revcomp(sequence)))) FROM t"
    digests = (gfdb.sql(digest, t=WORK / t) for t in ("unitigs.parquet", "bcalm.unitigs.fa"))
    assert len({one.fetchall()[0] for one in digests}) == 1, "BCALM2 disagrees"
    yield speed("Unitigs, 30x of E. coli, k = 31", ours, "BCALM2", theirs, 5)

    ours, theirs = race(
        partial(assemble, reads, WORK / "contigs.fa"),
        partial(megahit, reads, WORK / "megahit"),
        warm_up=False,
    )
    yield speed("Contigs, the same reads", ours, "MEGAHIT", theirs, 5)
    memory = ours.megabytes
    yield row("Their memory", f"{memory:.0f} MB", "", "", "", "1,500 MB", memory < 1500)

    (large,) = race(
        partial(assemble, illumina_pairs(large_genome()), WORK / "contigs.fa"), warm_up=False
    )
    figures = (
        f"{large.seconds:.3g} s, {large.megabytes:,.0f} MB",
        "E. coli",
        f"{ours.seconds:.3g} s",
    )
    growth = large.seconds / ours.seconds
    yield row("Contigs, 30x of 50 Mb", *figures, f"{growth:.1f} times", "13 times", growth <= 13)
