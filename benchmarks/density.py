"""HDBSCAN against fast_hdbscan, Leiden against igraph, and counts to clusters against scanpy."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

import gfdb
from benchmarks.harness import WORK, Measured, race, row, run, speed, timed
from benchmarks.inputs import peer_script
from benchmarks.maps import embedding
from gfdb.clustering.modularity import modularity
from gfdb.core.graphs import load_graph
from gfdb.core.table import Table

SHARED = Path(os.environ.get("GFDB_SHARED", Path(__file__).parents[2] / "shared")).absolute()
MIN_SIZE, SEEDS = 10, 5


def rows() -> Iterator[str]:
    yield from _hdbscan("apart", 5)
    yield from _hdbscan("that overlap", 1.5)
    yield from _leiden("by 50 in 20 groups", mixture(200_000, 50, 1))
    yield from _leiden("by 10 in 20 groups that overlap", mixture(200_000, 10, 1))
    if (SHARED / "data/pbmc-sorted").is_dir():
        yield from _sorted_cells(SHARED / "data/pbmc-sorted")


def mixture(count: int, width: int, spread: float) -> np.ndarray:
    random = np.random.default_rng(0)
    centers = spread * random.normal(size=(20, width))
    return random.normal(size=(count, width)) + centers[random.integers(20, size=count)]


def _peer(*arguments: object) -> Measured:
    return Measured(float(run([*peer_script("density.py"), *arguments]).output))


def _labels(clusters: pl.DataFrame) -> np.ndarray:
    return clusters["cluster"].fill_null(0).to_numpy()


def _hdbscan(groups: str, spread: float) -> Iterator[str]:
    np.save(WORK / "density.npy", points := mixture(100_000, 8, spread))
    cluster = partial(gfdb.hdbscan, embedding(points), min_size=MIN_SIZE)
    theirs, ours = race(partial(_peer, "hdbscan", "density.npy", MIN_SIZE), partial(timed, cluster))
    agreement = adjusted_rand_score(_labels(cluster()), np.load(WORK / "labels.npy"))
    job = f"HDBSCAN, 100,000 by 8 in 20 groups {groups} (adjusted Rand {agreement:.3f})"
    yield speed(job, ours, "fast_hdbscan", theirs, 2)


def _leiden(shape: str, points: np.ndarray) -> Iterator[str]:
    """Each turn has another seed. igraph is given its graph ready made, and gfdb a table."""
    edges = gfdb.nearest_neighbors(embedding(points)).select("a", "b", "weight")
    graph = load_graph(Table.of(edges))
    once = graph.sources < graph.targets
    np.save(WORK / "density.npy", np.c_[graph.sources, graph.targets, graph.weights][once])
    found: tuple[list[np.ndarray], list[np.ndarray]] = [], []

    def by_igraph() -> Measured:
        measured = _peer("leiden", "density.npy", len(found[0]))
        found[0].append(np.load(WORK / "labels.npy"))
        return measured

    def by_gfdb() -> Measured:
        return timed(lambda: found[1].append(_labels(gfdb.leiden(edges, seed=len(found[1])))))

    theirs, ours = race(by_igraph, by_gfdb, warm_up=False)
    yield speed(f"Leiden, 15 neighbours of 200,000 points {shape}", ours, "igraph", theirs, 3)
    wanted, got = (np.mean([modularity(graph, labels) for labels in own]) for own in found)
    change, job = got / wanted - 1, "Its modularity, mean of three seeds"
    yield row(
        job, f"{got:.4f}", "igraph", f"{wanted:.4f}", f"{change:+.2%}", "-0.5%", change > -0.005
    )


def _sorted_cells(folder: Path) -> Iterator[str]:
    _peer("scanpy", folder, SEEDS)
    truth = pl.read_csv(folder / "labels.tsv", separator="\t")
    variable = gfdb.variable_features(gfdb.normalize(folder, total=1e4, log=True)).matrix
    scores = gfdb.pca(variable, components=50).scores
    found = (gfdb.leiden(scores, seed=seed) for seed in range(SEEDS))
    join = partial(truth.join, left_on="barcode", right_on="item", maintain_order="left")
    sides = [_labels(join(clusters)) for clusters in found], np.load(WORK / "labels.npy")
    for column, groups in ("celltype", "10 sorted populations"), ("subpop", "5 broad groups"):
        ours, theirs = (
            np.array([adjusted_rand_score(truth[column], labels) for labels in side])
            for side in sides
        )
        shown = [f"{one.mean():.3f} ({one.min():.3f} to {one.max():.3f})" for one in (ours, theirs)]
        job = f"Counts to Leiden clusters, pbmc-sorted: adjusted Rand with the {groups}"
        change, is_met = f"{ours.mean() - theirs.mean():+.3f}", ours.mean() >= theirs.mean()
        yield row(job, shown[0], "scanpy", shown[1], change, "no lower", is_met)
