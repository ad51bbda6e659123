"""Networks against igraph and networkx."""

import itertools
import math

import igraph
import networkx as nx
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import zeta

import gfdb
from gfdb.core.edge_columns import is_edges
from gfdb.core.graphs import edges_table, load_graph
from gfdb.core.table import Table
from gfdb.network.degrees import fit_power_law

either_way = pytest.mark.parametrize("directed", [False, True])


def frame(pairs, **more):
    pairs = [(str(a), str(b)) for a, b in pairs]
    return pl.DataFrame({"a": [a for a, _ in pairs], "b": [b for _, b in pairs], **more})


def messy(nodes, rows, directed, seed=0):
    """Rows with loops, repeats and weights of 0, and the simple graph that they stand for."""
    random = np.random.default_rng(seed)
    pairs = [*random.integers(nodes, size=(rows, 2)).tolist(), *([n, n] for n in range(nodes))]
    weights = random.choice([0, 1, 2, 4, -2], len(pairs), p=[0.04, 0.3, 0.3, 0.3, 0.06])
    graph = nx.empty_graph(nodes, nx.DiGraph if directed else nx.Graph)
    for (a, b), weight in sorted(zip(pairs, abs(weights), strict=True), key=lambda row: row[1]):
        if a != b and weight:
            graph.add_edge(a, b, weight=weight, inverse=1 / weight)
    return frame(pairs, weight=weights), graph


def in_order(values):
    values = dict(values)
    return [values[node] for node in sorted(values)]


@either_way
@pytest.mark.parametrize(("nodes", "rows"), [(5, 0), (30, 40), (110, 15_000)])
def test_loading_merges_repeats_and_drops_loops(nodes, rows, directed):
    edges, twin = messy(nodes, rows, directed)
    graph = load_graph(Table.of(edges), directed, signed=True)
    assert graph.names.to_pylist() == list(map(str, range(nodes)))
    listed = list(zip(graph.sources, graph.targets, graph.weights, strict=True))
    assert listed == sorted(twin.to_directed().edges(data="weight"))
    again = load_graph(Table.of(edges_table(graph).collect()), directed)
    assert again.names == graph.names
    assert (again.sparse() != graph.sparse()).nnz == 0


def test_edges_are_told_from_other_tables():
    def fits(*columns):
        return is_edges(Table.of({name: [1] for name in columns}))

    assert fits("a", "b")
    assert fits("From", "To", "distance", "weight")
    assert not fits("a", "b", "distance")
    assert not fits("item", "a", "b")
    assert not fits("sample", "feature", "value")


@either_way
@pytest.mark.parametrize("length", [None, "1/weight"])
@pytest.mark.parametrize("rows", [90, 400])
def test_stats_equal_the_peers(rows, length, directed):
    edges, twin = messy(80, rows, directed)
    peer, key = igraph.Graph.from_networkx(twin), length and "inverse"
    plain = peer.as_undirected()
    nodes = gfdb.node_stats(edges, directed=directed, length=length)
    closeness = nx.closeness_centrality(twin.reverse() if directed else twin, distance=key)
    expected = {
        "degree": peer.degree(),
        "in_degree": peer.indegree(),
        "out_degree": peer.outdegree(),
        "strength": peer.strength(weights="weight"),
        "triangles": in_order(nx.triangles(twin.to_undirected())),
        "clustering": plain.transitivity_local_undirected(),
        "betweenness": peer.betweenness(weights=key),
        "closeness": in_order(closeness),
    }
    for name, values in expected.items():
        assert_allclose(nodes[name], values, err_msg=name)
    whole = gfdb.network_stats(edges, directed=directed, length=length).drop("small_world")
    assert whole.row(0, named=True) == pytest.approx(
        {
            "nodes": 80,
            "edges": peer.ecount(),
            "density": peer.density(),
            "mean_degree": np.mean(peer.degree()),
            "max_degree": peer.maxdegree(),
            "components": len(plain.components()),
            "largest_component": max(plain.components().sizes()),
            "triangles": len(plain.list_triangles()),
            "transitivity": plain.transitivity_undirected(),
            "mean_clustering": plain.transitivity_avglocal_undirected(),
            "path_length": peer.average_path_length(weights=key),
            "diameter": peer.diameter(weights=key),
        }
    )


