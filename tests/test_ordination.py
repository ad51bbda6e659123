import gzip

import numpy as np
import polars as pl
import pytest
from scipy.io import mmread
from scipy.optimize import approx_fprime, isotonic_regression, linear_sum_assignment
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn import datasets, decomposition, manifold
from sklearn.covariance import ledoit_wolf_shrinkage

import gfdb
from gfdb.core import memory
from gfdb.ordination import autoencoders, centering, manifolds, stress
from tests.ordination_tables import (
    assert_same_axes,
    axes,
    filled,
    grouped_counts,
    long,
    sheet,
    wide,
)

METHODS = {
    "pca": {"scale": True},
    "lda": {},
    "ica": {"scale": True},
    "kernel_pca": {"scale": True},
    "nmf": {},
    "deconvolve": {},
    "pcoa": {"metric": "manhattan"},
    "mds": {"method": "nonmetric", "restarts": 2},
    "sammon": {"restarts": 2},
    "rda": {"scale": True},
    "cca": {},
    "lle": {"neighbors": 5},
    "laplacian_eigenmaps": {"neighbors": 5},
    "autoencoder": {"iterations": 10},
}
every_method = pytest.mark.parametrize("name", METHODS)


def run(name, values, form=wide, **options):
    labels = sheet(group=[f"g{at % 3}" for at in range(len(values))])
    tables = [form(values), labels][: 1 + (name in ("lda", "rda", "cca"))]
    return getattr(gfdb, name)(*tables, **METHODS[name] | options)


def assert_finite(result):
    for table in result:
        numbers = table.select(pl.selectors.float()).to_numpy()
        assert np.isfinite(numbers).all(), table


@every_method
def test_constant_features_and_repeated_rows(name):
    values = grouped_counts(30, 12, depth=4)
    values[:, 0], values[:, 1], values[:, 2] = 0.1, 0, values[:, 3]
    values[3::3] = values[0]
    result = run(name, values)
    assert_finite(result)
    assert result[0].columns == ["item", "axis_1", "axis_2"]
    scores = axes(result[0])
    assert scores.std(axis=0).min() > 0
    assert np.ptp(scores[::3], axis=0).max() < 1e-6 * scores.std()
    assert (scores.max(axis=0) >= -scores.min(axis=0) * (1 - 1e-6)).all()
    if name not in ("autoencoder", "mds", "sammon"):  # these amplify rounding
        assert axes(run(name, values, long)[0]) == pytest.approx(scores, abs=1e-5 * scores.std())


@every_method
@pytest.mark.parametrize("spoilt", [np.nan, np.inf])
def test_missing_values_are_named(name, spoilt):
    values = grouped_counts(12, 5, depth=9)
    values[7, 2] = spoilt
    with pytest.raises(gfdb.TableError, match="'s7', 'f2'"):
        run(name, values)


