"""DBSCAN, HDBSCAN, OPTICS and mean shift beside scikit-learn, and their spanning tree."""

import numpy as np
import polars as pl
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import gfdb
from gfdb.clustering import boxes
from gfdb.clustering.spanning import Reachability
from gfdb.core.matrices import load_matrix
from gfdb.core.table import Table
from gfdb.ordination.spaces import space_of
from tests.ordination_tables import long, wide

METRICS = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


def blobs(count=600, width=3, seed=0):
    """Eight groups of unlike widths, and a tenth of noise."""
    random = np.random.default_rng(seed)
    centers, own = random.uniform(1, 30, (8, width)), np.arange(count) % 8
    points = centers[own] + random.normal(size=(count, width)) * (0.3 + own[:, None] / 8)
    points[::10] = random.uniform(1, 30, points[::10].shape)
    return points


def labels_of(result):
    clusters = result.clusters if isinstance(result, tuple) else result
    return clusters["cluster"].fill_null(-1).to_numpy()


def assert_same_clusters(ours, theirs):
    assert np.array_equal(ours < 0, theirs < 0)
    assert adjusted_rand_score(ours, theirs) == 1


def reachabilities(points, min_points, metric="euclidean"):
    apart = squareform(pdist(points, METRICS[metric]))
    cores = np.sort(apart)[:, min_points - 1]
    return np.maximum(apart, np.maximum.outer(cores, cores))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("points", "min_points"),
    [
        (blobs(), 1),
        (blobs(777, 2), 5),
        (blobs(300, 21), 30),
        (blobs(500, 2).round(), 4),
        (np.repeat(blobs(20, 2), 15, axis=0), 3),
        (blobs(2), 2),
    ],
    ids=["single", "plane", "wide", "ties", "repeats", "two"],
)
def test_the_spanning_tree_is_the_shortest(points, min_points, metric, monkeypatch):
    monkeypatch.setattr(boxes, "POINTS_PER_TASK", 50)
    reach = Reachability(space_of(load_matrix(Table.of(wide(points))), metric), min_points)
    expected = reachabilities(points, min_points, metric)
    heights = linkage(squareform(expected, checks=False), "single")[:, 2]
    for longest in np.inf, 1.001 * heights[-len(heights) // 9] + 1e-9:
        first, second, lengths = reach.forest(min_points, longest)
        np.testing.assert_allclose(np.sort(lengths), heights[heights <= longest], atol=1e-12)
        np.testing.assert_allclose(lengths, expected[first, second], atol=1e-12)


@pytest.mark.parametrize(
    ("metric", "radius", "min_points"),
    [
        ("euclidean", 1.0, 5),
        ("euclidean", 3.0, 40),
        ("euclidean", 0.8, 1),
        ("manhattan", 1.5, 6),
        ("cosine", 0.0005, 5),
    ],
)
def test_dbscan_equals_scikit_learns_up_to_border_points(metric, radius, min_points):
    points = blobs()
    found = gfdb.dbscan(wide(points), radius=radius, min_points=min_points, metric=metric)
    model = cluster.DBSCAN(radius, min_samples=min_points, metric=metric).fit(points)
    cores, ours = model.core_sample_indices_, labels_of(found)
    assert np.array_equal(np.flatnonzero(found["core_distance"] <= radius), cores)
    assert ours.max() > 2
    assert_same_clusters(ours[cores], model.labels_[cores])
    assert np.array_equal(ours < 0, model.labels_ < 0)
    nearest = cores[squareform(pdist(points, METRICS[metric]))[:, cores].argmin(axis=1)]
    assert np.array_equal(ours[ours > 0], ours[nearest][ours > 0])


def test_dbscan_counts_an_item_at_just_the_radius():
    line = wide(np.array([0, 2, 4, 6, 9, 11, 13, 20])[:, None])
    assert labels_of(gfdb.dbscan(line, radius=2, min_points=3)).tolist() == [1] * 4 + [2] * 3 + [-1]


def test_dbscan_chooses_a_radius_between_clusters_and_noise():
    found = gfdb.dbscan(wide(blobs(1200)))
    is_noise = np.arange(1200) % 10 == 0
    assert adjusted_rand_score(labels_of(found), np.where(is_noise, 8, np.arange(1200) % 8)) > 0.8
    assert found.equals(gfdb.dbscan(wide(blobs(1200)), radius=found["radius"][0]))


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("seed", range(3))
def test_hdbscan_equals_scikit_learns_without_ties(method, seed):
    """Two points to a core add nothing to any distance, and so make no ties."""
    points = blobs(seed=seed)
    found = gfdb.hdbscan(wide(points), min_size=6, min_points=2, method=method)
    model = cluster.HDBSCAN(6, 2, cluster_selection_method=method, copy=True).fit(points)
    assert_same_clusters(labels_of(found), model.labels_)
    np.testing.assert_allclose(found["probability"], model.probabilities_, atol=1e-9)


@pytest.mark.parametrize("metric", METRICS)
def test_hdbscan_equals_scikit_learns_up_to_ties(metric):
    points = blobs()
    ours = labels_of(gfdb.hdbscan(wide(points), min_size=15, metric=metric))
    theirs = cluster.HDBSCAN(15, metric=metric, copy=True).fit_predict(points)
    assert ours.max() == theirs.max() + 1
    assert adjusted_rand_score(ours, theirs) > 0.98


def test_outlier_scores_compare_with_the_densest_part_of_the_nearest_cluster():
    line = np.array([0, 1, 2, 3, 7, 100, 102, 104, 106, 109, 1109])[:, None]
    found = gfdb.hdbscan(wide(line), min_size=3, min_points=1)
    assert labels_of(found).tolist() == [1] * 5 + [2] * 5 + [-1]
    assert found["outlier_score"].to_list() == pytest.approx(
        [0, 0, 0, 0, 3 / 4, 0, 0, 0, 0, 1 / 3, 0.999]
    )


@pytest.mark.parametrize("min_points", [None, 4])
def test_hdbscan_takes_the_size_that_leaves_the_fewest_unassigned(min_points):
    points, sizes = wide(blobs(300, 2)), [3, 5, 8, 20, 60, 200]
    each = [gfdb.hdbscan(points, min_size=size, min_points=min_points) for size in sizes]
    best = min(reversed(each), key=lambda found: found["cluster"].null_count())
    assert gfdb.hdbscan(points, min_size=[*sizes, 999], min_points=min_points).equals(best)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_optics_equals_scikit_learns(metric):
    points = blobs(250)
    found = gfdb.optics(wide(points), min_size=12, xi=0.05, metric=metric)
    apart = squareform(pdist(points, METRICS[metric]))  # its own would break ties by rounding
    model = cluster.OPTICS(min_cluster_size=12, metric="precomputed").fit(apart)
    assert np.array_equal(found["rank"].arg_sort(), model.ordering_)
    np.testing.assert_allclose(found["reachability"].fill_null(np.inf), model.reachability_)
    np.testing.assert_allclose(found["core_distance"], model.core_distances_)
    assert_same_clusters(labels_of(found), model.labels_)
    cut, dense = (one(wide(points), radius=2, metric=metric) for one in (gfdb.optics, gfdb.dbscan))
    is_core = (dense["core_distance"] <= 2).to_numpy()
    assert_same_clusters(labels_of(cut)[is_core], labels_of(dense)[is_core])


@pytest.mark.parametrize("bandwidth", [None, 4.0])
def test_mean_shift_equals_scikit_learns(bandwidth):
    points = blobs(150)
    found = gfdb.mean_shift(wide(points), bandwidth=bandwidth)
    model = cluster.MeanShift(bandwidth=bandwidth).fit(points)
    assert found.fit["bandwidth"][0] == pytest.approx(
        bandwidth or cluster.estimate_bandwidth(points)
    )
    assert_same_clusters(labels_of(found), model.labels_)
    centers = found.centers["value"].to_numpy().reshape(-1, 3)
    np.testing.assert_allclose(centers[labels_of(found) - 1], model.cluster_centers_[model.labels_])


def test_mean_shift_misses_no_small_cluster_among_many_items():
    points = np.random.default_rng(0).uniform(size=(5000, 2))
    points[:20] += 10 * np.arange(1, 21)[:, None]
    assert gfdb.mean_shift(wide(points), bandwidth=2).fit["clusters"][0] == 21


@pytest.mark.parametrize("method", [gfdb.dbscan, gfdb.hdbscan, gfdb.optics])
def test_distances_and_long_matrices_do_as_well_as_points(method):
    points = blobs(200)
    expected = labels_of(method(wide(points), min_points=2))
    assert_same_clusters(labels_of(method(long(points), min_points=2)), expected)
    assert_same_clusters(labels_of(method(gfdb.distances(wide(points)), min_points=2)), expected)


def test_threads_decide_no_tie():
    points = wide(blobs(6000, 2).round(1))
    for method in gfdb.hdbscan, gfdb.dbscan:
        assert method(points, threads=1).equals(method(points, threads=3))


@pytest.mark.parametrize("method", [gfdb.dbscan, gfdb.hdbscan, gfdb.optics, gfdb.mean_shift])
@pytest.mark.parametrize("places", [1, 3])
@pytest.mark.filterwarnings("error")
def test_identical_points_are_one_cluster(method, places):
    truth = np.arange(90) % places
    found = method(wide(np.column_stack([0.1 + truth, truth**2])))
    assert_same_clusters(labels_of(found), truth)
    if method is gfdb.hdbscan:
        assert found.select("probability", "outlier_score").unique().rows() == [(1, 0)]


def test_nothing_but_noise_is_explained(caplog):
    line = wide(np.arange(9.0)[:, None] ** 2)
    assert gfdb.dbscan(line, radius=0.5, min_points=2)["cluster"].null_count() == 9
    assert "needs a radius of 1" in caplog.text
    assert gfdb.hdbscan(line)["cluster"].null_count() == 9
    assert "never part into two clusters of 5" in caplog.text


@pytest.mark.parametrize("method", [gfdb.dbscan, gfdb.hdbscan, gfdb.optics])
def test_unfit_points_are_refused(method):
    with pytest.raises(gfdb.TableError, match="holds 4 items, fewer than the 5"):
        method(wide(blobs(4)))
    with pytest.raises(gfdb.TableError, match="missing"):
        method(wide(blobs(20)).with_columns(pl.col("f0").shift(1)))
    with pytest.raises(gfdb.TableError, match="too large"):
        method(wide(blobs(20) * 1e200))


@pytest.mark.parametrize("outliers", [0, 1])
def test_defaults_find_clean_blobs_beside_an_outlier(outliers):
    truth = np.arange(300) % 3
    points = np.random.default_rng(0).normal(size=(300, 2)) + 30 * np.eye(3, 2)[truth]
    points = wide(np.vstack([points, np.full((outliers, 2), 1e7)]))
    for found in gfdb.dbscan(points), gfdb.optics(points), gfdb.mean_shift(points).clusters:
        assert adjusted_rand_score(truth, labels_of(found)[:300]) > 0.8
