import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.spatial.distance import cdist

import gfdb
from gfdb.core import memory
from gfdb.core.graphs import load_graph
from gfdb.core.matrices import Matrix
from gfdb.core.table import Table
from gfdb.ordination import spaces
from gfdb.ordination.affinities import probabilities
from tests import expression_tables
from tests.points import as_array, continuum, embedding


def found(points, neighbors=15, **options):
    """Each item's neighbours by number, and their distances."""
    edges = gfdb.nearest_neighbors(embedding(points), neighbors=neighbors, **options)
    numbers = edges["b"].str.strip_prefix("p").cast(int).to_numpy()
    return numbers.reshape(len(points), -1), edges["distance"].to_numpy().reshape(len(points), -1)


def naive(points, neighbors, metric="euclidean"):
    square = cdist(points, points, metric)
    np.fill_diagonal(square, np.inf)
    order = square.argsort(axis=1, kind="stable")[:, :neighbors]
    return order, np.take_along_axis(square, order, axis=1)


def recall(ours, true):
    return (ours[:, :, None] == true[:, None]).any(axis=1).mean()


CLOUDS = {
    "a line": lambda random: random.random((1500, 1)),
    "a plane": lambda random: random.normal(size=(2000, 2)),
    "many axes": lambda random: random.normal(size=(700, 37)),
    "far from zero": lambda random: random.normal(size=(900, 3)) + 1e9,
    "an outlier": lambda random: np.vstack([random.normal(size=(900, 9)), np.full(9, 1e12)]),
    "every scale": lambda random: (
        random.normal(size=(1200, 4)) * np.logspace(-25, 3, 1200)[:, None]
    ),
    "tight twins": lambda random: (
        random.normal(size=(30, 8)).repeat(40, axis=0) + 1e-9 * random.normal(size=(1200, 8))
    ),
    "tiny values": lambda random: 1e-40 * random.normal(size=(500, 5)),
    "huge values": lambda random: 1e40 * random.normal(size=(500, 5)),
    "a lattice": lambda random: random.integers(8, size=(1500, 3)).astype(float),
    "constant axes": lambda random: random.normal(size=(600, 4)) * [1, 0, 1, 0] + 3,
}


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("neighbors", [1, 17])
def test_exact_neighbors_equal_the_naive_ones_with_ties_by_name(cloud, neighbors):
    points = CLOUDS[cloud](np.random.default_rng(neighbors))
    ours, true = found(points, neighbors, method="exact"), naive(points, neighbors)
    np.testing.assert_array_equal(ours[0], true[0])
    np.testing.assert_allclose(ours[1], true[1], rtol=1e-12)


@pytest.mark.parametrize("method", ["exact", "approximate"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_more_repeats_than_a_cell_holds(method, metric):
    points = np.vstack([np.ones((1500, 3)), np.random.default_rng(0).normal(size=(10, 3))])
    indices, distances = found(points, method=method, metric=metric)
    assert not distances[:1500].any()
    assert all(len({own, *others}) == 16 for own, others in enumerate(indices))


@pytest.mark.parametrize(("count", "neighbors"), [(2, 15), (3, 1), (33, 40), (700, 699)])
@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_few_items_or_many_neighbors(count, neighbors, method):
    points = np.random.default_rng(count).normal(size=(count, 3))
    for metric, theirs in ("euclidean", "euclidean"), ("manhattan", "cityblock"):
        true = naive(points, min(neighbors, count - 1), theirs)[0]
        np.testing.assert_array_equal(
            found(points, neighbors, method=method, metric=metric)[0], true
        )


@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        ("manhattan", "cityblock"),
        ("cosine", "cosine"),
        ("correlation", "correlation"),
        ("bray_curtis", "braycurtis"),
        ("jaccard", "jaccard"),
    ],
)
def test_other_metrics_equal_scipys(metric, theirs):
    points = np.random.default_rng(1).normal(size=(600, 30)).clip(0)
    true = naive(points > 0 if metric == "jaccard" else points, 8, theirs)
    np.testing.assert_allclose(found(points, 8, metric=metric)[1], true[1], atol=1e-12)


