"""Neighbours, UMAP and t-SNE beside faiss, pynndescent, umap-learn and openTSNE, in process.

gfdb's times include reading its tables and making its results; the peers start from arrays.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import gfdb
from benchmarks.harness import WORK, Measured, race, row, run, speed, timed
from benchmarks.inputs import peer_script

WIDTH, NEIGHBORS = 50, 15
LEAST_RECALL = 0.95
# The cheapest settings that reach it: faiss's probes, and pynndescent's neighbours. Faster first.
SEARCHES = {
    ("mixture", 50_000): {"pynndescent": 21, "faiss": 10},
    ("continuum", 50_000): {"pynndescent": 16, "faiss": 13},
    ("mixture", 500_000): {"pynndescent": 38, "faiss": 25},
    ("continuum", 500_000): {"pynndescent": 16, "faiss": 14},
}
MAPS = {"umap": ("umap-learn", 15, 2), "tsne": ("openTSNE", 30, 4)}
SCORES = {"trustworthiness": 0.001, "neighbor_recall": 0.001}  # as between two seeds


def mixture(count: int) -> np.ndarray:
    """Twenty round clusters, far apart."""
    random = np.random.default_rng(1)
    centers = 3 * random.normal(size=(20, WIDTH))
    return centers[random.integers(20, size=count)] + random.normal(size=(count, WIDTH))


def continuum(count: int) -> np.ndarray:
    """One bent, noisy cloud of twelve dimensions."""
    random = np.random.default_rng(2)
    axes = random.normal(size=(12, WIDTH)) / np.sqrt(np.arange(1, 13))[:, None]
    bent = 3 * np.tanh(random.normal(size=(count, 12)) @ axes / 2)
    return bent + 0.3 * random.normal(size=(count, WIDTH))


def blood_cells(folder: Path) -> np.ndarray:
    counts = gfdb.normalize(gfdb.read_matrix(folder), total=10_000, log=True)
    chosen = gfdb.variable_features(counts).matrix
    return gfdb.pca(chosen, components=WIDTH, scale=True).scores.drop("item").to_numpy()


def rows() -> Iterator[str]:
    for name, count in SEARCHES:
        yield from search_rows(name, count)
    cells = Path(os.environ.get("GFDB_SHARED", "../shared")) / "data/pbmc-sorted"
    for operation in MAPS:
        yield from map_rows(operation, "mixture", mixture(30_000))
        yield from map_rows(operation, "continuum", continuum(30_000))
        if cells.is_dir():
            yield from map_rows(operation, "blood cells", blood_cells(cells), has_target=False)


def search_rows(name: str, count: int) -> Iterator[str]:
    points = globals()[name](count).astype(np.float32)
    table, asked = embedding(points), np.arange(0, count, count // 1000)
    squares = np.einsum("ij,ij->i", points, points)
    true = [_nearest(points, squares, at) for at in asked]

    def recall(found: np.ndarray) -> float:
        return float(np.mean([np.isin(*pair) for pair in zip(true, found[asked], strict=True)]))

    search = partial(gfdb.nearest_neighbors, table, neighbors=NEIGHBORS)
    ours = recall(search()["b"].cast(int).to_numpy().reshape(count, -1))
    assert ours >= LEAST_RECALL, f"gfdb's recall is {ours}"
    time = race(partial(timed, search), warm_up=False)[0]
    for place, (peer, setting) in enumerate(SEARCHES[name, count].items()):
        [theirs] = race(_peer(peer, setting, points), repeats=1 if place else 3, warm_up=False)
        job = f"Neighbours, {name} of {count:,}, recall {ours:.3f}"
        yield speed(
            job, time, f"{peer}, {recall(np.load(WORK / 'maps-result.npy')):.3f}", theirs, 2
        )


def map_rows(
    operation: str, name: str, points: np.ndarray, has_target: bool = True
) -> Iterator[str]:
    peer, setting, target = MAPS[operation]
    table = embedding(points.astype(np.float32))
    draw = partial(getattr(gfdb, operation), table)
    drawn = draw()
    assert drawn.equals(draw(threads=1)), "one thread gives another map"
    ours, theirs = race(partial(timed, draw), _peer(peer, setting, points), warm_up=False)
    yield speed(
        f"`{operation}`, {name} of {len(points):,}", ours, peer, theirs, target * has_target
    )
    maps = drawn, embedding(np.load(WORK / "maps-result.npy"))
    scores = pl.concat(gfdb.embedding_quality(table, one, max_items=30_000) for one in maps)
    for score in scores.columns[:3]:
        own, other = scores[score]
        wanted, is_met = "equal" * (score in SCORES), own >= other - SCORES.get(score, 0)
        yield row(f"Its {score}", f"{own:.4f}", peer, f"{other:.4f}", "", wanted, is_met)


def _nearest(points: np.ndarray, squares: np.ndarray, item: int) -> np.ndarray:
    apart = squares - 2 * (points @ points[item])
    apart[item] = np.inf
    return np.argpartition(apart, NEIGHBORS)[:NEIGHBORS].copy()


def embedding(points: np.ndarray) -> pl.DataFrame:
    axes = pl.DataFrame(
        points, [f"axis_{axis + 1}" for axis in range(points.shape[1])], orient="row"
    )
    return axes.cast(pl.Float64).with_row_index("item").cast({"item": pl.String})


def _peer(name: str, setting: int, points: np.ndarray) -> Callable[[], Measured]:
    WORK.mkdir(parents=True, exist_ok=True)
    np.save(WORK / "maps-points.npy", points.astype(np.float32))
    command = *peer_script("maps.py"), name, setting, "maps-points.npy", "maps-result.npy"
    return lambda: Measured(float(run(command).output))
