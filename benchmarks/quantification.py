"""Transcript counts against kallisto's, on simulated genes with overlapping isoforms."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

import gfdb
from benchmarks.harness import GFDB, THREADS, WORK, race, remove, row, run, speed
from benchmarks.inputs import ecoli, made

GENES, EXONS, FRAGMENTS, READ = 1000, 10, 300_000, 100


def _simulate(folder: Path) -> None:
    """Exons are pieces of E. coli. Abundances are log-normal, and a fifth of them are 0."""
    random, genome = np.random.default_rng(0), gfdb.read_fasta(ecoli()).collect()["sequence"][0]
    bounds = np.cumsum(random.integers(60, 400, GENES * EXONS + 1))
    exons = np.array([genome[a:b] for a, b in pairwise(bounds)], object)
    isoforms = {
        "".join(own[random.random(EXONS) < 0.75])
        for own in exons.reshape(GENES, EXONS)
        for _ in range(random.integers(1, 7))
    }
    letters = sorted(isoform for isoform in isoforms if len(isoform) > 500)
    transcripts = pl.DataFrame(
        {"name": [f"t{n}" for n in range(len(letters))], "sequence": letters}
    )
    gfdb.convert(transcripts, folder / "transcripts.fa")
    # An even run, thinned to each transcript's abundance.
    levels = random.lognormal(0, 1.2, len(letters)).clip(max=12) * (
        random.random(len(letters)) > 0.2
    )
    bases = 2 * READ * FRAGMENTS * 12 / levels.mean()
    depth = bases / transcripts["sequence"].str.len_bytes().sum()
    options = {"length": READ, "insert_size": 250, "insert_sd": 40, "error_rate": 0.005}
    reads = gfdb.simulate_reads(transcripts, depth=depth, out=folder / "even", **options)
    share = pl.col("true_chrom").replace_strict(transcripts["name"], levels / 12)
    kept = reads.filter(pl.col("fragment").hash() % 1_000_000 < 1e6 * share).collect()
    remove(folder / "even")
    gfdb.convert(kept, folder / "reads_{mate}.fq.gz")
    truth = kept.filter(mate=1).group_by(transcript="true_chrom").len("truth")
    truth.write_parquet(folder / "truth.parquet")


def _closeness(estimates: pl.DataFrame, folder: Path) -> tuple[float, float]:
    """Spearman's correlation with the truth, and the mean of `|a - b| / (a + b)`."""
    both = estimates.join(pl.read_parquet(folder / "truth.parquet"), "transcript", "left")
    both = both.select(pl.col("count").round(), pl.col("truth").fill_null(0))
    difference = (pl.col("count") - pl.col("truth")).abs() / (pl.col("count") + pl.col("truth"))
    spearman = pl.corr("count", "truth", method="spearman")
    return both.select(a=spearman, b=difference.fill_nan(0).mean()).row(0)


def rows() -> Iterator[str]:
    folder = made("transcripts", _simulate)
    reads, transcripts = sorted(folder.glob("*.gz")), folder / "transcripts.fa"
    script = (
        'kallisto index -i kallisto.idx "$0" && kallisto quant -i kallisto.idx -o kallisto "$@"'
    )
    command = [*GFDB, "quantify", *reads, transcripts, "-o", "quantified.parquet", "--overwrite"]
    times = race(
        partial(run, command),
        partial(run, ["sh", "-c", script, transcripts, "-t", THREADS, *reads]),
    )
    yield speed("Quantify 300,000 pairs, index included", times[0], "kallisto", times[1], None)
    table = pl.read_parquet(WORK / "quantified.parquet")
    ours = _closeness(table.select(transcript="feature", count="value"), folder)
    table = pl.read_csv(WORK / "kallisto/abundance.tsv", separator="\t", infer_schema_length=None)
    theirs = _closeness(table.select(transcript="target_id", count="est_counts"), folder)
    measures = ("Its Spearman correlation with the truth", 1), ("Its mean relative difference", -1)
    for (name, sign), one, other in zip(measures, ours, theirs, strict=True):
        is_as_close = sign * round(one - other, 3) >= 0
        yield row(name, f"{one:.3f}", "kallisto", f"{other:.3f}", "", "as close", is_as_close)
