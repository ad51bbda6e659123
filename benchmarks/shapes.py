"""Every clustering method on the public shapes, as the table in docs/clustering.md."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl

import gfdb
from benchmarks.distance_accuracy import DATA

SHAPES = [
    *("R15", "D31", "aggregation", "compound", "flame"),
    *("pathbased", "jain", "3-spiral", "chainlink", "cluto-t4-8k"),
]
LINKAGES = "single", "complete", "average", "weighted", "ward", "centroid", "median"
GOOD = 0.9
SIZES, NEIGHBORS = (3, 5, 10, 20, 40), (3, 5, 10, 15, 30)
RESOLUTIONS = 0.003, 0.01, 0.03, 0.1, 0.3, 1
SHARES = 0.03, 0.045, 0.07, 0.1, 0.15, 0.22, 0.33, 0.5  # of the points' spread


class Shape(NamedTuple):
    points: pl.DataFrame
    labels: pl.DataFrame
    k: int
    spread: float  # the root of the total variance

    @classmethod
    def named(cls, name: str) -> Shape:
        table = pl.read_csv(DATA / "shapes" / f"{name}.csv", infer_schema=False)
        table = table.with_row_index("item").select("item", "label", pl.col("^[xyz]$").cast(float))
        points, labels = table.drop("label"), table.select("item", "label")
        spread = sum(points.drop("item").var().row(0)) ** 0.5
        return cls(points, labels, len(set(labels["label"]) - {"noise"}), spread)

    def score(self, result: pl.DataFrame | tuple) -> float:
        clusters = result[0] if isinstance(result, tuple) else result
        return gfdb.compare_clusters(clusters, self.labels).summary["adjusted_rand"].item()


def cut(points: pl.DataFrame, linkage: str, k: int) -> pl.DataFrame:
    return gfdb.cut_tree(gfdb.hierarchical(points, linkage=linkage), k=k)


def dynamic_cut(points: pl.DataFrame) -> pl.DataFrame:
    return gfdb.cut_tree(gfdb.hierarchical(points), points)


def methods(shape: Shape) -> Iterator[tuple[str, Callable, list[dict]]]:
    """Each row's name, its method, and the options among which the best counts."""
    given, lengths = {"k": shape.k}, [share * shape.spread for share in SHARES]
    grids = {
        "kernel_kmeans": ("gamma", [1 / length**2 for length in lengths[3:]]),
        "spectral": ("neighbors", NEIGHBORS),
        "dbscan": ("radius", lengths),
        "optics": ("min_points", SIZES),
        "hdbscan": ("min_size", SIZES),
        "mean_shift": ("bandwidth", lengths),
        "snn_cliq": ("neighbors", NEIGHBORS),
        "louvain": ("resolution", RESOLUTIONS),
        "leiden": ("resolution", RESOLUTIONS),
    }
    for linkage in LINKAGES:
        yield f"`hierarchical`, {linkage}", cut, [given | {"linkage": linkage}]
    yield "`cut_tree`, dynamic", dynamic_cut, [{}]
    for name in "kmeans", "kmedians", "kmedoids", "gaussian_mixture":
        yield f"`{name}`", getattr(gfdb, name), [given]
    for name, (option, values) in grids.items():
        method, fixed = getattr(gfdb, name), given if name in ("kernel_kmeans", "spectral") else {}
        yield f"`{name}`", method, [fixed]
        yield f"The best `{option}`", method, [fixed, *(fixed | {option: one} for one in values)]


def rows() -> Iterator[str]:
    shapes = [Shape.named(name) for name in SHAPES]
    yield f"\n| Method | {' | '.join(SHAPES)} |\n" + "|---" * (1 + len(SHAPES)) + "|"
    for row in zip(*map(methods, shapes), strict=True):
        scores = [
            max(shape.score(method(shape.points, **options)) for options in tries)
            for shape, (_, method, tries) in zip(shapes, row, strict=True)
        ]
        cells = [f"**{s:.2f}**" if round(s, 2) >= GOOD else f"{s:z.2f}" for s in scores]
        yield f"| {row[0][0]} | {' | '.join(cells)} |"
