import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from scipy.optimize import curve_fit
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.manifold import trustworthiness

import gfdb
from gfdb.kernels.ordination import forces, repulsion
from gfdb.kernels.ordination.conversions import LANES
from gfdb.ordination.layouts import Layout
from gfdb.ordination.tsne import SHARPNESS
from gfdb.ordination.umap import _curve
from tests.points import as_array, continuum, embedding

both = pytest.mark.parametrize("draw", [gfdb.tsne, gfdb.umap], ids=["tsne", "umap"])


def purity(coordinates, classes):
    """How often the nearest other point is of a point's class."""
    return (classes[cdist(coordinates, coordinates).argsort(axis=1)[:, 1]] == classes).mean()


def random_layout(count, components):
    random = np.random.default_rng(components)
    graph = sparse.random_array((count, count), density=0.03, rng=random).toarray()
    graph[0] = 0.5  # a hub, with more links than one stretch holds
    graph = np.triu(graph, 1) + np.triu(graph, 1).T
    points = (4 * random.normal(size=(count, components))).astype(np.float32)
    layout = Layout.of(sparse.csr_array(graph.astype(np.float32)), points)
    points = points[layout.order].astype(float)
    offsets = points[None] - points[:, None]
    return layout, graph[layout.order][:, layout.order], offsets, (offsets**2).sum(axis=2)


def by_point(planes, layout):
    return np.hstack(list(planes))[: len(layout.order), : layout.components]


@pytest.mark.parametrize("components", [1, 2, 3])
@pytest.mark.parametrize(("sharper", "error"), [(1e9, 1e-5), (1, 0.02)])
def test_tsnes_forces_equal_the_naive_sums(components, sharper, error):
    count = 501
    layout, graph, offsets, squares = random_layout(count, components)
    similarity, positions = 1 / (1 + squares), layout.positions
    pulls, pushes = np.zeros_like(positions), np.zeros_like(positions)
    forces.add_student_pulls(layout.links, positions, 0, layout.blocks, layout.room(), pulls)
    expected = np.einsum("ij,ijk->ik", graph * similarity, offsets)
    np.testing.assert_allclose(by_point(pulls, layout), expected, atol=1e-4)

    tree = repulsion.Tree.with_room(count)
    tree = tree.grown(positions * np.float32([1, 0.8]))  # a shape that is out of date
    repulsion.fit_tree(tree, positions)
    sources, totals = np.empty((count + 1, 4), np.float32), np.empty(len(tree.groups))
    sharpness = np.float32(sharper * SHARPNESS[components])
    repulsion.set_pushes(tree, 0, len(totals), sharpness, sources, pushes, totals)
    expected = -np.einsum("ij,ijk->ik", similarity**2, offsets)
    assert np.linalg.norm(by_point(pushes, layout) - expected) < error * np.linalg.norm(expected)
    assert totals.sum() == pytest.approx(similarity.sum() - count, rel=error)


