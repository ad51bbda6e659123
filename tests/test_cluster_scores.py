"""Judging, comparing and counting clusters, against scikit-learn and networkx."""

import networkx as nx
import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.spatial.distance import cdist
from sklearn import metrics

import gfdb
from tests.ordination_tables import blobs, sheet, wide


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=40))
@example([(0, 0), (1, 1), (2, 2)])
@example([(0, 0), (0, 1), (0, 2)])
@example([(at % 7, at % 11 // 3 + at % 7) for at in range(2000)])
def test_agreement_equals_scikit_learns(pairs):
    first, second = map(list, zip(*pairs, strict=True))
    summary, cells = gfdb.compare_clusters(sheet(cluster=first), sheet(kind=second).reverse())
    counts = metrics.cluster.contingency_matrix(first, second)
    expected = [
        len(pairs),
        metrics.adjusted_rand_score(first, second),
        metrics.mutual_info_score(first, second),
        metrics.normalized_mutual_info_score(first, second),
        metrics.adjusted_mutual_info_score(first, second),
        counts.max(axis=1).sum() / len(pairs),
    ]
    assert summary.row(0) == pytest.approx(expected, abs=1e-9)
    assert cells.rows() == [(*pair, pairs.count(pair)) for pair in sorted(set(pairs))]


def test_noise_is_a_group_or_is_dropped():
    found, known = sheet(cluster=[1, 1, 2, None, None]), sheet(type=["a", "a", None, "b", "b", "c"])
    summary, cells = gfdb.compare_clusters(found, known)
    assert cells.rows() == [(1, "a", 2), (2, None, 1), (None, "b", 2)]
    assert summary.select("items", "adjusted_rand").row(0) == (5, 1)
    assert gfdb.compare_clusters(found, known, noise="drop").contingency.rows() == [(1, "a", 2)]
    with pytest.raises(gfdb.TableError, match="no items with both"):
        gfdb.compare_clusters(found[2:], known, noise="drop")
    with pytest.raises(gfdb.TableError, match="no row for 's5'"):
        gfdb.compare_clusters(known, found)


@pytest.mark.parametrize("k", [2, 150])
def test_quality_equals_scikit_learns_and_leaves_noise_out(k):
    points, truth = blobs(1200, 4, k)
    truth[7] = k  # alone in its cluster
    labels = sheet(cluster=[None if at % 10 == 0 else int(one) for at, one in enumerate(truth)])
    summary, clusters, items = gfdb.cluster_quality(wide(points), labels)
    kept = np.arange(1200) % 10 != 0
    points, truth = points[kept], truth[kept]
    widths, names = metrics.silhouette_samples(points, truth), np.unique(truth)
    indices = metrics.davies_bouldin_score, metrics.calinski_harabasz_score
    expected = [len(names), 1080, 120, widths.mean(), *(one(points, truth) for one in indices)]
    assert summary.row(0) == pytest.approx([*expected, None])
    assert items.filter(~kept).null_count().row(0) == (0, 120, 120, 120)
    np.testing.assert_allclose(items.filter(kept)["silhouette"], widths, atol=1e-9)
    assert clusters["cluster"].to_list() == names.tolist()
    np.testing.assert_allclose(clusters["silhouette"], [widths[truth == n].mean() for n in names])
    means = np.array([cdist(points[truth == one], points).mean(axis=0) for one in names])
    means[names[:, None] == truth] = np.inf
    assert items.filter(kept)["neighbor"].to_list() == names[means.argmin(axis=0)].tolist()


def test_distances_alone_give_the_silhouette():
    points, truth = blobs(40, 3, 3)
    pairs, labels = gfdb.distances(wide(points), metric="manhattan"), sheet(type=truth)
    summary = gfdb.cluster_quality(pairs, labels).summary
    width = metrics.silhouette_score(points, truth, metric="manhattan")
    assert summary.row(0) == pytest.approx((3, 40, 0, width, None, None, None))
    assert_frame_equal(gfdb.cluster_quality(wide(points), labels, metric="manhattan")[0], summary)


def test_what_is_undefined_is_null():
    same, halves = wide(np.full((6, 2), 0.1)), sheet(cluster=[1, 1, 1, 2, 2, 2])
    assert gfdb.cluster_quality(same, halves).summary.row(0) == (2, 6, 0, 0, None, None, None)
    assert gfdb.cluster_quality(same, sheet(cluster=[1] * 6))[0].row(0) == (1, 6, 0, *[None] * 4)
    noise = sheet(cluster=pl.Series([None] * 6, dtype=int))
    assert gfdb.cluster_quality(same, noise).summary.row(0) == (0, 0, 6, *[None] * 4)
    loops = pl.DataFrame({"a": ["s0", "s4"], "b": ["s0", "s4"], "weight": 1.0})
    assert gfdb.cluster_quality(loops, halves).summary.row(0) == (2, 2, 0, *[None] * 4)


@pytest.mark.parametrize("resolution", [1, 0.4])
def test_edges_give_the_modularity(resolution):
    graph = nx.karate_club_graph()
    rows = [(f"s{a}", f"s{b}", weight) for a, b, weight in graph.edges(data="weight")]
    edges = pl.DataFrame(rows, ["a", "b", "weight"], orient="row")
    clubs = nx.get_node_attributes(graph, "club")
    summary = gfdb.cluster_quality(edges, sheet(club=[*clubs.values()]), resolution=resolution)[0]
    expected = nx.community.modularity(
        graph, nx.utils.groups(clubs).values(), resolution=resolution
    )
    assert summary.row(0) == pytest.approx((2, 34, 0, None, None, None, expected))


def corners(count):
    return wide(12 * np.eye(4)[np.arange(count) % 4] + blobs(count, 4, 1)[0])


@pytest.mark.parametrize("method", ["kmeans", "kmedoids", "gaussian_mixture"])
def test_every_criterion_finds_four_clear_clusters(method):
    points, options = corners(160), {"restarts": 1, "seed": 1}
    scores, choices = gfdb.choose_clusters(points, method=method, max_k=5, replicates=4, **options)
    criteria = ["elbow", "silhouette", "gap", "stability", "bic"][: 4 + method.startswith("g")]
    assert choices.rows() == [(criterion, 4) for criterion in criteria]
    clusters, *_, fit = getattr(gfdb, method)(points, k=5, **options)
    column = "bic" if "bic" in criteria else "inertia"
    assert scores[column][4] == pytest.approx(fit[column].min())
    assert scores["silhouette"][4] == pytest.approx(
        gfdb.cluster_quality(points, clusters).summary["silhouette"].item()
    )
    assert scores.select("silhouette", "stability").row(0) == (None, None)


def test_the_gap_is_about_zero_without_clusters():
    even = np.random.default_rng(0).random((400, 2)) * [5, 1] @ [[1, 1], [-1, 1]]
    scores, choices = gfdb.choose_clusters(wide(even), max_k=4, restarts=1)
    assert scores["gap"].abs().max() < 0.12
    assert dict(choices.rows())["gap"] == 1


def test_choosing_from_distances_and_from_a_sample():
    points, options = corners(120), {"max_k": 6, "replicates": 3}
    scores, choices = gfdb.choose_clusters(gfdb.distances(points), **options)
    assert (scores["gap"].null_count(), choices["k"].to_list()) == (6, [4, 4, 4])
    whole, sampled = (gfdb.choose_clusters(points, max_items=n, **options) for n in (120, 60))
    assert sampled.scores["inertia"].equals(whole.scores["inertia"])
    assert not sampled.scores["silhouette"].equals(whole.scores["silhouette"])
    assert sampled.choices["k"].to_list()[:3] == [4] * 3
    with pytest.raises(gfdb.OptionError, match="Use kmedoids"):
        gfdb.choose_clusters(points, method="kmeans", metric="manhattan")


@pytest.mark.parametrize("method", ["kmeans", "kmedoids", "gaussian_mixture"])
@pytest.mark.parametrize(("distinct", "copies"), [(1, 5), (3, 5), (2, 1)])
def test_k_stops_at_the_distinct_points(method, distinct, copies):
    points = wide(np.repeat(np.eye(3)[:distinct], copies, axis=0))
    scores, choices = gfdb.choose_clusters(points, method=method, replicates=2, restarts=1)
    assert scores["k"].to_list() == [*range(1, distinct + 1)]
    assert scores["inertia"][-1] == 0
    assert choices["k"].is_between(1, distinct).all()


def test_the_elbow_can_be_at_the_last_distinct_point():
    points = pl.DataFrame({"item": range(20), "axis_1": [0.0, 5.0] * 10})
    picks = [dict(gfdb.choose_clusters(points, max_k=k, replicates=1)[1].rows()) for k in (2, 5)]
    assert [one.get("elbow") for one in picks] == [None, 2]
