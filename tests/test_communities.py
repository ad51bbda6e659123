"""Leiden, Louvain, spectral clustering and shared neighbours, beside peers and naive twins."""

import itertools
import random as python_random

import igraph
import networkx as nx
import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import spectral_clustering
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score

import gfdb
from gfdb.clustering.modularity import modularity
from gfdb.core.graphs import load_graph
from gfdb.core.table import Table
from tests.ordination_tables import wide

METHODS = [gfdb.leiden, gfdb.louvain]


def edges_of(graph):
    rows = [(a, b, float(weight)) for a, b, weight in graph.edges(data="weight", default=1)]
    rows += [(node, node, 0.0) for node in nx.isolates(graph)]
    return pl.DataFrame(rows, ["a", "b", "weight"], orient="row")


def sets_of(clusters):
    found = clusters.drop_nulls().group_by("cluster").agg(pl.col("item").str.strip_chars("s"))
    return {frozenset(map(int, items)) for items in found["item"].to_list()}


def cloud(count, width=4, seed=0):
    random = np.random.default_rng(seed)
    return (
        random.normal(size=(count, width))
        + 2 * random.normal(size=(5, width))[np.arange(count) % 5]
    )


def weighted(graph):
    weights = np.random.default_rng(0).exponential(size=len(graph.edges))
    nx.set_edge_attributes(graph, dict(zip(graph.edges, weights, strict=True)), "weight")
    return graph


def test_modularity_equals_networkxs():
    graph, labels = nx.karate_club_graph(), np.arange(34) // 9 - 1
    groups = [*({node} for node in range(9)), *(np.flatnonzero(labels == n) for n in range(3))]
    ours = modularity(load_graph(Table.of(edges_of(graph))), labels, 0.7)
    assert ours == pytest.approx(nx.community.modularity(graph, groups, resolution=0.7))


def test_leiden_finds_the_best_split_of_the_karate_club():
    """Brandes et al. (2008) proved 0.4198 the highest."""
    graph = nx.karate_club_graph()
    found = sets_of(gfdb.leiden(edges_of(graph).drop("weight")))
    assert nx.community.modularity(graph, found, None) == pytest.approx(0.4198, abs=1e-4)


def assert_as_good_as_igraph(edges, resolution):
    graph, ours, theirs = load_graph(Table.of(edges)), [], []
    once = graph.sources < graph.targets
    peer = igraph.Graph(len(graph), np.c_[graph.sources, graph.targets][once].tolist())
    options = {"weights": graph.weights[once].tolist(), "resolution": resolution}
    for seed in range(8):
        python_random.seed(seed)
        own = gfdb.leiden(edges, resolution=resolution, seed=seed)["cluster"]
        other = gfdb.louvain(edges, resolution=resolution, seed=seed)["cluster"]
        ours.append([peer.modularity(labels.to_list(), **options) for labels in (own, other)])
        found = peer.community_leiden("modularity", **options), peer.community_multilevel(**options)
        theirs.append([peer.modularity(one.membership, **options) for one in found])
    assert (np.mean(ours, axis=0) > [0.995, 0.99] * np.mean(theirs, axis=0)).all()


@pytest.mark.parametrize("resolution", [0.3, 1, 4])
def test_modularity_is_as_high_as_igraphs(resolution):
    assert_as_good_as_igraph(gfdb.nearest_neighbors(wide(cloud(1500))), resolution)
    assert_as_good_as_igraph(edges_of(nx.barabasi_albert_graph(1000, 2, seed=0)), resolution)


def test_modularity_is_as_high_as_igraphs_on_yeast(shared):
    edges = pl.read_csv(next((shared / "data/yeast-ppi").glob("*edges*")), separator="\t")
    assert_as_good_as_igraph(edges, 1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(6))
def test_every_community_is_connected_and_no_two_would_gain_by_merging(method, seed):
    graph = weighted(nx.gnm_random_graph(400, 300 + 200 * seed, seed))
    found = sets_of(method(edges_of(graph), seed=seed))
    assert sorted(itertools.chain(*found)) == list(range(400))
    assert all(nx.is_connected(graph.subgraph(nodes)) for nodes in found)
    members = np.array([np.isin(range(400), list(nodes)) for nodes in found])
    between = members @ nx.to_numpy_array(graph) @ members.T
    gains = between - np.outer(between.sum(0), between.sum(0)) / between.sum()
    assert np.triu(gains, 1).max() < 1e-6