def test_lengths_tie_despite_rounding_and_the_least_repeat_counts():
    edges = frame(["ab", "bc", "ac", "ca"], distance=[0.1, 0.2, 0.3, 9])
    assert gfdb.node_stats(edges, length="distance")["betweenness"].to_list() == [0, 0.5, 0]


def test_a_length_of_zero_is_an_edge_but_has_no_betweenness():
    edges = frame(["ab", "bc"], weight=[0, 2])
    assert gfdb.shortest_paths(edges, length="weight")["distance"].to_list() == [0, 2, 2]
    with pytest.raises(gfdb.TableError, match="'a' and 'b' has length 0"):
        gfdb.node_stats(edges, length="weight")


def test_betweenness_with_more_paths_than_a_float_counts():
    bubbles = 1040
    steps = [(0, 1), (0, 2), (1, 3), (2, 3)]
    edges = frame((3 * n + a, 3 * n + b) for n in range(bubbles) for a, b in steps)
    found, before = gfdb.node_stats(edges, directed=True)["betweenness"], np.arange(bubbles + 1)
    assert_allclose(found[::3], 9 * before * before[::-1])
    assert_allclose(found[1::3], (3 * before[:-1] + 1) * (3 * before[-2::-1] + 1) / 2)


def test_some_sources_estimate_and_none_leave_paths_out():
    edges = gfdb.simulate_network(nodes=600, method="preferential")
    exact, rough = gfdb.node_stats(edges), gfdb.node_stats(edges, sources=200)
    assert_allclose(rough["closeness"], exact["closeness"], rtol=0.08)
    assert rough["betweenness"].max() == pytest.approx(exact["betweenness"].max(), rel=0.15)
    assert gfdb.node_stats(edges, sources=0)["betweenness"].null_count() == 600
    assert gfdb.network_stats(edges, sources=0)["path_length"].item() is None


def test_small_world_index():
    edges = gfdb.simulate_network(nodes=300, method="small_world", degree=8)
    found, random = gfdb.network_stats(edges).row(0, named=True), nx.gnm_random_graph(300, 1200, 1)
    steps = igraph.Graph.from_networkx(random).average_path_length()
    expected = (found["mean_clustering"] / nx.density(random)) / (found["path_length"] / steps)
    assert found["small_world"] == pytest.approx(expected, rel=0.02)
    assert expected > 10
    usual = gfdb.network_stats(gfdb.simulate_network(nodes=300, degree=20))
    assert usual["small_world"].item() == pytest.approx(1, rel=0.1)


@either_way
@pytest.mark.parametrize("length", [None, "1/weight"])
@pytest.mark.parametrize(
    "ends", [{}, {"source": ["3", "9"]}, {"target": ["4", "5"]}, {"source": "3", "target": ["4"]}]
)
def test_shortest_paths(ends, length, directed, monkeypatch):
    monkeypatch.setattr("gfdb.network.paths.CELLS_PER_BATCH", 300)
    (edges, twin), key = messy(40, 70, directed), length and "inverse"
    found = gfdb.shortest_paths(edges, directed=directed, length=length, paths=True, **ends)
    expected = {
        (str(a), str(b)): distance
        for a, reached in nx.shortest_path_length(twin, weight=key)
        for b, distance in reached.items()
        if (a != b if directed or ends else a < b)
        if str(a) in ends.get("source", [str(a)]) and str(b) in ends.get("target", [str(b)])
    }
    assert len(found) == len(expected) > 0
    for a, b, distance, path in found.rows():
        steps = [twin[int(one)][int(other)] for one, other in itertools.pairwise(path)]
        assert (path[0], path[-1]) == (a, b)
        assert distance == expected[a, b] == sum(step.get(key, 1) for step in steps)


@pytest.mark.parametrize("direction", ["both", "out", "in"])
def test_neighborhood(direction):
    edges, twin = messy(40, 70, directed=True)
    twin = {"both": twin.to_undirected(), "out": twin, "in": twin.reverse()}[direction]
    found = gfdb.neighborhood(edges, nodes=["3", "9"], radius=2, direction=direction)
    expected = {
        (str(center), str(node), steps)
        for center in (3, 9)
        for node, steps in nx.single_source_shortest_path_length(twin, center, 2).items()
    }
    assert sorted(found.nodes.rows()) == sorted(expected)
    near = {row[1] for row in expected}
    assert found.edges.rows() == [row for row in edges.rows() if {*row[:2]} <= near]


