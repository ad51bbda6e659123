"""Betweenness, closeness, path lengths and triangles against igraph."""

from collections.abc import Callable, Iterator
from functools import partial

import igraph
import numpy as np
import polars as pl

import gfdb
from benchmarks.harness import race, speed, timed


def rows() -> Iterator[str]:
    edges, peer = _network(5000, "preferential", 10)
    yield _row(
        "Betweenness and closeness, 5,000 nodes, 25,000 edges",
        lambda: gfdb.node_stats(edges)["betweenness"],
        lambda: (peer.betweenness(), peer.closeness())[0],
    )
    edges, peer = _network(2000, "small_world", 10)
    yield _row(
        "The same with lengths, 2,000 nodes, 10,000 edges",
        lambda: gfdb.node_stats(edges, length="distance")["betweenness"],
        lambda: (peer.betweenness(weights="distance"), peer.closeness(weights="distance"))[0],
    )
    edges, peer = _network(10_000, "small_world", 10)
    yield _row(
        "`network_stats`, against the path length alone, 10,000 nodes, 50,000 edges",
        lambda: gfdb.network_stats(edges)["path_length"].item(),
        peer.average_path_length,
    )
    edges, peer = _network(20_000, "preferential", 200)
    yield _row(
        "Triangles and clustering, 20,000 nodes, 2 million edges",
        lambda: gfdb.node_stats(edges, sources=0)["clustering"],
        peer.transitivity_local_undirected,
    )


def _network(nodes: int, method: str, degree: int) -> tuple[pl.DataFrame, igraph.Graph]:
    edges = gfdb.simulate_network(nodes=nodes, method=method, degree=degree)
    lengths = np.random.default_rng(0).uniform(1, 10, len(edges))
    pairs = edges.select(pl.col("a", "b").str.slice(1).cast(int) - 1).to_numpy()
    peer = igraph.Graph(nodes, pairs, edge_attrs={"distance": lengths})
    return edges.with_columns(distance=lengths), peer


def _row(job: str, *contenders: Callable[[], object]) -> str:
    """The check of the answers is the warm-up."""
    np.testing.assert_allclose(*(contender() for contender in contenders), rtol=1e-6)
    ours, theirs = race(*(partial(timed, one) for one in contenders), warm_up=False)
    return speed(job, ours, "igraph", theirs, None)
