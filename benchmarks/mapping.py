"""FASTQ.gz to mappings, index included, against minimap2 and bwa mem."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gfdb
from benchmarks.harness import GFDB, THREADS, WORK, Measured, race, remove, row, run, speed
from benchmarks.inputs import ART_PAIRS, ecoli, illumina_pairs, made


def _gfdb(reads: list[Path], genome: Path) -> Measured:
    return run([*GFDB, "map-reads", *reads, genome, "-o", remove(WORK / "mappings")])


def _minimap2(preset: str, reads: list[Path], genome: Path) -> Measured:
    return run(["minimap2", "-ax", preset, "-t", THREADS, "-o", "mapped.sam", genome, *reads])


def _bwa(reads: list[Path], genome: Path) -> Measured:
    index = run(["bwa", "index", "-p", "bwa", genome])
    mapping = run(["bwa", "mem", "-t", THREADS, "-o", "bwa.sam", "bwa", *reads])
    return mapping._replace(seconds=index.seconds + mapping.seconds)


def _check_rates() -> None:
    """Both must map as many reads, with as few edits."""
    query = "SELECT avg(is_mapped(flag)::INT), avg(edits) FROM m WHERE is_primary(flag)"
    ours, theirs = (gfdb.sql(query, m=WORK / t).fetchall()[0] for t in ("mappings", "mapped.sam"))
    assert ours[0] > theirs[0] - 0.002, f"minimap2 maps more: {ours}, {theirs}"
    assert ours[1] < theirs[1] * 1.02, f"minimap2 aligns better: {ours}, {theirs}"


def _make_large(folder: Path) -> None:
    """100 Mb, a fifth of it repeats, and 2M reads."""
    repeats = {"repeats": 400, "repeat_copies": 50, "repeat_divergence": 0.03}
    genome = gfdb.simulate_genome(length=100_000_000, chromosomes=10, **repeats).sequences
    gfdb.convert(genome, folder / "genome.fa")
    run(["art_illumina", *ART_PAIRS, "-f", 3, "-i", folder / "genome.fa", "-o", folder / "reads_"])
    run(["gzip", "-1", *folder.glob("*.fq")])


def _make_long(folder: Path) -> None:
    gfdb.simulate_reads(ecoli(), long=True, depth=20, error_rate=0.07, out=folder / "reads.fq.gz")


def rows() -> Iterator[str]:
    job, inputs = "Map 30x pairs of E. coli", (illumina_pairs(ecoli()), ecoli())
    ours, minimap2, bwa = race(
        partial(_gfdb, *inputs), partial(_minimap2, "sr", *inputs), partial(_bwa, *inputs)
    )
    _check_rates()
    yield speed(job, ours, "minimap2 `-ax sr`", minimap2, 2)
    yield speed(job, ours, "bwa mem", bwa, 5)
    yield _memory(job, ours, minimap2)

    folder = made("mapping-large", _make_large)
    job, inputs = "Map 2M reads to 100 Mb", (sorted(folder.glob("*.gz")), folder / "genome.fa")
    ours, minimap2 = race(partial(_gfdb, *inputs), partial(_minimap2, "sr", *inputs))
    _check_rates()
    yield speed(job, ours, "minimap2 `-ax sr`", minimap2, 1.5)
    yield _memory(job, ours, minimap2)

    inputs = [made("long-reads", _make_long) / "reads.fq.gz"], ecoli()
    ours, minimap2 = race(partial(_gfdb, *inputs), partial(_minimap2, "map-ont", *inputs))
    _check_rates()
    yield speed("Map 20x long reads of E. coli", ours, "minimap2 `-ax map-ont`", minimap2, 1)


def _memory(job: str, ours: Measured, theirs: Measured) -> str:
    more = ours.megabytes - theirs.megabytes
    sizes = f"{ours.megabytes:.0f} MB", "minimap2", f"{theirs.megabytes:.0f} MB"
    return row(f"{job}: memory", *sizes, f"{more:+.0f} MB", "+500 MB", more <= 500)
