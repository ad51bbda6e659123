import numpy as np
import polars as pl
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

import gfdb

POINTS = np.random.default_rng(0).normal(size=(60, 3))


def embedding(points):
    axes = [f"axis_{n + 1}" for n in range(points.shape[1])]
    return pl.DataFrame(points, axes, orient="row").with_row_index("item")


@pytest.mark.parametrize(
    "linkage", ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
)
def test_trees_and_their_cuts_equal_scipys(linkage):
    tree, merges = (
        gfdb.hierarchical(embedding(POINTS), linkage=linkage),
        hierarchy.linkage(POINTS, linkage),
    )
    paths = gfdb.tree_distances(tree)["distance"].to_numpy()
    assert paths == pytest.approx(2 * hierarchy.cophenet(merges))
    for height in merges[[0, 20, 50, -1], 2]:
        expected = hierarchy.fcluster(merges, height, "distance")
        for options in {"height": height}, {"k": expected.max()}:
            found = gfdb.cut_tree(tree, **options)["cluster"]
            assert adjusted_rand_score(expected, found) == 1
            assert np.all(np.diff(np.bincount(found)[1:]) <= 0)


def test_identical_points_stay_together():
    points = embedding(np.repeat(POINTS[:2], 30, axis=0))
    tree = gfdb.hierarchical(points)
    for options in {"k": 2}, {"height": 0}, {"points": points}:
        assert gfdb.cut_tree(tree, **options)["cluster"].to_list() == [1] * 30 + [2] * 30
    with pytest.raises(gfdb.TableError, match="only 2 distinct leaves"):
        gfdb.cut_tree(tree, k=3)


def test_a_cut_that_cannot_be_made_is_refused():
    star = gfdb.neighbor_joining(embedding(POINTS[:3]))
    with pytest.raises(gfdb.TableError, match="1 or 3 clusters, not 2"):
        gfdb.cut_tree(star, k=2)
    with pytest.raises(gfdb.TableError, match="has no leaf for '3'"):
        gfdb.cut_tree(star, embedding(POINTS[:4]))
    for options in {}, {"k": 2, "height": 1}, {"k": 2, "points": embedding(POINTS)}:
        with pytest.raises(gfdb.OptionError, match="needs k, or height"):
            gfdb.cut_tree(star, **options)


def test_distances_do_as_well_as_points():
    pairs = gfdb.distances(embedding(POINTS))
    assert pairs["distance"].to_numpy() == pytest.approx(pdist(POINTS))
    tree = gfdb.hierarchical(pairs)
    cuts = [gfdb.cut_tree(tree, given, min_size=5) for given in (pairs, embedding(POINTS))]
    assert cuts[0].equals(cuts[1])
    assert cuts[0]["cluster"].max() > 1


@pytest.mark.parametrize("name", ["hierarchical", "pcoa", "nearest_neighbors"])
def test_a_square_of_distances_is_not_taken_for_points(name):
    pairs, operation = gfdb.distances(embedding(POINTS[:9])), getattr(gfdb, name)
    square = gfdb.square_distances(pairs)
    given, expected = (
        operation(table) for table in (square.rename({square.columns[0]: "sample"}), pairs)
    )
    assert given[0].equals(expected[0]) if name == "pcoa" else given.equals(expected)


def test_the_dynamic_cut_refuses_distances_that_the_tree_is_not_from():
    points = embedding(POINTS)
    tree = gfdb.hierarchical(points, metric="cosine", linkage="centroid")
    assert gfdb.cut_tree(tree, points, metric="cosine", min_size=5)["cluster"].max() > 1
    for other in tree, gfdb.upgma(points):
        with pytest.raises(gfdb.TableError, match="same points and metric"):
            gfdb.cut_tree(other, points)


def test_small_clusters_are_unassigned_in_every_cut(caplog):
    points = embedding(np.repeat(POINTS[:2], [5, 2], axis=0))
    tree = gfdb.hierarchical(points)
    for options in {"k": 2}, {"height": 0}, {"points": points}:
        assert gfdb.cut_tree(tree, min_size=3, **options)["cluster"].to_list()[4:6] == [1, None]
    assert gfdb.cut_tree(tree, points)["cluster"].null_count() == 7
    assert "no branch of 20 leaves" in caplog.text