@either_way
def test_components(directed):
    edges, twin = messy(60, 70 if directed else 45, directed)
    groups = nx.strongly_connected_components(twin.to_directed())
    expected = sorted(map(sorted, groups), key=lambda group: (-len(group), group))
    found = gfdb.components(edges, directed=directed).group_by("cluster").agg("item")
    assert [list(map(int, group)) for group in found.sort("cluster")["item"]] == expected


@pytest.mark.parametrize("min_size", [1, 4])
def test_cliques(min_size):
    edges, twin = messy(30, 200, directed=False)
    groups = igraph.Graph.from_networkx(twin).maximal_cliques(min_size)
    groups = sorted(map(sorted, groups), key=lambda group: (-len(group), group))
    expected = [(n, len(one), str(item)) for n, one in enumerate(groups, 1) for item in one]
    assert gfdb.cliques(edges, min_size=min_size).rows() == expected
    with pytest.raises(gfdb.TableError, match="more than 2 cliques"):
        gfdb.cliques(edges, min_size=min_size, max_cliques=2)


def two_halves(seed, directed):
    """Dense halves that share a few nodes and edges, so that cuts are smaller than degrees."""
    random, size = np.random.default_rng(seed), 4 + seed % 6
    halves = range(size + seed % 3), range(size, 2 * size + 2)
    pairs = [p for half in halves for p in itertools.permutations(half, 2) if random.random() < 0.8]
    pairs += random.integers(2 * size, size=(seed % 7, 2)).tolist()
    twin = (nx.DiGraph if directed else nx.Graph)(pairs)
    twin.remove_edges_from(list(nx.selfloop_edges(twin)))
    return frame(pairs), twin


@either_way
def test_connectivity_equals_igraph_and_its_cuts_cut(directed):
    seen = set()
    for seed in range(21):
        edges, twin = two_halves(seed, directed)
        peer, found = igraph.Graph.from_networkx(twin), gfdb.connectivity(edges, directed=directed)
        sizes = peer.vertex_connectivity(), peer.edge_connectivity()
        assert found.connectivity.row(0) == sizes == (len(found.cut_nodes), len(found.cut_edges))
        nodes, links = found.cut_nodes["item"].cast(int), found.cut_edges.cast(pl.Int64).rows()
        for rest in nx.restricted_view(twin, nodes, []), nx.restricted_view(twin, [], links):
            assert not nx.is_strongly_connected(rest.to_directed())
        seen.add(sizes)
        other = [1, max(twin)][seed % 2]
        pair = gfdb.connectivity(edges, source="0", target=str(other), directed=directed)
        expected = nx.node_connectivity(twin, 0, other), nx.edge_connectivity(twin, 0, other)
        assert pair.connectivity.row(0) == expected
    assert len(seen) > 8


def test_connectivity_of_a_complete_graph():
    found = gfdb.connectivity(frame(itertools.combinations(range(5), 2)))
    assert (found.connectivity.row(0), len(found.cut_nodes), len(found.cut_edges)) == ((4, 4), 0, 4)


def test_robustness_of_a_star_is_known():
    methods = ["random", "degree", "betweenness"]
    found = gfdb.robustness(frame((0, n) for n in range(1, 10)), method=methods, replicates=400)
    random, *hubs = (part["largest_component"] for part in found.partition_by("method"))
    assert hubs[0].to_list() == hubs[1].to_list() == [10, *[1] * 9, 0]
    assert_allclose(random, [(10 - n) ** 2 / 10 + n / 10 * (n < 10) for n in range(11)], atol=0.4)


def test_robustness_equals_removing_nodes_one_by_one():
    edges, twin = messy(50, 90, directed=False)
    expected = []
    for node in np.random.default_rng([7, 0]).permutation(50):
        expected.append(max(map(len, nx.connected_components(twin))))
        twin.remove_node(node)
    found = gfdb.robustness(edges, method="random", replicates=1, seed=7)
    assert found["largest_component"].to_list() == [*expected, 0]