@pytest.mark.parametrize("method", METHODS)
def test_resolution_runs_from_components_to_single_nodes(method):
    graph = nx.disjoint_union(nx.ring_of_cliques(12, 5), nx.path_graph(2))
    counts = [len(sets_of(method(edges_of(graph), resolution=one))) for one in (0, 2, 1e6)]
    assert counts == [2, 13, 62]


@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**1020])
def test_the_scale_of_weights_changes_nothing(scale):
    edges = edges_of(nx.ring_of_cliques(6, 5))
    scaled = edges.with_columns(pl.col("weight") * scale)
    assert gfdb.leiden(scaled).equals(gfdb.leiden(edges))
    assert gfdb.spectral(scaled, k=6).equals(gfdb.leiden(edges))
    assert gfdb.snn_cliq(scaled).equals(gfdb.leiden(edges))


@pytest.mark.parametrize(
    ("method", "options", "link"),
    [
        (gfdb.leiden, {}, gfdb.nearest_neighbors),
        (gfdb.louvain, {}, gfdb.nearest_neighbors),
        (gfdb.spectral, {"k": 4}, gfdb.nearest_neighbors),
        (gfdb.snn_cliq, {}, gfdb.snn_graph),
    ],
)
def test_points_distances_and_their_graph_give_the_same(method, options, link):
    points = wide(cloud(200))
    expected = method(points, neighbors=6, **options)
    assert expected["cluster"].max() > 2
    assert method(gfdb.distances(points), neighbors=6, **options).equals(expected)
    edges = link(points, neighbors=6)
    assert method(edges, **options).equals(expected)
    assert method(
        edges.rename({"a": "one", "b": "other"}).drop("distance", strict=False), **options
    ).equals(expected)


def test_threads_change_nothing_in_a_large_graph():
    edges = gfdb.nearest_neighbors(wide(cloud(12_000)))
    assert gfdb.leiden(edges, threads=1).equals(gfdb.leiden(edges, threads=3))


def test_counts_to_clusters_agree_with_sorted_cells(shared):
    folder = shared / "data/pbmc-sorted"
    variable = gfdb.variable_features(gfdb.normalize(folder, total=1e4, log=True)).matrix
    found = gfdb.leiden(gfdb.pca(variable, components=50).scores)
    truth = pl.read_csv(folder / "labels.tsv", separator="\t")
    both = truth.join(found, left_on="barcode", right_on="item")
    assert adjusted_rand_score(both["celltype"], both["cluster"]) > 0.63  # scanpy: 0.65


