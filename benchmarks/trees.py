"""Neighbour joining against scikit-bio, its growth with the taxa, and linkage."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import gfdb
from benchmarks.harness import GFDB, WORK, Measured, race, row, run, speed, timed
from benchmarks.inputs import made, peer_script

TAXA, MOST_TAXA, POINTS = 4000, 20_000, 10_000
NOISE = 0.05  # so that the distances fit no tree
STRAIN = "Escherichia_coli_strain_"


def rows() -> Iterator[str]:
    yield from _against_scikit_bio()
    yield from _growth()
    yield from map(_against_fastcluster, ["average", "ward"])


def _peer(*arguments: object) -> Measured:
    return Measured(float(run([*peer_script("trees.py"), *arguments]).output))


def _against_scikit_bio() -> Iterator[str]:
    pairs = gfdb.tree_distances(gfdb.simulate_tree(leaves=TAXA, clock_deviation=0.5))
    noise = np.random.default_rng(0).lognormal(0, NOISE, len(pairs))
    pairs = pairs.with_columns(pl.col("distance") * noise)
    np.save(WORK / "pairs.npy", pairs["distance"].to_numpy())
    plain = pairs.with_columns((STRAIN + pl.col(side)).alias(side) for side in "ab")
    tables = pairs, plain, plain.sample(fraction=1, shuffle=True, seed=0)
    theirs, *ours = race(
        partial(_peer, "nj", "pairs.npy", "theirs.nwk"),
        *(partial(timed, partial(gfdb.neighbor_joining, table)) for table in tables),
    )
    compared = gfdb.robinson_foulds(gfdb.neighbor_joining(pairs), WORK / "theirs.nwk")
    assert compared["distance"].item() == 0, "the trees differ"
    job = f"Neighbour joining, {TAXA:,} taxa, from a table that gfdb made"
    yield speed(job, ours[0], "scikit-bio", theirs, 15)
    yield speed("The same with each row's own text, 29 letters", ours[1], "scikit-bio", theirs, 6)
    yield speed("The same with the rows shuffled", ours[2], "scikit-bio", theirs, None)


def _growth() -> Iterator[str]:
    def write(folder: Path) -> None:
        for taxa in sizes:
            query = f"""SELECT a, b, distance * (1 + {NOISE} * (hash(a, b) % 2001 / 1000 - 1))
                AS distance
                FROM tree_distances(simulate_tree(leaves := {taxa}, clock_deviation := 0.5))"""
            run([*GFDB, "sql", query, "-o", folder / f"{taxa}.parquet"])

    sizes = MOST_TAXA // 4, MOST_TAXA // 2, MOST_TAXA
    folder = made("pairs", write)
    command = [*GFDB, "neighbor-joining", "--overwrite", "-o", "ours.nwk"]
    runs = race(*(partial(run, [*command, folder / f"{taxa}.parquet"]) for taxa in sizes))
    times = ", ".join(f"{one.seconds:.3g}" for one in runs)
    power = math.log2(runs[2].seconds / runs[1].seconds)
    job = f"Neighbour joining, {', '.join(f'{taxa:,}' for taxa in sizes)} taxa, Parquet to Newick"
    size = runs[2].megabytes / 1024
    result = f"{size:.1f} GB; time as n^{power:.1f}"
    yield row(job, f"{times} s", "", "", result, "under 6 GB", size < 6)


def _against_fastcluster(linkage: str) -> str:
    random = np.random.default_rng(0)
    points = random.normal(size=(POINTS, 50)) + random.normal(size=(20, 50))[np.arange(POINTS) % 20]
    np.save(WORK / "points.npy", points)
    table = pl.DataFrame(points, [f"axis_{n + 1}" for n in range(50)]).with_row_index("item")
    cluster = partial(gfdb.hierarchical, table, linkage=linkage)
    theirs, ours = race(
        partial(_peer, linkage, "points.npy", "theirs.npy"), partial(timed, cluster)
    )
    heights = np.load(WORK / "theirs.npy")[:, 2]
    assert math.isclose(cluster()["length"].sum(), heights.sum() + heights[-1])
    job = f"{linkage.title()} linkage, {POINTS:,} points by 50, distances included"
    return speed(job, ours, "fastcluster", theirs, 2)
