"""Where gfdb and bwa mem place ART's pairs, against the truth."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

import gfdb
from benchmarks.harness import THREADS, row, run
from benchmarks.inputs import ART_PAIRS, EXAMPLE_GENOMES, ecoli, made

READ = ["name", "mate"]


def _bacterium(folder: Path) -> None:
    genome = gfdb.read_fasta(min(EXAMPLE_GENOMES.glob("V.Cholerae/references/*.gz")))
    names = pl.format("chr{}", pl.int_range(pl.len()))
    gfdb.convert(genome.select(name=names, sequence="sequence"), folder / "genome.fa")


def _repeat_rich(folder: Path) -> None:
    """Half of it is repeats: long and alike, or short, many and further apart."""
    kinds = (50, 3000, 2, 0), (30, 2000, 8, 0.003), (5, 1000, 100, 0.02), (1, 300, 1500, 0.08)
    parts = [
        gfdb.simulate_genome(
            length=2 * families * length * copies,
            repeats=families,
            repeat_length=length,
            repeat_copies=copies,
            repeat_divergence=divergence,
            seed=number,
        ).sequences.select("sequence", name=pl.lit(f"chr{number}"))
        for number, (families, length, copies, divergence) in enumerate(kinds)
    ]
    gfdb.convert(pl.concat(parts), folder / "genome.fa")


def _prepare(genome: Path, divergence: float, folder: Path) -> None:
    """Reads, a reference `divergence` from their genome, and their true places and bwa's."""
    run(["art_illumina", *ART_PAIRS, "-f", 5, "-sam", "-i", genome, "-o", folder / "reads_"])
    strain = gfdb.mutate(genome, substitution_rate=0.9 * divergence, indel_rate=0.1 * divergence)
    gfdb.convert(strain.sequences, folder / "reference.fa")
    change = pl.col("alt").str.len_bytes().cast(int) - pl.col("ref").str.len_bytes()
    shifts = strain.variants.select("chrom", "position", shift=change.cum_sum().over("chrom"))
    # Some of ART's CIGARs do not fit their reads, so this is no valid SAM.
    layout = {"separator": "\t", "has_header": False, "comment_prefix": "@", "quote_char": None}
    truth = pl.read_csv(folder / "reads_.sam", columns=range(4), **layout)
    truth.columns = ["name", "flag", "chrom", "start"]
    truth = truth.with_columns(mate=(pl.col("flag") // 64 % 4).cast(pl.Int8)).sort("start")
    truth = truth.join_asof(
        shifts, left_on="start", right_on="position", by="chrom", check_sortedness=False
    )
    moved = pl.col("start") + pl.col("shift").fill_null(0)
    truth.select(*READ, true_chrom="chrom", true_start=moved).write_parquet(
        folder / "truth.parquet"
    )
    run(["bwa", "index", folder / "reference.fa"])
    reads = sorted(folder.glob("*.fq"))
    run(["bwa", "mem", "-t", THREADS, "-o", folder / "bwa.sam", folder / "reference.fa", *reads])


def _placed(mappings: pl.LazyFrame) -> pl.DataFrame:
    """The primary records, each starting where it would without its clip."""
    clip = pl.col("cigar").str.extract(r"^(\d+)S").cast(int).fill_null(0)
    name = pl.col("name").str.replace("/[12]$", "")
    primary = mappings.filter(pl.col("flag") & 0x900 == 0)
    return primary.select(name, "mate", "chrom", pl.col("start") - clip, "mapq").collect()


def judged(mappings: pl.LazyFrame, folder: Path) -> pl.DataFrame:
    both = pl.read_parquet(folder / "truth.parquet").join(_placed(mappings), READ, "left")
    is_near = (pl.col("start") - pl.col("true_start")).abs() <= 20
    return both.with_columns(
        right=(is_near & (pl.col("chrom") == pl.col("true_chrom"))).fill_null(False)
    )


def _figures(mappings: pl.LazyFrame, folder: Path) -> tuple[float, int, float]:
    reads = judged(mappings, folder)
    sure = reads.filter(pl.col("mapq") >= 30)
    return reads["right"].mean(), len(sure), 1 - sure["right"].mean()


def rows() -> Iterator[str]:
    genomes = {
        "E. coli": ecoli(),
        "V. cholerae": made("cholerae", _bacterium) / "genome.fa",
        "Repeat-rich": made("repeats", _repeat_rich) / "genome.fa",
    }
    for name, genome in genomes.items():
        for divergence in 0, 0.025:
            prepare = partial(_prepare, genome, divergence)
            folder = made(f"{genome.parent.name}-truth-{divergence}", prepare)
            mapped = gfdb.map_reads(sorted(folder.glob("*.fq")), folder / "reference.fa")
            right, sure, wrong = _figures(mapped.lazy(), folder)
            their_right, their_sure, their_wrong = _figures(
                gfdb.read_sam(folder / "bwa.sam"), folder
            )
            job = f"{name}, {divergence:.1%} apart"
            behind, share, excess = their_right - right, sure / their_sure, wrong - their_wrong
            figures = f"{right:.2%}", "bwa mem", f"{their_right:.2%}", f"{-100 * behind:+.2f}"
            yield row(f"{job}: within 20 bases", *figures, "-0.1 point", behind <= 0.001)
            figures = f"{sure:,}", "bwa mem", f"{their_sure:,}", f"{share:.1%}"
            yield row(f"{job}: at MAPQ 30", *figures, "95%", share >= 0.95)
            figures = (
                f"{1e4 * wrong:.2f}",
                "bwa mem",
                f"{1e4 * their_wrong:.2f}",
                f"{1e4 * excess:+.2f}",
            )
            yield row(f"{job}: of those, wrong in 10,000", *figures, "+1", excess <= 1e-4)
