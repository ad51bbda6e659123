"""50,000 cells from gzipped MTX to a map, and their markers, beside scanpy.

Each side runs in a process of its own, whose peak memory counts: first on fewer cells, to warm
up, and then timed. Run as a script, this is gfdb's side.
"""

import statistics
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import gfdb
from benchmarks.harness import REPEATS, WORK, Measured, row, run, speed, timed
from benchmarks.inputs import PEERS, made, peer_script

CELLS, GENES, TYPES, PROGRAMS = 50_000, 20_000, 20, 30
WARM_UP_CELLS = 10_500  # enough for both sides to search for neighbours approximately
MEDIAN_COUNTS = 2500
NESTED = """
    CREATE OR REPLACE TEMP TABLE scores AS FROM pca(variable_features(normalize(
        filter_matrix('{folder}', min_features := 200, min_samples := 3),
        total := 1e4, log := true)), components := 50);
    CREATE OR REPLACE TEMP TABLE edges AS FROM nearest_neighbors(scores);
    FROM umap(scores)
"""


def simulate(folder: Path, cells: int, genes: int) -> None:
    """Cells of some types, each with a mixture of programmes; genes are not in order of name."""
    from scipy import io, sparse
    from xopen import xopen

    random = np.random.default_rng(0)
    changes = random.normal(0, 1, (TYPES + PROGRAMS, genes))
    changes *= random.random(changes.shape) < 0.1
    levels, types = random.normal(0, 2.2, genes), random.integers(TYPES, size=cells)
    blocks = []
    for own in np.array_split(types, cells // 500):
        mixtures = random.dirichlet([0.1] * PROGRAMS, len(own))
        rates = np.exp(levels + changes[own] + mixtures @ changes[TYPES:])
        depths = MEDIAN_COUNTS * random.lognormal(0, 0.5, len(own)) / rates.sum(axis=1)
        blocks.append(sparse.csr_array(random.poisson(rates * depths[:, None]).astype(np.int32)))
    barcodes = sorted("".join(bases) + "-1" for bases in random.choice(list("ACGT"), (cells, 16)))
    ids = [f"ENSG{number:011d}" for number in random.permutation(genes)]
    lists = {"barcodes": barcodes, "features": [f"{id}\t{id}\tGene Expression" for id in ids]}
    for name, lines in lists.items():
        with xopen(folder / f"{name}.tsv.gz", "wt") as file:
            file.write("\n".join(lines) + "\n")
    with xopen(folder / "matrix.mtx.gz", "wb", compresslevel=4, threads=0) as file:
        io.mmwrite(file, sparse.vstack(blocks, "csr").T.tocoo())
    labels = {"sample": barcodes, "type": [f"type{own}" for own in types]}
    pl.DataFrame(labels).write_csv(folder / "types.csv")


def normalized(folder: str, handle=lambda frame: frame) -> pl.DataFrame:
    counts = handle(gfdb.filter_matrix(folder, min_features=200, min_samples=3))
    return handle(gfdb.normalize(counts, total=1e4, log=True))


def in_python(folder: str, handle=lambda frame: frame) -> pl.DataFrame:
    chosen = gfdb.variable_features(normalized(folder, handle))
    scores = gfdb.pca(handle(chosen.matrix), components=50).scores
    gfdb.nearest_neighbors(scores)
    return gfdb.umap(scores)


ROUTES = {
    "Python": in_python,
    "SQL": lambda folder: gfdb.sql(NESTED.format(folder=folder)).pl(),
    "Python, reading every frame": partial(in_python, handle=pl.DataFrame.clone),
}


def ours(route: str, warm_up: str, folder: str, repeats: int) -> float:
    ROUTES[route](warm_up)
    maps = []
    times = [timed(lambda: maps.append(ROUTES[route](folder))).seconds for _ in range(repeats)]
    maps[-1].write_csv("gfdb_map.csv")
    return statistics.median(times)


def own_time(*command: object) -> Measured:
    measured = run(command)
    return measured._replace(seconds=float(measured.output))


def inputs() -> tuple[Path, Path]:
    warm_up = made("few_cells", partial(simulate, cells=WARM_UP_CELLS, genes=2500))
    return warm_up, made("cells", partial(simulate, cells=CELLS, genes=GENES))


def pipeline_rows(repeats: int = REPEATS) -> Iterator[str]:
    folders = inputs()
    theirs = own_time(*peer_script("single_cell.py"), "pipeline", *folders, repeats)
    script = f"import sys; sys.path[:0] = [{str(PEERS.parents[1])!r}]; import {__name__} as job"
    for route in ROUTES:
        call = f"print(job.ours(*{[route, *map(str, folders), repeats]!r}))"
        found = own_time(sys.executable, "-c", f"{script}; {call}")
        is_usual = route in ("Python", "SQL")
        job = f"{CELLS:,} cells from MTX to UMAP, {route}"
        yield speed(job, found, "scanpy", theirs, 3 if is_usual else None)
        if is_usual:
            share = found.megabytes / theirs.megabytes
            yield row("Its memory", "", "", "", f"{share:.2f} times", "1 time", share <= 1)
    chosen = gfdb.variable_features(normalized(str(folders[1])))
    genes = set(chosen.features.filter("selected")["feature"])
    assert len(genes & set((WORK / "scanpy_genes.txt").read_text().split())) >= 1995
    scores = gfdb.pca(chosen.matrix, components=50).scores
    shown = [
        "{trustworthiness:.3f}, {neighbor_recall:.3f}".format(
            **gfdb.embedding_quality(scores, WORK / f"{side}_map.csv").row(0, named=True)
        )
        for side in ("gfdb", "scanpy")
    ]
    yield row("The maps' trustworthiness and recall", shown[0], "scanpy", shown[1], "", "", True)


def marker_rows(repeats: int = REPEATS) -> Iterator[str]:
    folders = inputs()
    theirs = own_time(*peer_script("single_cell.py"), "markers", *folders, repeats)
    cells, types = normalized(str(folders[1])), folders[1] / "types.csv"
    rank = partial(gfdb.rank_features, labels=types, method="wilcoxon")
    found = set(rank(cells, top=100).select("label", "feature").rows())
    expected = pl.read_csv(WORK / "scanpy_markers.csv").select("group", "names").rows()
    assert len(found.intersection(expected)) >= 0.9 * len(expected)
    for form in "", ", from a frame that was read":
        cells = cells.clone() if form else cells
        seconds = statistics.median(timed(partial(rank, cells)).seconds for _ in range(repeats))
        job = f"Markers of {TYPES} types by Wilcoxon{form}"
        yield speed(job, Measured(seconds), "scanpy", Measured(theirs.seconds), 5)


def rows() -> Iterator[str]:
    yield from pipeline_rows()
    yield from marker_rows()