def test_spectral_parts_rings_and_planted_groups():
    points, truth = make_circles(600, noise=0.08, factor=0.4, random_state=0)
    assert adjusted_rand_score(gfdb.spectral(wide(points), k=2)["cluster"], truth) == 1
    graph = nx.planted_partition_graph(4, 120, 0.12, 0.015, seed=0)
    ours = gfdb.spectral(edges_of(graph), k=4)["cluster"]
    theirs = spectral_clustering(nx.to_numpy_array(graph), n_clusters=4, random_state=0)
    assert adjusted_rand_score(ours, theirs) > 0.97
    assert adjusted_rand_score(ours, np.arange(480) // 120) > 0.95


def test_spectral_keeps_pieces_apart_and_cuts_the_weakest_link(caplog):
    parts = nx.complete_graph(20), nx.barbell_graph(6, 0), nx.empty_graph(1)
    edges = edges_of(nx.disjoint_union_all(parts))

    def sizes(k):
        return sorted(map(len, sets_of(gfdb.spectral(edges, k=k))))

    assert [sizes(k) for k in (3, 4, 33)] == [[1, 12, 20], [1, 6, 6, 20], [1] * 33]
    assert not caplog.text
    assert sizes(2) == [12, 20]
    assert "3 separate pieces" in caplog.text


@pytest.mark.parametrize("method", ["rank", "number", "jaccard"])
def test_snn_graph_equals_a_naive_twin(method):
    points, each, expected = cloud(70), 4, {}
    lists = squareform(pdist(points)).argsort()[:, : each + 1].tolist()
    for (a, mine), (b, theirs) in itertools.combinations(enumerate(lists), 2):
        if both := set(mine) & set(theirs):
            expected[f"s{a}", f"s{b}"] = {
                "rank": max(each - (mine.index(one) + theirs.index(one)) / 2 for one in both),
                "number": len(both),
                "jaccard": len(both) / len({*mine, *theirs}),
            }[method]
    found = gfdb.snn_graph(wide(points), neighbors=each, method=method)
    assert {(a, b): weight for a, b, weight in found.rows()} == {
        pair: weight for pair, weight in expected.items() if weight
    }


def naive_cliq(graph, density, overlap):
    """As the paper has it: the pair of the largest total size merges first."""
    sets = []
    for node in sorted(graph):
        own = {node, *graph[node]}
        while len(own) > 2:
            degree, weakest = min((len(own & set(graph[one])), one) for one in own - {node})
            if degree >= density * len(own):
                sets.append(own)
                break
            own.remove(weakest)
    while pairs := [
        (a, b)
        for a, b in itertools.combinations(sets, 2)
        if len(a & b) > overlap * min(len(a), len(b))
    ]:
        a, b = max(pairs, key=lambda pair: len(pair[0]) + len(pair[1]))
        sets = [one for one in sets if one is not a and one is not b] + [a | b]

    def pull(node, own):
        return sum(graph[node][one]["weight"] for one in own if one in graph[node]) / (len(own) - 1)

    homes = [[at for at, own in enumerate(sets) if node in own] or [-1] for node in sorted(graph)]
    return [max(some, key=lambda at: pull(node, sets[at])) for node, some in enumerate(homes)]


@pytest.mark.parametrize(("density", "overlap"), [(0.7, 0.5), (0.6, 0.7)])
def test_snn_cliq_equals_a_naive_twin(density, overlap):
    linked = gfdb.snn_graph(wide(cloud(100, 2), stem=""), neighbors=3)
    graph = weighted(nx.Graph(linked.select(pl.col("a", "b").cast(int)).rows()))
    ours = gfdb.snn_cliq(edges_of(graph), density=density, overlap=overlap)["cluster"]
    expected = np.array(naive_cliq(graph, density, overlap))
    assert ours.max() > 5
    assert np.array_equal(ours.is_null(), expected < 0)
    assert adjusted_rand_score(ours.fill_null(-1), expected) == 1


@pytest.mark.parametrize("places", [1, 3])
def test_identical_points_are_one_cluster(places):
    truth = np.arange(90) % places
    points = wide(np.column_stack([0.1 + truth, truth**2]))
    for found in (
        *(one(points) for one in (*METHODS, gfdb.snn_cliq)),
        gfdb.spectral(points, k=places),
    ):
        assert found["cluster"].to_list() == (truth + 1).tolist()
    with pytest.raises(gfdb.TableError, match=f"only {places} distinct item"):
        gfdb.spectral(points, k=places + 1)


def test_a_graph_without_edges():
    edges = edges_of(nx.empty_graph(4))
    for method in METHODS:
        assert method(edges)["cluster"].to_list() == [1, 2, 3, 4]
        assert method(edges.clear()).is_empty()
    assert gfdb.snn_cliq(edges)["cluster"].to_list() == [None] * 4
    with pytest.raises(gfdb.TableError, match="holds no edges"):
        gfdb.spectral(edges, k=2)


@pytest.mark.parametrize("method", METHODS)
def test_repeats_of_a_point_keep_their_weight(method):
    points = wide(np.repeat([[0.0, 0], [10, 0], [0, 11]], 12, axis=0))
    assert sets_of(method(points)) == {frozenset(range(at, at + 12)) for at in (0, 12, 24)}


def test_edges_and_points_are_told_apart_by_more_than_headings():
    points = wide(cloud(40, 2))
    clusters, edges = gfdb.leiden(points), gfdb.nearest_neighbors(points).select("a", "b")
    lettered = pl.DataFrame(dict(zip(["sample", "a", "b"], points, strict=True)))
    assert gfdb.leiden(lettered).equals(clusters)
    renamed = edges.rename({"a": "hunter", "b": "hunted"})
    one, other = (gfdb.cluster_quality(given, clusters).summary for given in (edges, renamed))
    assert one["modularity"].item() == other["modularity"].item() > 0


def test_a_wrong_column_of_a_file_of_points_is_named(tmp_path):
    (tmp_path / "points.csv").write_text("x,y,label\n0.5,1.5,1\n0.7,2.5,1\n3.5,1.25,2\n")
    with pytest.raises(gfdb.GfdbError, match=r"no column.*x,y"):
        gfdb.leiden(tmp_path / "points.csv", columns="x,y")