def test_power_law_equals_igraph_and_finds_its_start():
    random = np.random.default_rng(0)
    tail = random.zipf(2.5, 60_000)
    degrees = np.r_[tail[tail >= 6], random.integers(0, 6, 3000)]
    law, peer = fit_power_law(degrees), igraph.power_law_fit(degrees.tolist(), 6, "discrete", 0.5)
    assert 6 <= law.min_degree <= 12  # any start from 6 on is right
    assert law.exponent == pytest.approx(2.5, abs=0.08)
    fixed = fit_power_law(degrees, 6)
    assert fixed.exponent == pytest.approx(peer.alpha, abs=1e-4)
    every = np.arange(6, degrees.max() + 2)
    seen = [(degrees >= degree).sum() / fixed.tail_nodes for degree in every]
    gaps = seen - zeta(fixed.exponent, every) / zeta(fixed.exponent, 6)
    assert fixed.ks_distance == pytest.approx(abs(gaps).max())


def test_degree_distribution_tells_a_power_law_from_a_random_graph():
    grown = gfdb.simulate_network(nodes=5000, method="preferential")
    distribution, fit = gfdb.degree_distribution(grown, replicates=20)
    counts = nx.degree_histogram(nx.Graph(grown.select("a", "b").rows()))
    assert distribution["degree", "nodes"].rows() == [row for row in enumerate(counts) if row[1]]
    assert_allclose(distribution["at_least"], [sum(counts[d:]) / 5000 for d in distribution[:, 0]])
    tail = distribution.drop_nulls().head(3)
    assert_allclose(tail["fitted"], tail["fraction"], rtol=0.2)
    assert 2.5 < fit["exponent"].item() < 3.2
    assert fit["p_value"].item() > 0.1
    uniform = gfdb.simulate_network(nodes=2000)
    random = gfdb.degree_distribution(uniform, min_degree=3, replicates=20)
    assert random.fit["p_value"].item() < 0.05


def test_degrees_in_and_out():
    star = frame((0, n) for n in range(1, 4))
    for direction, expected in {"in": [(0, 1), (1, 3)], "out": [(0, 3), (3, 1)]}.items():
        found = gfdb.degree_distribution(star, direction=direction).distribution
        assert found["degree", "nodes"].rows() == expected


@either_way
@pytest.mark.parametrize("method", ["random", "small_world", "preferential"])
@pytest.mark.parametrize(("nodes", "degree"), [(200, 6), (7, 6), (8, 6), (3, 0)])
def test_simulated_networks_have_their_nodes_and_edges(nodes, degree, method, directed):
    edges = gfdb.simulate_network(nodes=nodes, degree=degree, method=method, directed=directed)
    assert {*edges["a"], *edges["b"]} == {f"n{n + 1}" for n in range(nodes)}
    links = degree // 2
    missing = math.comb(links + 1, 2) if method == "preferential" else 0
    assert edges["weight"].sum() == nodes * links - missing


def test_simulated_networks_follow_their_theory():
    def stats(**options):
        return gfdb.node_stats(gfdb.simulate_network(nodes=4000, degree=6, **options), sources=0)

    assert stats()["degree"].var() == pytest.approx(6, rel=0.1)
    assert set(stats(method="small_world", rewiring=0)["clustering"]) == {0.6}
    rewired = stats(method="small_world", rewiring=0.2)["clustering"].mean()
    assert rewired == pytest.approx(0.6 * 0.8**3, rel=0.07)
    shares = np.bincount(stats(method="preferential")["degree"])[3:6] / 4000
    assert_allclose(shares, [24 / (k * (k + 1) * (k + 2)) for k in (3, 4, 5)], rtol=0.1)
    assert not gfdb.simulate_network(seed=1).equals(gfdb.simulate_network())


@pytest.mark.parametrize("nodes", ["x", "xyz"])
def test_a_graph_without_edges(nodes):
    edges, count = frame(zip(nodes, nodes, strict=True)), len(nodes)
    assert gfdb.node_stats(edges).row(0) == ("x", 0, 0, 0, 0, 0, None, 0, 0)
    density = 0 if count > 1 else None
    assert gfdb.network_stats(edges).row(0) == (count, 0, density, 0, 0, count, 1, 0, *[None] * 5)
    distribution, fit = gfdb.degree_distribution(edges)
    assert (distribution.rows(), set(fit.row(0))) == ([(0, count, 1, 1, None)], {None})
    assert gfdb.components(edges)["cluster"].to_list() == list(range(1, count + 1))
    assert gfdb.shortest_paths(edges, paths=True).is_empty()
    assert gfdb.neighborhood(edges, nodes="x").nodes.rows() == [("x", "x", 0)]
    assert len(gfdb.cliques(edges, min_size=1)) == count
    assert gfdb.connectivity(edges).connectivity.row(0) == (0, 0)
    assert gfdb.robustness(edges, method="degree")["largest_component"].to_list() == [
        *[1] * count,
        0,
    ]


