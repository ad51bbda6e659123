"""FASTQ.gz to a k-mer table, against KMC."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gfdb
from benchmarks.harness import GFDB, THREADS, WORK, Measured, race, remove, run, speed
from benchmarks.inputs import ecoli, illumina_pairs, large_genome


def rows() -> Iterator[str]:
    for name, genome, targets in ("E. coli", ecoli(), (2, 2)), ("50 Mb", large_genome(), (3, 2)):
        files = illumina_pairs(genome)
        for k, target in zip((31, 55), targets, strict=True):
            ours, theirs = race(partial(_gfdb, files, k), partial(_kmc, files, k))
            _check_against_kmc()
            yield speed(f"Count {k}-mers, 30x of {name}", ours, "KMC", theirs, target)


def _gfdb(files: list[Path], k: int) -> Measured:
    return run([*GFDB, "count-kmers", *files, "--k", k, "-o", remove(WORK / "kmers")])


def _kmc(files: list[Path], k: int) -> Measured:
    (WORK / "kmc-files").write_text("".join(f"{file}\n" for file in files))
    # -r keeps KMC's bins in memory, as gfdb's are.
    options = f"-k{k}", f"-t{THREADS}", "-r", "-ci1", "-cs4000000000", "-hp"
    return run(["kmc", *options, "@kmc-files", "kmc", "."])


def _check_against_kmc() -> None:
    run(["kmc_tools", "transform", "kmc", "dump", "kmc.tsv"])
    digest = "SELECT count(*), sum(hash({}, count)) FROM {}"
    dump = "read_csv($path, header = false, columns = {bases: 'VARCHAR', count: 'BIGINT'})"
    theirs = gfdb.sql(digest.format("bases", dump), {"path": str(WORK / "kmc.tsv")}).fetchall()
    ours = gfdb.sql(digest.format("kmer_text(kmer)", "ours"), ours=WORK / "kmers").fetchall()
    assert ours == theirs, "KMC disagrees"
    remove(WORK / "kmc.tsv")
