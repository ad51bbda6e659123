"""WGCNA against R's on the tutorial's mouse livers, and its memory for 20,000 genes."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

import gfdb
from benchmarks.harness import GFDB, THREADS, WORK, Measured, race, row, run, speed, timed
from benchmarks.inputs import PEERS, made

SHARED = Path(os.environ.get("GFDB_SHARED", Path(__file__).parents[2] / "shared")).absolute()
GENES, SAMPLES, MODULES = 20_000, 134, 40


def rows() -> Iterator[str]:
    yield from against_r()
    yield one_large_block()


def against_r() -> Iterator[str]:
    path = SHARED / "data/wgcna-liver/expression.csv.gz"
    matrix, command = gfdb.read_matrix(path).collect(), ["Rscript", PEERS / "wgcna.R"]
    theirs, ours, choosing = race(
        lambda: Measured(float(run([*command, path, THREADS, "theirs.csv"]).output)),
        partial(timed, partial(gfdb.wgcna, matrix, power=6)),
        partial(timed, partial(gfdb.wgcna, matrix)),
    )
    both = gfdb.wgcna(matrix, power=6).modules.join(pl.read_csv(WORK / "theirs.csv"), on="item")
    agreement = adjusted_rand_score(both["module"], both["cluster"].fill_null(0))
    job = f"WGCNA, 3,600 genes by 134 mice, power 6 (adjusted Rand {agreement:.3f})"
    yield speed(job, ours, "R with OpenBLAS", theirs, 6)
    yield speed("The same, where gfdb also chooses the power", choosing, "R", theirs, None)


def one_large_block() -> str:
    random, planted = np.random.default_rng(0), np.arange(GENES) % MODULES

    def write(folder: Path) -> None:
        signals = random.normal(size=(MODULES, SAMPLES))[planted]
        values = signals * random.uniform(0.7, 2, (GENES, 1)) + random.normal(size=signals.shape)
        table = pl.DataFrame(values, [f"mouse{n}" for n in range(SAMPLES)])
        table.with_row_index("feature").write_parquet(folder / "genes.parquet")

    path = made("coexpression", write) / "genes.parquet"
    ours = run([*GFDB, "wgcna", path, "--power", 6, "--overwrite", "-o", "modules.parquet"])
    found = pl.read_parquet(WORK / "modules.parquet")["cluster"].fill_null(0)
    agreement = adjusted_rand_score(planted, found)
    job = f"WGCNA, {GENES:,} genes in one block (adjusted Rand {agreement:.3f})"
    size = ours.megabytes / 1024
    return row(job, f"{ours.seconds:.3g} s", "", "", f"{size:.1f} GB", "under 6 GB", size < 6)
