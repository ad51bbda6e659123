"""Distances of 200 bacterial genomes, against Mash, and of a matrix's rows, against scipy."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.spatial.distance import pdist

import gfdb
from benchmarks.harness import GFDB, THREADS, WORK, Measured, race, remove, run, speed, timed
from benchmarks.inputs import EXAMPLE_GENOMES, made

SPECIES = "E.Coli", "H.Pylori", "S.Aureus", "V.Cholerae"
STRAINS, LINE = 50, 80
MASH_SIZE = 1000
SCIPY_NAMES = {
    "euclidean": "euclidean",
    "manhattan": "cityblock",
    "cosine": "cosine",
    "correlation": "correlation",
    "bray_curtis": "braycurtis",
    "jaccard": "jaccard",
    "sqrt_js": "jensenshannon",
}


def rows() -> Iterator[str]:
    yield genome_row()
    yield from map(matrix_row, SCIPY_NAMES)


def genomes() -> Path:
    """Strains up to 4% apart, evolved from a real genome of each species."""

    def evolve(folder: Path) -> None:
        for seed, species in enumerate(SPECIES):
            root = min((EXAMPLE_GENOMES / species / "references").glob("*.fasta.gz"))
            tree = gfdb.simulate_tree(leaves=STRAINS, height=0.02, seed=seed)
            strains = gfdb.evolve_sequences(tree, root, indel_rate=0.05, seed=seed)
            for sample, name, text in strains.select("sample", "name", "sequence").iter_rows():
                lines = (text[at : at + LINE] for at in range(0, len(text), LINE))
                with (folder / f"{species}-{sample}.fa").open("a") as file:
                    file.write("\n".join([f">{name}", *lines, ""]))

    return made("strains", evolve)


def genome_row() -> str:
    files = sorted(genomes().iterdir())
    ours, theirs = race(
        lambda: run([*GFDB, "sequence-distances", genomes(), "-o", remove(WORK / "strains.phy")]),
        lambda: run(["mash", "triangle", "-p", THREADS, *files]),
    )
    (WORK / "mash.phy").write_text(re.sub(r"\S*/(\S+)\.fa", r"\1", theirs.output))
    mash, own = (gfdb.read_distances(WORK / name).collect() for name in ("mash.phy", "strains.phy"))
    shared = [1 / (2 * np.exp(21 * one["distance"].to_numpy()) - 1) for one in (mash, own)]
    error = np.sqrt((shared[1] + 1 / MASH_SIZE) * (1 - shared[1] + 1 / MASH_SIZE) / MASH_SIZE)
    assert (abs(shared[0] - shared[1]) < 5 * error).all(), "Mash disagrees"
    return speed("Sketch and compare 200 bacterial genomes", ours, "Mash", theirs, 4)


def matrix_row(metric: str) -> str:
    # scipy would take seven minutes a turn for all 5,000.
    random, shape = np.random.default_rng(0), (1000 if metric == "sqrt_js" else 5000, 2000)
    values = random.gamma(2, 5, shape) * (random.random(shape) < 0.7)
    table = pl.DataFrame(values, orient="row").with_row_index("item")
    # scipy is quickest with booleans where only presence counts.
    given, results = values != 0 if metric == "jaccard" else values, {}

    def contender(name: str, work: partial) -> Measured:
        return timed(lambda: results.update({name: work()}))

    gfdb.distances(table.head(9), metric=metric)
    ours, theirs = race(
        partial(contender, "ours", partial(gfdb.distances, table, metric=metric)),
        partial(contender, "theirs", partial(pdist, given, SCIPY_NAMES[metric])),
        warm_up=False,
    )
    unit = np.sqrt(np.log(2)) if metric == "sqrt_js" else 1  # scipy's is in nats
    np.testing.assert_allclose(
        unit * results["ours"]["distance"].to_numpy(), results["theirs"], 1e-9
    )
    return speed(f"`{metric}`, {shape[0]:,} by {shape[1]:,}", ours, "scipy's `pdist`", theirs, 3)