def test_each_sample_is_a_graph_of_its_own():
    edges = frame(["xy", "yz", "xw"], sample=["one", "one", "two"])
    assert gfdb.network_stats(edges)[:, :3].rows() == [("one", 3, 2), ("two", 2, 1)]
    assert gfdb.shortest_paths(edges, target="z")[:, :3].rows() == [
        ("one", "x", "z"),
        ("one", "y", "z"),
    ]
    assert gfdb.neighborhood(edges, nodes="w").edges.rows() == [("two", "x", "w")]
    found = gfdb.connectivity(edges, source="x", target="z").connectivity
    assert found.rows() == [("one", 1, 1), ("two", 0, 0)]
    with pytest.raises(gfdb.TableError, match="several samples: 'one', 'two'"):
        load_graph(Table.of(edges))


def test_edges_from_other_operations(demo):
    word = pl.DataFrame({"sequence": ["AACCGT"]})
    graph = gfdb.de_bruijn_graph(gfdb.count_kmers(word, k=3, canonical=False))
    walk = gfdb.shortest_paths(graph, source="AA", target="GT", directed=True)
    assert walk["path"].to_list() == [["AA", "AC", "CC", "CG", "GT"]]
    genome = pl.read_parquet("study/genes")["sequence"][0]
    overlaps = gfdb.find_overlaps([genome[at : at + 100] for at in range(0, 300, 50)])
    assert gfdb.network_stats(overlaps)["nodes", "edges", "diameter"].row(0) == (6, 5, 5)
    near = gfdb.nearest_neighbors("study/points", neighbors=4)
    assert set(gfdb.node_stats(near, directed=True)["out_degree"]) == {4}


@pytest.mark.parametrize(
    ("operation", "options", "message"),
    [
        ("shortest_paths", {"source": "q"}, "no node named 'q'"),
        ("node_stats", {"length": "cots"}, "Did you mean cost"),
        ("node_stats", {"length": "cost"}, "column cost is -1.0 for 'y' and 'z'"),
        ("node_stats", {"length": "1/gap"}, "column gap is NULL for 'x' and 'y'"),
        ("node_stats", {"length": "kind"}, "column kind must hold numbers"),
        ("node_stats", {"length": "1/tiny"}, "too large to add up"),
        ("connectivity", {"source": "x"}, "two different nodes"),
    ],
)
def test_refusals(operation, options, message):
    edges = frame(["xy", "yz"], cost=[1, -1], gap=[None, 1], kind=["p", "q"], tiny=[1e-320, 1.0])
    with pytest.raises(gfdb.GfdbError, match=message):
        getattr(gfdb, operation)(edges, **options)


def test_impossible_simulations_are_refused():
    with pytest.raises(gfdb.OptionError, match="at most 3"):
        gfdb.simulate_network(nodes=4)
    with pytest.raises(gfdb.OptionError, match="even"):
        gfdb.simulate_network(method="small_world", degree=3)
    with pytest.raises(gfdb.TableError, match="GB of memory"):
        gfdb.simulate_network(nodes=10**8, degree=10**4)


def test_yeast_interactions(shared):
    path = shared / "data/yeast-ppi/edges.tsv.gz"
    found = gfdb.network_stats(path).row(0, named=True)
    names = "nodes", "edges", "components", "largest_component", "max_degree", "triangles"
    assert [found[name] for name in names] == [2617, 11_855, 92, 2375, 118, 60_701]
    assert found["transitivity"] == pytest.approx(0.468618, abs=1e-6)
    distribution, fit = gfdb.degree_distribution(path, replicates=0)
    degrees = np.repeat(distribution["degree"].to_numpy(), distribution["nodes"])
    peer = igraph.power_law_fit(degrees.tolist(), p_precision=0.5)
    assert fit[:, :4].row(0) == pytest.approx((peer.alpha, peer.xmin, 534, peer.D), rel=1e-5)
