"""Each ordination beside scikit-learn, scipy or R, in process.

gfdb's times include reading its tables and making its results; the peers start from arrays.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import optimize, sparse
from scipy.spatial.distance import pdist
from sklearn import datasets, decomposition, discriminant_analysis, manifold, neural_network

import gfdb
from benchmarks.harness import WORK, Measured, race, run, speed, timed
from gfdb.ordination.axes import oriented

WRAPPER = 1 / 1.2
GROUPS = 12


class Job(NamedTuple):
    """Each side gives a figure of merit, of which gfdb's may be only so much the lower."""

    name: str
    ours: Callable[[], float]
    peer: str
    theirs: Callable[[], float | Measured]
    slack: float = 1e-6
    target: float | None = WRAPPER


def counts(height: int, width: int, depth: float) -> sparse.csr_array:
    """Cell `i` is of the type `i % GROUPS`, and has some of 30 programmes too."""
    random = np.random.default_rng(0)
    levels = random.gamma(0.5, 2, width) * random.gamma(2, 0.5, (GROUPS + 30, width)) * depth
    blocks = []
    for cells in np.array_split(np.arange(height), 1 + height // 2000):
        means = levels[cells % GROUPS] + random.dirichlet([0.1] * 30, len(cells)) @ levels[GROUPS:]
        blocks.append(sparse.csr_array(random.poisson(means / 2).astype(float)))
    return sparse.vstack(blocks, "csr")


def wide(values: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(values, orient="row").select(
        pl.format("cell{}", pl.int_range(pl.len())).alias("sample"), pl.all()
    )


def long(values: sparse.csr_array) -> pl.DataFrame:
    cells = values.tocoo()
    frame = pl.DataFrame({"sample": cells.row, "feature": cells.col, "value": cells.data})
    return frame.with_columns(
        sample=pl.format("cell{}", "sample"), feature=pl.format("gene{}", "feature")
    )


def in_r(values: np.ndarray, constraints: np.ndarray, expression: str) -> Measured:
    WORK.mkdir(parents=True, exist_ok=True)
    np.hstack([constraints, values]).tofile(file := WORK / "ordination.doubles")
    script = Path(__file__).parent / "peers" / "ordination.R"
    seconds, value = run(["Rscript", script, file, len(values), expression]).output.split()
    return Measured(float(seconds), output=value)


def linear() -> Iterator[Job]:
    cells = counts(50_000, 2000, 0.09).log1p()
    table = long(cells)
    for solver in "arpack", "covariance_eigh":
        theirs = decomposition.PCA(50, svd_solver=solver)
        yield Job(
            f"`pca`, 50,000 by 2,000 at {cells.nnz / 1e8:.0%} filled, 50 axes",
            lambda: gfdb.pca(table, components=50).variance["variance"].sum(),
            f"scikit-learn, {solver}",
            lambda theirs=theirs: (theirs.fit_transform(cells) ** 2).sum() / 49_999,
        )

    def nmf() -> float:
        model = decomposition.NMF(10, init="nndsvda", max_iter=40, random_state=0).fit(cells)
        return 1 - model.reconstruction_err_**2 / (cells.data @ cells.data)

    yield Job(
        "`nmf`, the same, 10 axes, 40 iterations",
        lambda: gfdb.nmf(table, components=10, iterations=40).fit["explained"][0],
        "scikit-learn",
        nmf,
        slack=0.01,
    )

    values = counts(20_000, 1000, 3).log1p().toarray()
    dense, types = wide(values), np.arange(len(values)) % GROUPS
    yield Job(
        "`pca`, 20,000 by 1,000 dense, 50 axes",
        lambda: gfdb.pca(dense, components=50).variance["variance"].sum(),
        "scikit-learn",
        lambda: (decomposition.PCA(50).fit_transform(values) ** 2).sum() / 19_999,
    )

    def spikiness(sources: np.ndarray) -> float:
        return float(((sources / sources.std(axis=0)) ** 4).mean())

    yield Job(
        "`ica`, the same, 20 axes",
        lambda: spikiness(gfdb.ica(dense, components=20).scores[:, 1:].to_numpy()),
        "scikit-learn",
        lambda: spikiness(
            decomposition.FastICA(20, whiten_solver="eigh", random_state=0).fit_transform(values)
        ),
        slack=0.05,
    )

    def separation(scores: np.ndarray) -> float:
        within = np.mean([scores[types == one, 0].var() for one in range(GROUPS)])
        return float(scores[:, 0].var() / within)

    labels = dense.select("sample", cluster=types)
    fisher = discriminant_analysis.LinearDiscriminantAnalysis("eigen", "auto", n_components=2)
    yield Job(
        "`lda`, the same, 12 classes",
        lambda: separation(gfdb.lda(dense, labels).scores[:, 1:].to_numpy()),
        "scikit-learn",
        lambda: separation(fisher.fit_transform(values, types)),
        slack=0.03,
    )

    def network() -> float:
        # With the same signs, the same seed makes the same network.
        scores = oriented(decomposition.PCA(50).fit_transform(values))
        unit = np.sqrt(scores.var(axis=0, ddof=1).sum())
        model = neural_network.MLPRegressor(
            hidden_layer_sizes=(32, 2, 32),
            activation="tanh",
            learning_rate_init=0.003,
            max_iter=30,
            tol=1e-6,
            random_state=0,
        ).fit(scores / unit, scores / unit)
        lost = ((model.predict(scores / unit) * unit - scores) ** 2).mean(axis=0).sum()
        return float((unit**2 - lost) / values.var(axis=0).sum())

    yield Job(
        "`autoencoder`, the same, 30 iterations",
        lambda: gfdb.autoencoder(dense, iterations=30).fit["explained"][0],
        "scikit-learn's PCA and MLP",
        network,
        slack=0.05,
    )


def mixtures() -> Iterator[Job]:
    random = np.random.default_rng(0)
    profiles, shares = random.gamma(0.5, 100, (10, 5000)), random.dirichlet([1] * 10, 2000)
    values = random.poisson(shares @ profiles).astype(float)
    mixed, types = wide(values), wide(profiles)

    def closeness(amounts: np.ndarray) -> float:
        return -float(np.abs(amounts / amounts.sum(axis=1, keepdims=True) - shares).mean())

    yield Job(
        "`deconvolve`, 2,000 by 5,000, 10 types",
        lambda: closeness(gfdb.deconvolve(mixed, types).scores[:, 1:].to_numpy()),
        "scipy's nnls",
        lambda: closeness(np.array([optimize.nnls(profiles.T, one)[0] for one in values])),
    )


def curved() -> Iterator[Job]:
    values = counts(6000, 100, 3).log1p().toarray()
    table, gamma = wide(values), 1 / values.var(axis=0, ddof=1).sum()
    yield Job(
        "`kernel_pca`, 6,000 by 100",
        lambda: gfdb.kernel_pca(table).variance["eigenvalue"].sum(),
        "scikit-learn",
        lambda: (
            decomposition.KernelPCA(2, kernel="rbf", gamma=gamma).fit_transform(values) ** 2
        ).sum(),
    )
    points, along = datasets.make_s_curve(30_000, random_state=0)
    sheet = wide(points)

    def unrolled(scores: np.ndarray) -> float:
        return float(abs(np.corrcoef(scores[:, 0], along)[0, 1]))

    for name, theirs in {
        "lle": manifold.LocallyLinearEmbedding(n_neighbors=15, random_state=0, n_jobs=-1),
        "laplacian_eigenmaps": manifold.SpectralEmbedding(
            n_neighbors=16, random_state=0, n_jobs=-1
        ),
    }.items():
        yield Job(
            f"`{name}`, an S-curve of 30,000",
            lambda name=name: unrolled(getattr(gfdb, name)(sheet).scores[:, 1:].to_numpy()),
            "scikit-learn",
            lambda theirs=theirs: unrolled(theirs.fit_transform(points)),
            slack=0.01,
        )


def ecological() -> Iterator[Job]:
    values = counts(1500, 500, 3).toarray()
    constraints = np.random.default_rng(0).normal(np.arange(1500)[:, None] % [2, 3, 4])
    table, sheet = wide(values), wide(constraints)
    for name in "rda", "cca":
        yield Job(
            f"`{name}`, 1,500 by 500, 3 terms",
            lambda name=name: getattr(gfdb, name)(table, sheet).variance["eigenvalue"][0],
            "vegan",
            partial(in_r, values, constraints, f"{name}(x, z)$CCA$eig[1]"),
        )
    yield Job(
        "`pcoa`, the same, Bray-Curtis",
        lambda: gfdb.pcoa(table, metric="bray_curtis").variance["eigenvalue"][0],
        "vegan",
        partial(in_r, values, constraints, "wcmdscale(vegdist(x), 2, TRUE)$eig[1]"),
    )

    few = values[:1000, :50]
    points, given = wide(few), pdist(few)

    def smacof() -> float:
        found = manifold.MDS(2, n_init=1, init="classical_mds").fit_transform(few)
        return -float(np.linalg.norm(pdist(found) - given) / np.linalg.norm(given))

    yield Job(
        "`mds`, 1,000 items, one start",
        lambda: -gfdb.mds(points, restarts=1).fit["stress"][0],
        "scikit-learn",
        smacof,
    )
    yield Job(
        "`mds`, the same, non-metric",
        lambda: -gfdb.mds(points, method="nonmetric", restarts=1).fit["stress"][0],
        "MASS",
        partial(in_r, few, constraints[:1000], "-isoMDS(dist(x), trace = FALSE)$stress / 100"),
    )
    yield Job(
        "`sammon`, the same",
        lambda: -gfdb.sammon(points, restarts=1).fit["stress"][0],
        "MASS",
        partial(in_r, few, constraints[:1000], "-sammon(dist(x), trace = FALSE)$stress"),
    )


def measured(work: Callable[[], float | Measured]) -> Measured:
    merits = []
    seconds = timed(lambda: merits.append(work())).seconds
    return merits[0] if isinstance(merits[0], Measured) else Measured(seconds, 0, str(merits[0]))


def rows() -> Iterator[str]:
    with warnings.catch_warnings(action="ignore"):
        for jobs in linear, mixtures, curved, ecological:
            for job in jobs():
                ours, theirs = race(partial(measured, job.ours), partial(measured, job.theirs))
                merit, bar = float(ours.output), float(theirs.output)
                assert merit >= bar - job.slack * abs(bar), f"{job.name}: {merit} against {bar}"
                yield speed(job.name, ours, job.peer, theirs, job.target)