@pytest.mark.parametrize("components", [2, 5])
def test_umaps_forces_equal_the_naive_sums(components):
    count, (a, b) = 201, np.float32([1.58, 0.9])
    layout, graph, offsets, squares = random_layout(count, components)
    pushers, found = np.arange(10, dtype=np.int32), np.zeros_like(layout.positions)
    weights = np.full(layout.blocks * LANES, 3, np.float32)
    strangers = forces.Strangers(np.tile(pushers.repeat(LANES), 2), len(pushers), weights)
    ends = 0, layout.blocks, layout.room(), found
    forces.add_umap_forces(layout.links, strangers, 0, forces.Curve(a, b), layout.positions, *ends)
    power = a * squares**b
    strengths = graph * power / (1 + power) / np.where(squares, squares, 1)
    strengths[:, pushers] -= (3 / (1 + power) / (squares + forces.SOFTENING))[:, pushers]
    expected = np.einsum("ij,ijk->ik", strengths, offsets)
    assert np.linalg.norm(by_point(found, layout) - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize(("draw", "floor"), [(gfdb.tsne, 0.988), (gfdb.umap, 0.984)])
def test_digits_are_mapped_as_well_as_by_the_peers(draw, floor):
    """openTSNE reaches 0.990, and umap-learn 0.985."""
    points, digits = load_digits(return_X_y=True)
    coordinates = as_array(draw(embedding(points)))
    assert trustworthiness(points, coordinates, n_neighbors=15) > floor
    assert purity(coordinates, digits) > 0.97


@both
def test_a_sheet_keeps_its_neighbors_whether_from_points_or_distances(draw):
    points = embedding(make_swiss_roll(500, random_state=0)[0])
    for given in points, gfdb.distances(points):
        assert gfdb.embedding_quality(points, draw(given))["neighbor_recall"][0] > 0.75


@both
def test_threads_change_no_bit_and_the_seed_does(draw):
    points = embedding(continuum(10_500, 12))
    alone = draw(points, iterations=12, threads=1)
    assert_frame_equal(draw(points, iterations=12, threads=3), alone, check_exact=True)
    assert not draw(points, iterations=12, seed=1).equals(alone)


@both
@pytest.mark.parametrize("components", [1, 2, 3])
def test_separate_pieces_stay_whole_and_apart(draw, components):
    random, classes = np.random.default_rng(0), np.arange(240) % 4
    points = random.normal(size=(240, 8)) + 1000 * classes[:, None]
    coordinates = as_array(draw(embedding(points), components=components))
    assert coordinates.shape == (240, components)
    assert purity(coordinates, classes) > 0.98
    assert pdist(coordinates).min() > 0


AWKWARD = {
    "two items": [[0, 1], [1, 0]],
    "three items": [[0], [1], [5]],
    "all the same": np.ones((50, 3)),
    "all zero": np.zeros((4, 60)),
    "many repeats": np.eye(3).repeat(60, axis=0),
    "mostly one row": np.vstack([np.ones((400, 2)), [[2, 3], [9, 9]]]),
    "constant features": continuum(60, 70) * (np.arange(70) < 2),
    "an outlier": np.vstack([continuum(60, 3), [[1e30] * 3]]),
    "tiny values": 1e-60 * continuum(60, 3),
}


@both
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_points_get_finite_places(draw, name):
    points = np.array(AWKWARD[name], float)
    coordinates = as_array(draw(embedding(points), components=3))
    assert coordinates.shape == (len(points), 3)
    assert np.abs(coordinates).max() < 1e4
    if name == "many repeats":
        assert purity(coordinates, points.argmax(axis=1)) == 1
    if name in ("constant features", "an outlier", "tiny values"):
        assert trustworthiness(points[:60], coordinates[:60]) > 0.95


def test_tsne_reduces_wide_points_first():
    points = embedding(continuum(80, 30))
    reduced = gfdb.pca(points, components=5).scores
    assert_frame_equal(gfdb.tsne(points, pca_components=5), gfdb.tsne(reduced))
    assert not gfdb.tsne(points, pca_components=0).equals(gfdb.tsne(reduced))


@pytest.mark.parametrize("least", [0, 0.1, 0.5, 1])
def test_umap_fits_its_curve_as_scipy_does(least):
    distances = np.linspace(0, 3, 300)
    wanted = np.exp(np.minimum(least - distances, 0))
    expected = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distances, wanted)[0]
    assert list(_curve(least)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("option", "values"), [("min_distance", (0, 0.8)), ("repulsion", (1, 10))])
def test_options_spread_neighbors(option, values):
    points = embedding(continuum(300, 5))
    near, far = (pdist(as_array(gfdb.umap(points, **{option: value}))) for value in values)
    assert np.quantile(far, 0.01) > 1.5 * np.quantile(near, 0.01)


@pytest.mark.parametrize("values", [["this", "that"], [7, 3], [0.5, 2.5]])
def test_labels_part_classes_that_overlap(values):
    points, classes = embedding(continuum(400, 5)), np.arange(400) % 2
    labels = [None if item < 20 else values[own] for item, own in enumerate(classes)]
    sheet = points.select("item", kind=pl.Series(labels), other=1).reverse()
    assert purity(as_array(gfdb.umap(points)), classes) < 0.6
    assert purity(as_array(gfdb.umap(points, labels=sheet, label="kind"))[20:], classes[20:]) > 0.95
    with pytest.raises(gfdb.TableError, match="p399"):
        gfdb.umap(points, labels=sheet[1:], label="kind")


def test_quality_equals_scikit_learns_and_the_naive_scores():
    points = continuum(300, 6)
    flat = points[:, :2]
    scores = gfdb.embedding_quality(embedding(points), embedding(flat).reverse(), neighbors=9)
    near, shown = (cdist(x, x).argsort(axis=1)[:, 1:10] for x in (points, flat))
    shared = (near[:, :, None] == shown[:, None]).any(axis=1).mean()
    correlation = np.corrcoef(pdist(points), pdist(flat))[0, 1]
    expected = trustworthiness(points, flat, n_neighbors=9), shared, correlation, 300, 9
    assert scores.row(0) == pytest.approx(expected)
    sampled = gfdb.embedding_quality(embedding(points), embedding(flat), neighbors=9, max_items=150)
    assert sampled.row(0) == pytest.approx((*expected[:3], 150, 9), abs=0.03)


def test_quality_of_awkward_maps():
    points = embedding(np.eye(3).repeat(10, axis=0))
    assert gfdb.embedding_quality(points, points).row(0) == pytest.approx((1, 1, 1, 30, 14))
    assert gfdb.embedding_quality(points, embedding(np.ones((30, 2)))).row(0)[2] is None
    with pytest.raises(gfdb.TableError, match="lacks the items 'p0'"):
        gfdb.embedding_quality(points, points[1:])
    with pytest.raises(gfdb.OptionError, match="at most 14"):
        gfdb.embedding_quality(points, points, neighbors=15)
