"""Database search against BLAST and DIAMOND: whole processes, indexes included."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

import gfdb
from benchmarks.harness import GFDB, THREADS, WORK, Measured, race, remove, row, run, speed
from benchmarks.inputs import EXAMPLE_GENOMES, ecoli, made, proteins

COLUMNS = {0: "query", 1: "target", 6: "start", 7: "stop", 8: "first", 9: "last", 10: "evalue"}


def read_hits(path: Path, evalue: float) -> pl.DataFrame:
    hits = pl.read_csv(path, separator="\t", has_header=False, infer_schema_length=None)
    named = hits.select(pl.nth(number).alias(name) for number, name in COLUMNS.items())
    return named.filter(pl.col("evalue") <= evalue)


def share_found(wanted: pl.DataFrame, found: pl.DataFrame, by_place: bool = False) -> float:
    """The share of the wanted pairs, or of their alignments, that were found.

    An alignment is found if another on its strand covers half of it in query and target.
    """
    if not by_place:
        pairs = wanted.select("query", "target").unique()
        return len(pairs.join(found, ["query", "target"], "semi")) / len(pairs)
    [(share,)] = gfdb.sql(
        """
        SELECT avg(EXISTS (
            FROM found AS f
            WHERE (f.query, f.target, f.first < f.last) = (w.query, w.target, w.first < w.last)
                AND 2 * (least(f.stop, w.stop) - greatest(f.start, w.start)) >= w.stop - w.start
                AND 2 * (least(greatest(f.first, f.last), greatest(w.first, w.last))
                    - greatest(least(f.first, f.last), least(w.first, w.last)))
                    >= abs(w.last - w.first)
        )::INT) FROM wanted AS w
        """,
        wanted=wanted,
        found=found,
    ).fetchall()
    return share


def _gfdb(queries: Path, database: Path, evalue: float) -> Measured:
    return run(
        [*GFDB, "search", queries, database, "--evalue", evalue, "-o", remove(WORK / "hits.m8")]
    )


def _both(index: list[object], search: list[object]) -> Measured:
    first, second = run(index), run(search)
    return Measured(first.seconds + second.seconds, max(first.megabytes, second.megabytes))


def _blast(program: str, queries: Path, database: Path, evalue: float, out: Path) -> Measured:
    kind, task = ("nucl", "blastn") if program == "blastn" else ("prot", "blastp")
    options = "-task", task, "-evalue", evalue, "-max_target_seqs", 100_000, "-num_threads", THREADS
    return _both(
        ["makeblastdb", "-in", database, "-dbtype", kind, "-out", "blastdb"],
        [program, "-query", queries, "-db", "blastdb", *options, "-outfmt", 6, "-out", out],
    )


def _diamond(queries: Path, database: Path) -> Measured:
    options = "--very-sensitive", "-e", 1e-5, "-k", 0, "-p", THREADS
    return _both(
        ["diamond", "makedb", "--in", database, "-d", "diamond", "-p", THREADS],
        ["diamond", "blastp", "-q", queries, "-d", "diamond", *options, "-o", "diamond.m8"],
    )


def _make_genes(folder: Path) -> None:
    """Every fourth stretch of 1,000 bases of E. coli, against 16 genomes of four species."""
    pieces = "SELECT 'gene' || n AS name, substr(sequence, 4000 * n + 1, 1000) AS sequence"
    gfdb.convert(
        gfdb.sql(f"{pieces} FROM g, range(1000) AS numbers(n)", g=ecoli()), folder / "genes.fa"
    )
    genomes = gfdb.read_fasta(sorted(EXAMPLE_GENOMES.glob("*/references/*.gz")))
    numbered = genomes.select(
        name=pl.format("chrom{}", pl.int_range(pl.len())), sequence="sequence"
    )
    gfdb.convert(numbered, folder / "genomes.fa")


def _share_row(job: str, share: float, peer: str, theirs: str, target: float) -> str:
    return row(job, f"{share:.1%}", peer, theirs, "", f"{target:.0%}", share >= target)


def rows() -> Iterator[str]:
    queries, database = proteins()
    truth = (
        made("blastp", lambda folder: _blast("blastp", queries, database, 1e-3, folder / "hits.m8"))
        / "hits.m8"
    )
    ours, theirs = race(
        partial(_gfdb, queries, database, 1e-5), partial(_diamond, queries, database)
    )
    yield speed("500 proteins against 20,000", ours, "DIAMOND `--very-sensitive`", theirs, 1)
    wanted, found = read_hits(truth, 1e-5), read_hits(WORK / "hits.m8", 1e-5)
    diamond = f"{share_found(wanted, read_hits(WORK / 'diamond.m8', 1e-5)):.1%}"
    yield _share_row(
        "blastp's pairs at E ≤ 1e-5 found", share_found(wanted, found), "DIAMOND", diamond, 0.97
    )
    confirmed = share_found(read_hits(WORK / "hits.m8", 1e-10), read_hits(truth, 1e-3))
    yield _share_row("Hits at E ≤ 1e-10 that blastp confirms", confirmed, "", "", 0.95)

    folder = made("genes", _make_genes)
    inputs = folder / "genes.fa", folder / "genomes.fa", 1e-10
    ours, theirs = race(
        partial(_gfdb, *inputs), partial(_blast, "blastn", *inputs, WORK / "blastn.m8")
    )
    yield speed("1,000 genes against 16 genomes", ours, "`blastn -task blastn`", theirs, 2)
    share = share_found(
        read_hits(WORK / "blastn.m8", 1e-10), read_hits(WORK / "hits.m8", 1e-10), True
    )
    yield _share_row("blastn's hits at E ≤ 1e-10 found", share, "", "", 0.99)
