"""k-means and its kin, against naive twins and scikit-learn."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.spatial.distance import cdist
from sklearn import cluster, datasets, mixture
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import pairwise_kernels

import gfdb
from gfdb.clustering import clouds, gaussian_mixtures, lloyd, seeding
from gfdb.core.libraries import library_threads
from gfdb.kernels.distance.sums import ABSOLUTE, SQUARED
from tests.ordination_tables import blobs, grouped_counts, long, wide

METHODS = "kmeans", "kmedians", "kmedoids", "kernel_kmeans", "gaussian_mixture"
every_method = pytest.mark.parametrize("method", [getattr(gfdb, n) for n in METHODS], ids=METHODS)


def labels_of(result):
    return result.clusters["cluster"].to_numpy() - 1


def centers_of(result, column="value"):
    return result.centers[column].to_numpy().reshape(result.centers["cluster"].max(), -1)


def best(result, column="inertia"):
    return result.fit.filter("best")[column].item()


def cloud(points, core):
    return clouds.Cloud.exact(points, core).narrowed()[0]


@pytest.mark.parametrize(("count", "width", "k"), [(50, 1, 2), (1301, 3, 21), (2500, 9, 290)])
@pytest.mark.parametrize(
    ("core", "metric", "middle"),
    [(SQUARED, "sqeuclidean", np.mean), (ABSOLUTE, "cityblock", np.median)],
)
def test_bounds_change_none_of_lloyds_steps(count, width, k, core, metric, middle):
    points = blobs(count, width, 5, apart=1)[0]
    centers, before, steps = points[:k], None, 0
    while not np.array_equal(labels := cdist(points, centers, metric).argmin(axis=1), before):
        centers = np.array([middle(points[labels == one], axis=0) for one in range(k)])
        before, steps = labels, steps + 1
    found = lloyd.descend(cloud(points, core), points[:k], 500)
    assert (found.labels.tolist(), found.iterations) == (labels.tolist(), steps + 1)
    np.testing.assert_allclose(found.centers, centers, atol=1e-12)
    assert found.cost == pytest.approx(cdist(points, centers, metric).min(axis=1).sum())


@pytest.mark.parametrize("core", [SQUARED, ABSOLUTE])
def test_empty_clusters_get_points_again(core):
    points = np.repeat([[0.0], [1], [5], [9]], 3, axis=0)
    found = lloyd.descend(cloud(points, core), np.array([[0.0], [50], [60], [70]]), 50)
    assert (sorted(found.centers.ravel()), found.cost, found.converged) == ([0, 1, 5, 9], 0, True)


@pytest.mark.parametrize(("groups", "width", "k"), [(8, 2, 8), (4, 20, 15), (1, 5, 30)])
def test_inertia_is_within_half_a_percent_of_scikit_learns(groups, width, k):
    points = blobs(1500, width, groups)[0]
    ours = [lloyd.k_means(points, k, seed=seed).best.cost for seed in range(5)]
    with library_threads(1):
        theirs = [cluster.KMeans(k, n_init=4, random_state=seed).fit(points) for seed in range(5)]
    assert np.mean(ours) <= 1.005 * np.mean([model.inertia_ for model in theirs])


@pytest.mark.parametrize("core", [SQUARED, ABSOLUTE])
@pytest.mark.parametrize("seed", range(3))
def test_a_sample_misses_no_small_far_cluster(core, seed):
    random = np.random.default_rng(seed)
    far = 1e5 * random.normal(size=(30, 4)) * np.geomspace(1, 1000, 30)[:, None]
    points = np.vstack([far, random.normal(size=(10 * seeding.LEAST_SAMPLE, 4))])
    labels = lloyd.k_means(points, 31, 1, seed, core=core).best.labels
    assert np.bincount(labels)[labels[:30]].tolist() == [1] * 30


def test_seeds_from_a_sample_cost_as_little_as_those_from_all_points(monkeypatch):
    points = blobs(12_000, 6, 25)[0] * np.random.default_rng(0).lognormal(0, 0.3, (12_000, 1))

    def mean_cost():
        randoms = map(np.random.default_rng, range(12))
        seeds = [seeding.choose_seeds(cloud(points, SQUARED), 30, random) for random in randoms]
        assert all(len(np.unique(some, axis=0)) == 30 for some in seeds)
        return np.mean([cdist(points, some, "sqeuclidean").min(axis=1).sum() for some in seeds])

    sampled = mean_cost()
    monkeypatch.setattr(seeding, "LEAST_SAMPLE", len(points))
    assert sampled < 1.03 * mean_cost()


def test_kmeans_tables_describe_one_clustering():
    counts = grouped_counts(70, 12, groups=4, depth=3)
    result = gfdb.kmeans(long(counts), k=6, restarts=7)
    labels, centers = labels_of(result), centers_of(result)
    assert (np.diff(np.bincount(labels)) <= 0).all()
    np.testing.assert_allclose(centers, [counts[labels == one].mean(axis=0) for one in range(6)])
    assert best(result) == pytest.approx(((counts - centers[labels]) ** 2).sum())
    assert result.fit["restart"].to_list() == [*range(1, 8)]
    assert best(result) == result.fit["inertia"].min() < result.fit["inertia"].max()
    turned = gfdb.kmeans(long(counts.T), k=6, restarts=7, by="feature")
    assert turned.centers.columns == ["cluster", "sample", "value"]
    assert_frame_equal(turned.fit, result.fit)


def test_correlation_clusters_profiles_whatever_their_level():
    profiles, truth = blobs(90, 10, 3)
    levels = np.random.default_rng(0).lognormal(0, 2, (2, 90, 1))
    result = gfdb.kmeans(wide(profiles * levels[0] + levels[1]), k=3, metric="correlation")
    assert adjusted_rand_score(truth, labels_of(result)) == 1


@pytest.mark.parametrize("method", [gfdb.kmeans, gfdb.kmedians, gfdb.kmedoids])
def test_units_offsets_and_far_outliers_cost_no_precision(method):
    points, truth = blobs(200, 3, 4, apart=20)
    for changed in points * 1e-60, points * 1e60, points + 1e11:
        assert adjusted_rand_score(truth, labels_of(method(wide(changed), k=4))) == 1
    labels = labels_of(method(wide(np.vstack([np.full(3, 1e14), points])), k=5))
    assert adjusted_rand_score([9, *truth], labels) == 1


@every_method
def test_threads_change_no_bit(method, monkeypatch):
    monkeypatch.setattr(clouds, "CELLS_PER_BLOCK", 1000)
    points = wide(blobs(700, 4, 3, apart=1)[0])
    results = [method(points, k=5, restarts=2, threads=threads) for threads in (1, 2, 3)]
    for tables in zip(*results, strict=True):
        assert tables[0].equals(tables[1])
        assert tables[0].equals(tables[2])


@every_method
def test_repeated_points_share_a_cluster_and_too_few_are_refused(method):
    points = wide(np.repeat([[0.1, 0.7], [3.3, 0.7], [0.1, 9.9]], [5, 3, 1], axis=0))
    assert labels_of(method(points, k=3)).tolist() == [0] * 5 + [1] * 3 + [2]
    assert labels_of(method(points[4:6], k=2)).tolist() == [0, 1]
    assert labels_of(method(points[:5], k=1)).tolist() == [0] * 5
    with pytest.raises(gfdb.TableError, match="only 3 distinct points, too few for 4 clusters"):
        method(points, k=4)
    with pytest.raises(gfdb.TableError, match="only 1 distinct point,"):
        method(points[:5], k=2)
    with pytest.raises(gfdb.TableError, match="only 9 items"):
        method(points, k=10**12)
    with pytest.raises(gfdb.TableError, match="missing or infinite"):
        method(wide([[1, 2], [np.nan, 3], [4, 5]]), k=2)


@every_method
def test_running_out_of_iterations_is_reported(method, caplog):
    result = method(wide(blobs(400, 2, 1)[0]), k=9, iterations=1, restarts=1)
    assert result.fit.select("iterations", "converged").rows() == [(1, False)]
    assert "still moved" in caplog.text


@pytest.mark.parametrize(("count", "k"), [(7, 1), (64, 5), (131, 12), (1100, 3)])
def test_no_swap_improves_the_medoids(count, k):
    points = blobs(count, 3, 4, apart=1)[0]
    apart, table = cdist(points, points, "cityblock"), wide(points)
    result = gfdb.kmedoids(table, k=k, metric="manhattan", restarts=1)
    medoids = result.medoids["item"].str.slice(1).cast(int).to_numpy()
    cost = apart[medoids].min(axis=0).sum()
    assert best(result) == pytest.approx(cost)
    np.testing.assert_allclose(apart[medoids[labels_of(result)], range(count)].sum(), cost)
    assert result.medoids["size"].to_list() == np.bincount(labels_of(result)).tolist()
    for going in range(k):
        rest = apart[np.delete(medoids, going)].min(axis=0, initial=np.inf)
        assert np.minimum(apart, rest).sum(axis=1).min() >= cost * (1 - 1e-6)
    alone = gfdb.kmedoids(gfdb.distances(table, metric="manhattan"), k=k, restarts=1)
    assert_frame_equal(alone.clusters, result.clusters)


def test_medoids_of_distances_that_no_points_have():
    near = {"ab": 1, "ac": 1, "bc": 9, "de": 0, "df": 2, "ef": 1}
    pairs = [(a, b, near.get(a + b, 1e300)) for a in "abcdef" for b in "abcdef" if a < b]
    table = pl.DataFrame(pairs, {"a": str, "b": str, "distance": float}, orient="row")
    result = gfdb.kmedoids(table, k=2)
    assert (result.medoids["item"].to_list(), best(result)) == (["a", "e"], 3)


def test_a_kernel_parts_rings():
    points, truth = datasets.make_circles(300, noise=0.04, factor=0.3, random_state=0)
    assert adjusted_rand_score(truth, labels_of(gfdb.kmeans(wide(points), k=2))) < 0.1
    found = gfdb.kernel_kmeans(wide(points), k=2, gamma=4)
    assert adjusted_rand_score(truth, labels_of(found)) == 1


@pytest.mark.parametrize("kernel", ["rbf", "polynomial", "cosine", "linear"])
def test_each_item_is_nearest_to_its_own_mean_in_the_kernels_space(kernel):
    points = blobs(300, 6, 2, apart=1)[0]
    result = gfdb.kernel_kmeans(wide(points), k=4, kernel=kernel, gamma=0.2)
    values, vectors = np.linalg.eigh(
        pairwise_kernels(points, metric=kernel, filter_params=True, gamma=0.2)
    )
    places, labels = vectors * np.sqrt(values.clip(0)), labels_of(result)
    costs = cdist(places, [places[labels == one].mean(axis=0) for one in range(4)], "sqeuclidean")
    assert costs.argmin(axis=1).tolist() == labels.tolist()
    assert best(result) == pytest.approx(costs.min(axis=1).sum())


@pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
def test_mixtures_equal_scikit_learns_in_any_units(covariance, monkeypatch):
    monkeypatch.setattr(gaussian_mixtures, "TOLERANCE", 1e-12)
    points = blobs(451, 3, 3, seed=1)[0] * [1, 1.5, 0.7] + 40
    kind = covariance.removesuffix("onal")
    theirs = mixture.GaussianMixture(3, covariance_type=kind, tol=1e-12, max_iter=500)
    with library_threads(1):
        theirs.set_params(random_state=0).fit(points)
    result = gfdb.gaussian_mixture(wide(points), k=3, covariance=covariance)
    assert best(result, "bic") == pytest.approx(theirs.bic(points), abs=1e-3)
    assert best(result, "aic") == pytest.approx(theirs.aic(points), abs=1e-3)
    order = cdist(centers_of(result), theirs.means_).argmin(axis=1)
    chances = result.probabilities["probability"].to_numpy().reshape(-1, 3)
    np.testing.assert_allclose(chances, theirs.predict_proba(points)[:, order], atol=1e-3)
    np.testing.assert_allclose(centers_of(result, "weight")[:, 0], theirs.weights_[order], 1e-3)
    assert chances.argmax(axis=1).tolist() == labels_of(result).tolist()
    assert chances.max(axis=1).tolist() == result.clusters["probability"].to_list()
    squares = np.einsum("ik,ikj->kj", chances, (points[:, None] - centers_of(result)) ** 2)
    assert (centers_of(result, "variance") * chances.sum(axis=0)[:, None]).sum() == pytest.approx(
        squares.sum(), 1e-3
    )
    tiny = gfdb.gaussian_mixture(wide(points * 1e-9), k=3, covariance=covariance)
    assert_frame_equal(tiny.clusters, result.clusters)


def test_a_mixture_says_when_clusters_are_too_small_for_their_shapes(caplog):
    gfdb.gaussian_mixture(wide(blobs(30, 20, 3)[0]), k=3, restarts=1)
    assert "cannot show its shape in 20 features" in caplog.text
    with pytest.raises(gfdb.TableError, match="GB of memory"):
        gfdb.gaussian_mixture(long(np.eye(3, 200_000)), k=2)