@every_method
@pytest.mark.parametrize(
    "values",
    [
        np.zeros((6, 4)),
        np.full((6, 4), 0.1),
        np.outer([1, 2, 3, 4, 5, 6], [1, 2, 3]),
        np.array([[1.0], [2], [4], [8], [9]]),
        np.array([[1.0, 2], [4, 3]]),
        np.array([[1.0, 2, 3]]),
        np.eye(6),
        np.tile([[1.0, 0, 2], [0, 3, 1]], (4, 1)),
        grouped_counts(8, 5, depth=9) * 1e200,
        grouped_counts(8, 5, depth=9) * 1e-200,
    ],
    ids=["zeros", "same", "line", "column", "pair", "one", "apart", "twins", "huge", "tiny"],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_degenerate_input_gives_numbers_or_a_message(name, values):
    try:
        result = run(name, values, components=3)
    except gfdb.TableError as error:
        assert "the table" in str(error) or "profiles" in str(error)  # noqa: PT017
    else:
        assert_finite(result)
        assert len(result[0]) == len(values)


@pytest.mark.parametrize("name", ["nmf", "deconvolve", "cca"])
def test_negative_amounts_are_named(name):
    values = grouped_counts(12, 5, depth=9)
    values[7, 2] = -1
    with pytest.raises(gfdb.TableError, match=r"negative .* at 's7', 'f2'"):
        run(name, values)


@pytest.mark.parametrize("name", ["deconvolve", "cca"])
def test_empty_samples_are_named(name):
    values = grouped_counts(12, 5, depth=9)
    values[7] = 0
    with pytest.raises(gfdb.TableError, match="'s7'"):
        run(name, values)


@pytest.mark.parametrize("name", ["kernel_pca", "pcoa", "mds", "sammon", "lda", "lle", "nmf"])
def test_too_large_a_job_is_refused(name, monkeypatch):
    values = np.random.default_rng(0).random((600, 100))
    monkeypatch.setattr(memory, "default_budget", lambda: 250_000)
    with pytest.raises(gfdb.TableError, match="GB of memory"):
        run(name, values)


@pytest.mark.parametrize("shape", [(90, 20), (30, 80)])
@pytest.mark.parametrize("form", [wide, long])
def test_lda_equals_the_textbook_with_ledoit_wolf_shrinkage(shape, form, monkeypatch):
    from scipy.linalg import eigh

    monkeypatch.setattr(centering, "LEAST_CELLS_FOR_KERNELS", 0)
    monkeypatch.setattr(centering, "DENSEST_FOR_KERNELS", 1)
    values = grouped_counts(*shape, depth=5) + 3 * grouped_counts(shape[0], 1, 1, 5, seed=3)
    means = np.array([values[at % 3 :: 3].mean(axis=0) for at in range(shape[0])])
    spreads = np.sqrt(((values - means) ** 2).sum(axis=0) / (shape[0] - 3))
    within, between = (values - means) / spreads, (means - values.mean(axis=0)) / spreads
    shrinkage = ledoit_wolf_shrinkage(within)
    shrunk = (1 - shrinkage) * np.corrcoef(within.T) + shrinkage * np.eye(shape[1])
    weights = eigh(between.T @ between, shrunk)[1][:, :-3:-1]
    ours = run("lda", values, form)
    assert ours.variance["shrinkage"][0] == pytest.approx(shrinkage)
    assert_same_axes(axes(ours.loadings), weights)
    assert_same_axes(axes(ours.scores), (within + between) @ weights)
    assert axes(gfdb.project(form(values), ours.loadings)) == pytest.approx(axes(ours.scores))


def test_lda_scores_the_telling_features_and_places_unlabelled_items():
    values, groups = np.random.default_rng(0).normal(size=(60, 100)), np.arange(60) % 2
    values[:, [5, 9]] += 4 * groups[:, None]
    labels = sheet(cluster=[*groups[:40].tolist(), *[None] * 20])
    result = gfdb.lda(wide(values), labels)
    assert set(result.loadings.top_k(2, by="score")["feature"]) == {"f5", "f9"}
    assert abs(np.corrcoef(result.scores["axis_1"][40:], groups[40:])[0, 1]) > 0.85
    assert result.scores.columns == ["item", "axis_1"]
    values[:, 7] = groups
    assert gfdb.lda(wide(values), labels).loadings["score"][7] > 0.99
    with pytest.raises(gfdb.OptionError, match="shrinkage"):
        gfdb.lda(wide(values), labels, shrinkage=0)
    with pytest.raises(gfdb.TableError, match="lda"):
        gfdb.reconstruct(result.scores, result.loadings)


def matched(ours, truth):
    """Our columns in the order of the true ones that they are most like."""
    return linear_sum_assignment(cdist(truth.T, ours.T, "correlation"))[1]


def test_ica_unmixes_sources():
    random = np.random.default_rng(0)
    sources = np.c_[random.laplace(size=2000), random.random(2000), random.exponential(size=2000)]
    values = sources @ random.normal(size=(3, 8)) + 5
    result = gfdb.ica(wide(values), components=3, scale=True, seed=2**40)
    scores = axes(result.scores)
    standard = (sources - sources.mean(axis=0)) / sources.std(axis=0, ddof=1)
    assert_same_axes(scores[:, matched(scores**2, standard**2)], standard, 0.04)
    assert result.variance["variance"].is_sorted(descending=True)
    assert result.variance["cumulative"][-1] == pytest.approx(1)
    assert filled(gfdb.reconstruct(result.scores, result.loadings)) == pytest.approx(values)
    assert axes(gfdb.project(wide(values), result.loadings)) == pytest.approx(scores)


@pytest.mark.parametrize("kernel", ["rbf", "polynomial", "cosine", "linear"])
@pytest.mark.parametrize(("height", "form"), [(40, long), (600, wide)])
def test_kernel_pca_equals_scikit_learn(kernel, height, form):
    values = grouped_counts(height, 9, depth=3)
    ours = gfdb.kernel_pca(form(values), kernel=kernel, components=3)
    gamma = 1 / values.var(axis=0, ddof=1).sum()
    theirs = decomposition.KernelPCA(3, kernel=kernel.removesuffix("nomial"), gamma=gamma)
    assert_same_axes(axes(ours.scores), theirs.fit_transform(values))
    assert ours.variance["eigenvalue"].to_numpy() == pytest.approx(theirs.eigenvalues_)


@pytest.mark.parametrize("method", ["least_squares", "poisson"])
@pytest.mark.parametrize("unit", [1, 1e-12])
def test_nmf_finds_the_parts(method, unit):
    random = np.random.default_rng(0)
    amounts, parts = (random.random(s) * (random.random(s) < 0.5) for s in ((80, 3), (3, 40)))
    values = amounts @ parts * unit
    result = gfdb.nmf(long(values), components=3, method=method)
    loadings, scores = axes(result.loadings), axes(result.scores)
    shares = parts.T / parts.sum(axis=1)
    assert loadings[:, matched(loadings, shares)] == pytest.approx(shares, abs=0.005)
    rebuilt = filled(gfdb.reconstruct(result.scores, result.loadings))
    explained = 1 - ((rebuilt - values) ** 2).sum() / (values**2).sum()
    assert result.fit["explained"][0] == pytest.approx(explained)
    assert explained > 0.999
    projected = axes(gfdb.project(wide(values), result.loadings))
    assert projected == pytest.approx(scores, abs=0.01 * scores.max())


def test_deconvolve_gives_exact_proportions_at_any_depth():
    random = np.random.default_rng(0)
    profiles = random.gamma(1, 1, (4, 50)) * [[1], [3], [9], [1]]
    shares, depths = random.dirichlet([1] * 4, 6), np.array([1, 1, 10, 0.1, 2, 3])
    shares[0] = 0, 1, 0, 0
    mixed = wide(depths[:, None] * shares @ profiles).drop("f0")
    result = gfdb.deconvolve(mixed, wide(profiles, stem="type").drop("f1").reverse())
    assert axes(result.scores) == pytest.approx(shares, abs=1e-9)
    assert result.proportions.row(1) == ("s0", "type1", 2, pytest.approx(1))
    assert result.fit["depth", "explained"].to_numpy() == pytest.approx(np.c_[depths, [1] * 6])
    with pytest.raises(gfdb.TableError, match="add up to 'type4'"):
        gfdb.deconvolve(mixed, wide([*profiles, profiles[0] + profiles[2]], stem="type"))
    with pytest.raises(gfdb.TableError, match="share no feature"):
        gfdb.deconvolve(mixed, wide(profiles).select("sample", "f0"))


@pytest.mark.parametrize("types", [2, 3, 5])
def test_deconvolve_finds_unknown_profiles_without_pure_samples(types):
    random = np.random.default_rng(types)
    profiles, shares = random.dirichlet([0.5] * 300, types), random.dirichlet([1] * types, 200)
    counts = random.poisson(shares @ profiles * random.uniform(1e5, 5e5, (200, 1)))
    result = gfdb.deconvolve(wide(counts), components=types)
    order = matched(found := axes(result.scores), shares)
    assert np.abs(found[:, order] - shares).mean() < 0.015
    found = filled(result.profiles)[1:][order]
    assert np.abs(found / counts.sum(axis=1).mean() - profiles).sum(axis=1).max() < 0.15


def test_deconvolve_recovers_mixtures_of_sorted_cells(shared):
    """Half of the cells give the profiles, and the other half are mixed."""
    folder, random = shared / "data/pbmc-sorted", np.random.default_rng(0)
    with gzip.open(folder / "matrix.mtx.gz") as file:
        cells = mmread(file, spmatrix=False).T.tocsr()
    kinds = pl.read_csv(folder / "labels.tsv", separator="\t")["subpop"].to_numpy()
    members = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    profiles = np.array([cells[own[::2]].mean(axis=0) for own in members])
    sizes = random.multinomial(1000, random.dirichlet([1] * 5, 60))
    parts = np.array(
        [
            [
                cells[random.choice(own[1::2], n)].sum(axis=0)
                for own, n in zip(members, row, strict=True)
            ]
            for row in sizes
        ]
    )
    mixed = long(parts.sum(axis=1))
    errors = np.abs(axes(gfdb.deconvolve(mixed, long(profiles)).scores) - sizes / 1000)
    assert errors.mean() < 0.02
    shares = parts.sum(axis=2) / parts.sum(axis=(1, 2))[:, None]
    found = axes(gfdb.deconvolve(mixed, components=5).scores)
    assert np.abs(found[:, matched(found, shares)] - shares).mean() < 0.04


@pytest.mark.parametrize("height", [20, 500])
def test_pcoa_of_euclidean_distances_is_pca(height):
    table = wide(grouped_counts(height, 3, depth=9))
    scores = np.pad(axes(gfdb.pca(table, components=3).scores), ((0, 0), (0, 1)))
    of_points, of_pairs = (gfdb.pcoa(one, components=4) for one in (table, gfdb.distances(table)))
    assert axes(of_points.scores) == pytest.approx(scores)
    assert axes(of_pairs.scores) == pytest.approx(scores, abs=1e-7)
    assert of_pairs.variance.to_numpy() == pytest.approx(of_points.variance.to_numpy())


@pytest.mark.parametrize("is_relative", [False, True])
@pytest.mark.parametrize("shape", [(2, 1), (9, 2), (19, 3)])
def test_stress_and_its_gradient(shape, is_relative, monkeypatch):
    monkeypatch.setattr(stress, "PAIRS_PER_BLOCK", 40)
    random = np.random.default_rng(0)
    points, targets = random.random(shape), pdist(random.random(shape))

    def naive(flat):
        return ((pdist(flat.reshape(shape)) - targets) ** 2 / targets**is_relative).sum()

    value, gradient = stress._raw_stress(points, np.pad(targets, (0, 8)), is_relative)
    assert value == pytest.approx(naive(points))
    assert gradient.ravel() == pytest.approx(approx_fprime(points.ravel(), naive), abs=1e-4)


def test_scaling_recovers_a_flat_map_and_nonmetric_needs_only_the_order():
    table = wide(np.random.default_rng(0).random((40, 2)) * [3e6, 1e6])
    truth, pairs = axes(gfdb.pca(table).scores), gfdb.distances(table)
    for result in gfdb.mds(pairs), gfdb.sammon(table):
        assert axes(result.scores) == pytest.approx(truth, abs=1)
        assert result.fit["stress"][0] < 1e-7
    bent = gfdb.mds(pairs.with_columns(pl.col("distance") ** 3), method="nonmetric")
    assert bent.fit["stress"][0] < 1e-3
    assert np.corrcoef(pdist(axes(bent.scores)), pdist(truth))[0, 1] > 0.999


@pytest.mark.parametrize("ranks", [1, 7, 900, 10**9])
def test_disparities_are_the_isotonic_fit_with_each_tie_in_its_best_order(ranks):
    random = np.random.default_rng(ranks)
    points = random.random((80, 2))
    mapped = pdist(points)
    targets = np.ceil((mapped + random.random(len(mapped))) / 3 * ranks) / ranks
    order = np.lexsort([mapped, targets])
    found = stress._Order(targets).disparities(points)
    np.testing.assert_allclose(found[order], isotonic_regression(mapped[order]).x)


def test_metric_stress_is_no_worse_than_smacof():
    values = grouped_counts(60, 10, groups=5, depth=4)
    ours, given = gfdb.mds(wide(values)), pdist(values)
    theirs = manifold.smacof(cdist(values, values), n_init=4, random_state=0)[0]
    stresses = [np.linalg.norm(pdist(one) - given) for one in (axes(ours.scores), theirs)]
    assert stresses[0] <= stresses[1]
    assert ours.fit["stress"][0] == pytest.approx(stresses[0] / np.linalg.norm(given))


def test_constraints_that_tell_nothing_or_everything_are_refused():
    table, groups = wide(grouped_counts(9, 5, depth=9)), list("abc") * 3
    constraints = sheet(group=groups, again=groups, lab=["x"] * 9, file=list("123456789"))
    with pytest.raises(gfdb.TableError, match="its own file"):
        gfdb.rda(table, constraints)
    with pytest.raises(gfdb.TableError, match="alike in lab"):
        gfdb.cca(table, constraints, terms=["lab"])
    once, twice = (gfdb.rda(table, one) for one in (constraints[:, :2], constraints.drop("file")))
    assert axes(twice.scores) == pytest.approx(axes(once.scores))


@pytest.mark.parametrize(("height", "thin"), [(300, 0), (800, 0), (800, 1000)])
def test_manifolds_equal_scikit_learn(height, thin, monkeypatch):
    monkeypatch.setattr(manifolds, "THIN", thin)
    values, along = datasets.make_s_curve(height, random_state=0)
    theirs = manifold.LocallyLinearEmbedding(n_neighbors=15, eigen_solver="dense").fit(values)
    ours = gfdb.lle(wide(values))
    assert_same_axes(axes(ours.scores), theirs.embedding_ * height**0.5, 1e-4)
    assert ours.spectrum["eigenvalue"].sum() == pytest.approx(theirs.reconstruction_error_, 1e-4)
    theirs = manifold.SpectralEmbedding(n_neighbors=16, random_state=0).fit_transform(values)
    for table in wide(values), gfdb.distances(wide(values)):
        ours = axes(gfdb.laplacian_eigenmaps(table).scores)
        assert_same_axes(ours, theirs * (15 * height) ** 0.5, 1e-6)
    assert abs(spearmanr(ours[:, 0], along).statistic) > 0.99


@pytest.mark.parametrize("name", ["lle", "laplacian_eigenmaps"])
def test_separate_pieces_are_mapped_side_by_side(name, caplog):
    groups, method = np.arange(150) % 5, getattr(gfdb, name)
    values = np.random.default_rng(0).normal(size=(150, 12)) + 20 * groups[:, None]
    scores = axes(method(wide(values)).scores)
    assert "5 separate pieces" in caplog.text
    centers = np.array([scores[groups == group].mean(axis=0) for group in range(5)])
    assert (cdist(scores, centers).argmin(axis=1) == groups).all()
    assert pdist(scores[2::5]) == pytest.approx(pdist(axes(method(wide(values[2::5])).scores)))


def test_repeats_in_a_distances_table_are_one_point():
    table = wide(np.tile(np.random.default_rng(0).random((30, 2)), (2, 1)))
    once = axes(gfdb.laplacian_eigenmaps(table.head(30), neighbors=6).scores)
    twice = axes(gfdb.laplacian_eigenmaps(gfdb.distances(table), neighbors=6).scores)
    assert twice == pytest.approx(np.tile(once, (2, 1)))


@pytest.mark.parametrize("most_at_once", [0, 2000])
def test_an_autoencoder_follows_a_curve_that_pca_cannot(most_at_once, monkeypatch):
    monkeypatch.setattr(autoencoders, "MOST_ITEMS_AT_ONCE", most_at_once)
    angles = np.linspace(0, 4, 600)
    values = np.c_[np.cos(angles), np.sin(angles)] @ np.random.default_rng(0).normal(size=(2, 60))
    result = gfdb.autoencoder(wide(values), components=1, hidden=16)
    assert result.fit["pca_explained"][0] < 0.8 < 0.97 < result.fit["explained"][0]
    assert abs(spearmanr(result.scores["axis_1"], angles).statistic) > 0.99


@pytest.mark.parametrize("method", ["pcoa", "nearest_neighbors"])
def test_a_square_of_distances_is_not_taken_for_points(method, tmp_path):
    pairs = gfdb.distances(wide(np.random.default_rng(0).normal(size=(6, 3))))
    square = gfdb.square_distances(pairs)
    square.write_csv(tmp_path / "square.csv")
    found = [getattr(gfdb, method)(one) for one in (pairs, square, tmp_path / "square.csv")]
    first, *others = (one.scores if method == "pcoa" else one for one in found)
    assert all(other.equals(first) for other in others)


def test_eigenmaps_of_few_items_keep_their_order():
    line = np.c_[np.arange(10.0) ** 1.1, np.zeros(10)]
    scores = axes(gfdb.laplacian_eigenmaps(wide(line)).scores)
    assert abs(spearmanr(scores[:, 0], line[:, 0]).statistic) > 0.95
