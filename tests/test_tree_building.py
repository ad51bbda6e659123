"""Neighbour joining and the linkages."""

import numpy as np
import polars as pl
import pytest
import skbio
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import gfdb
from gfdb.core.names import numbered
from gfdb.core.pairs import Distances
from gfdb.kernels.phylogeny.linkage import METHODS
from gfdb.phylogeny.linkage import linkage_matrix
from tests.trees import SCHEMA, clades, ladder, pairs_table, random_tree, splits


@pytest.mark.parametrize("leaves", [2, 3, 4, 5, 17, 150])
@pytest.mark.parametrize("seed", range(3))
def test_neighbor_joining_recovers_a_tree_from_its_distances(leaves, seed):
    tree = random_tree(leaves, seed) if seed else ladder(leaves)
    assert splits(gfdb.neighbor_joining(gfdb.tree_distances(tree))) == pytest.approx(splits(tree))


def test_neighbor_joining_gives_ties_branches_of_no_length():
    tree = random_tree(120, 0, most_children=9)
    found = splits(gfdb.neighbor_joining(gfdb.tree_distances(tree)))
    assert {s: length for s, length in found.items() if length > 1e-9} == pytest.approx(
        splits(tree)
    )


def noisy(kind, count, seed):
    random, size = np.random.default_rng(seed), count * (count - 1) // 2
    if kind == "tree":
        exact = gfdb.tree_distances(random_tree(count, seed))["distance"].to_numpy()
        return exact * random.lognormal(0, 0.1, size)
    if kind == "points":
        return pdist(random.normal(size=(count, 5)))
    return random.random(size) if kind == "uniform" else random.lognormal(0, 3, size)


@pytest.mark.parametrize("kind", ["tree", "points", "uniform", "far from a metric"])
@pytest.mark.parametrize(("count", "rule"), [(4, "keep"), (9, "zero"), (60, "keep"), (250, "zero")])
def test_neighbor_joining_equals_scikit_bio(kind, count, rule):
    condensed, names = noisy(kind, count, count), [f"t{item}" for item in range(count)]
    theirs = skbio.tree.nj(skbio.DistanceMatrix(squareform(condensed), names), rule == "zero")
    rows = [(id(n), n.parent and id(n.parent), n.name, n.length, None) for n in theirs.traverse()]
    ours = gfdb.neighbor_joining(pairs_table(condensed), negative_branches=rule)
    assert splits(ours) == pytest.approx(splits(pl.DataFrame(rows, SCHEMA, orient="row")))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["points", "uniform"])
@pytest.mark.parametrize("count", [2, 3, 11, 300])
def test_linkages_equal_scipy(method, kind, count):
    condensed = noisy(kind, count, count)
    ours = linkage_matrix(Distances(numbered(count), condensed), method)
    np.testing.assert_allclose(ours, hierarchy.linkage(condensed, method), rtol=1e-12)


@pytest.mark.parametrize("method", METHODS[:5])
@pytest.mark.parametrize("seed", range(8))
def test_linkages_break_ties_as_scipy_does(method, seed):
    condensed = pdist(np.random.default_rng(seed).integers(0, 2, (150, 2 + 2 * seed)), "hamming")
    ours = linkage_matrix(Distances(numbered(150), condensed), method)
    theirs = hierarchy.linkage(condensed, method)
    np.testing.assert_allclose(hierarchy.cophenet(ours), hierarchy.cophenet(theirs), rtol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_linkages_follow_a_chain_through_all_items(method):
    condensed = pdist(np.cumsum(0.97 ** np.arange(200))[:, None])
    ours = linkage_matrix(Distances(numbered(200), condensed), method)
    np.testing.assert_allclose(ours, hierarchy.linkage(condensed, method), rtol=1e-9)


def test_upgma_has_the_cophenetic_distances_of_scipy():
    condensed = noisy("tree", 40, 1)
    found = gfdb.tree_distances(gfdb.upgma(pairs_table(condensed)))["distance"]
    np.testing.assert_allclose(found, hierarchy.cophenet(hierarchy.average(condensed)))


@pytest.mark.parametrize("build", [gfdb.neighbor_joining, gfdb.upgma])
class TestEitherMethod:
    def test_points_do_as_well_as_distances(self, build):
        points = pl.DataFrame({"item": list("abcde"), "axis_1": [0.0, 1, 3, 7, 15]})
        assert build(points).equals(build(gfdb.distances(points)))

    @pytest.mark.parametrize("distance", [0.0, 0.1])
    def test_equal_distances_give_a_star(self, build, distance):
        tree = build(pairs_table(np.full(50 * 99, distance)))
        assert len(max(clades(tree).values(), key=len)) == 100
        assert tree["length"].sum() == pytest.approx(50 * distance)

    def test_the_distances_of_a_nested_call_are_left_whole(self, build):
        from gfdb.core.pairs import distances_table

        condensed = noisy("points", 20, 0)
        build(distances_table(Distances(numbered(20), given := condensed.copy())))
        assert np.array_equal(given, condensed)

    @pytest.mark.parametrize(
        ("spoil", "message"),
        [
            (lambda pairs: pairs[1:], "no distance for 't0' and 't1'"),
            (lambda pairs: pairs.with_columns(distance=np.nan), "'t0' and 't1' is NULL or NaN"),
            (lambda pairs: pairs.with_columns(distance=-1), "0 or more"),
            (lambda pairs: pairs.with_columns(distance=1.7e308), "too large"),
            (lambda pairs: pairs.with_columns(pl.col("a", "b").replace("t1", "t0")), "repeated"),
        ],
    )
    def test_unfit_distances_are_refused(self, build, spoil, message):
        with pytest.raises(gfdb.TableError, match=message):
            build(spoil(pairs_table(noisy("points", 6, 0))))
