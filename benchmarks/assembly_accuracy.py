"""Contigs of 500 bases or more against MEGAHIT's, judged by MUMmer's dnadiff."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

import gfdb
from benchmarks.assembly import assemble, megahit
from benchmarks.harness import row, run
from benchmarks.inputs import ART_PAIRS, EXAMPLE_GENOMES, made

RUNS = [("E.Coli/MG1655", 30), ("V.Cholerae/", 30), ("S.Aureus/", 30), ("H.Pylori/", 30)]
RUNS += [("S.Aureus/", 15), ("H.Pylori/", 100)]
NEAR = 200  # bases between two reports of one break


class Quality(NamedTuple):
    n50: int
    covered: float
    identity: float
    misjoins: int

    def __str__(self) -> str:
        return (
            f"{self.n50 / 1000:.0f} kb, {self.covered:.2f}%, {self.identity:.2f}%, {self.misjoins}"
        )


def _prepare(genome: Path, depth: int, folder: Path) -> None:
    names = pl.format("chr{}", pl.int_range(pl.len()))
    gfdb.convert(gfdb.read_fasta(genome).select("sequence", name=names), folder / "genome.fa")
    run(["art_illumina", *ART_PAIRS, "-f", depth, "-i", folder / "genome.fa", "-o", folder / "r_"])
    megahit(sorted(folder.glob("*.fq")), folder / "megahit")
    (folder / "megahit/final.contigs.fa").rename(folder / "megahit.fa")


def judge(contigs: Path) -> Quality:
    """Misjoins are relocations, translocations and inversions, as the contigs show them."""
    prefix, long = contigs.with_suffix(""), contigs.with_suffix(".long.fa")
    kept = gfdb.read_fasta(contigs).filter(pl.col("sequence").str.len_bytes() >= 500).collect()
    gfdb.convert(kept, long, overwrite=True)
    run(["dnadiff", "-p", prefix, contigs.with_name("genome.fa"), long])
    report = prefix.with_suffix(".report").read_text()
    lengths = kept["sequence"].str.len_bytes().sort(descending=True)
    misjoins = re.findall(r"^(?:Relocations|Translocations|Inversions) +\d+ +(\d+)", report, re.M)
    return Quality(
        lengths.filter(2 * lengths.cum_sum() >= lengths.sum())[0],
        float(re.findall(r"^AlignedBases +\d+\(([\d.]+)%", report, re.M)[0]),
        float(re.findall(r"^AvgIdentity +([\d.]+)", report, re.M)[0]),
        sum(map(int, misjoins)),
    )


def prepared(name: str, depth: int) -> Path:
    species, _, strain = name.partition("/")
    genome = min((EXAMPLE_GENOMES / species / "references").glob(f"{strain}*.gz"))
    return made(f"assembly-{species}-{depth}", partial(_prepare, genome, depth))


def rows() -> Iterator[str]:
    for name, depth in RUNS:
        folder = prepared(name, depth)
        assemble(sorted(folder.glob("*.fq")), folder / "gfdb.fa")
        ours, theirs = judge(folder / "gfdb.fa"), judge(folder / "megahit.fa")
        is_met = (
            all(map(lambda a, b: a >= b, ours[:3], theirs[:3], strict=True))
            and ours[3] <= theirs[3]
        )
        job = f"{name.partition('/')[0]}, {depth}x: N50, covered, identity, misjoins"
        yield row(job, str(ours), "MEGAHIT", str(theirs), "", "no worse", is_met)
        yield _evaluation(folder / "gfdb", ours, "gfdb's")
        yield _evaluation(folder / "megahit", theirs, "MEGAHIT's")


def _evaluation(prefix: Path, expected: Quality, whose: str) -> str:
    """dnadiff files a break as a misjoin or a gap by chance, so all are compared, by place."""
    contigs, reference = prefix.with_suffix(".long.fa"), prefix.with_name("genome.fa")
    summary, problems, _ = gfdb.evaluate_assembly(contigs, reference=reference)
    covered, identity, *counts = summary["covered_fraction", "identity", "snps", "indel_bases"].row(
        0
    )
    ours = problems.filter(pl.col("type") != "collapsed repeat")["chrom", "start", "stop"].rows()
    lines = map(str.split, prefix.with_suffix(".qdiff").read_text().splitlines())
    theirs = [
        (name, *sorted([int(start), int(stop)]))
        for name, kind, start, stop, *_ in lines
        if kind in ("JMP", "INV", "SEQ", "GAP")
    ]
    both = sum(any(_are_near(one, other) for other in ours) for one in theirs)
    report = prefix.with_suffix(".report").read_text()
    totals = re.findall(r"^Total(?:SNPs|Indels) +(\d+)", report, re.M)
    figures = "{:.2f}%, {:.2f}%, {}, {}, {}".format
    return row(
        f"`evaluate_assembly` on {whose}: covered, identity, SNPs, indel bases, breaks",
        figures(100 * covered, 100 * identity, *counts, len(ours)),
        "dnadiff",
        figures(expected.covered, expected.identity, *totals, len(theirs)),
        f"{both} of its breaks found",
        "",
        True,
    )


def _are_near(one: tuple, other: tuple) -> bool:
    return one[0] == other[0] and max(one[1], other[1]) - min(one[2], other[2]) <= NEAR