def test_distances_and_sparse_matrices_give_the_same_edges():
    random = np.random.default_rng(2)
    points = random.random((150, 400)) * (random.random((150, 400)) < 0.05)
    wide, (down, across) = embedding(points), points.nonzero()
    long = pl.DataFrame(
        {"sample": wide["item"].gather(down), "feature": across, "value": points[down, across]}
    )
    expected = gfdb.nearest_neighbors(wide, metric="cosine")
    assert_frame_equal(gfdb.nearest_neighbors(long, metric="cosine"), expected)
    assert_frame_equal(gfdb.nearest_neighbors(gfdb.distances(wide, metric="cosine")), expected)


@pytest.mark.parametrize(("metric", "theirs"), [("euclidean",) * 2, ("manhattan", "cityblock")])
def test_the_approximate_search_finds_enough_and_repeats(metric, theirs):
    points = continuum(4000, 20)
    indices, distances = found(points, method="approximate", metric=metric, threads=1)
    true = cdist(points[::8], points, theirs)
    assert 0.95 <= recall(indices[::8], true.argsort(axis=1)[:, 1:16]) < 1
    np.testing.assert_allclose(distances[::8], np.take_along_axis(true, indices[::8], axis=1))
    again = found(points, method="approximate", metric=metric, threads=3)
    np.testing.assert_array_equal(again[0], indices)


def test_the_result_is_an_edges_table_with_umaps_weights():
    edges = gfdb.nearest_neighbors(embedding(continuum(200, 6)), neighbors=7)
    graph = load_graph(Table.of(edges.to_arrow()))
    assert graph.edge_count == len({frozenset(pair) for pair in edges.select("a", "b").rows()})
    assert edges["rank"].to_list() == list(range(1, 8)) * 200
    weights, distances = (edges[name].to_numpy().reshape(200, 7) for name in ("weight", "distance"))
    np.testing.assert_allclose(weights.sum(axis=1), 3, rtol=1e-3)
    rates = np.log(weights[:, -1:]) / (distances[:, -1:] - distances[:, :1])
    np.testing.assert_allclose(weights, np.exp(rates * (distances - distances[:, :1])), rtol=1e-4)


def test_probabilities_have_the_perplexity_asked_for():
    chances = probabilities(naive(continuum(200, 6), 30)[1], 10)
    np.testing.assert_allclose(np.exp(-(chances * np.log(chances)).sum(axis=1)), 10, rtol=1e-3)


@pytest.mark.parametrize("operation", ["nearest_neighbors", "tsne", "umap"])
def test_missing_values_and_too_little_memory_are_refused(operation, monkeypatch):
    points, run = embedding(continuum(300, 4)), getattr(gfdb, operation)
    holed = as_array(points)
    holed[7, 2] = np.nan
    with pytest.raises(gfdb.TableError, match=r"missing .* 'p7', 'axis_3'"):
        run(embedding(holed))
    with pytest.raises(gfdb.TableError, match="at least 2 items"):
        run(points.head(1))
    monkeypatch.setattr(memory, "default_budget", lambda: 20_000)
    with pytest.raises(gfdb.TableError, match=r"300 items needs .* memory"):
        run(points)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_a_large_sparse_matrix_is_not_filled(metric, monkeypatch):
    random = np.random.default_rng(3)
    points = random.random((200, 150)) * (random.random((200, 150)) < 0.07)
    points[1] = points[0]
    monkeypatch.setattr(spaces, "MOST_FILLED_CELLS", 0)
    monkeypatch.delattr(Matrix, "dense")
    edges = gfdb.nearest_neighbors(expression_tables.long(points), metric=metric)
    expected = naive(points > 0 if metric == "jaccard" else points, 15, metric)[1]
    assert edges["distance"].to_numpy() == pytest.approx(expected.ravel())
    assert edges["distance"][0] == 0
