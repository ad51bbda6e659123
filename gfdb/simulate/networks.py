"""Random networks: uniform, small worlds, and grown by preferential attachment."""

from typing import Annotated, Literal

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError
from gfdb.core.graphs import Graph, edges_table
from gfdb.core.memory import require_memory
from gfdb.core.names import numbered
from gfdb.core.parameters import Fraction, Seed, Within
from gfdb.core.table import Table
from gfdb.kernels.arrays import Ints
from gfdb.simulate.randomness import generator

BYTES_PER_EDGE = 120
REWIRING_ROUNDS = 50  # only in a nearly complete graph is an edge left waiting after these
DRAWS_AT_ONCE = 1 << 12


@operation()
def simulate_network(
    *,
    nodes: Annotated[int, Within(1, 100_000_000)] = 100,
    method: Literal["random", "small_world", "preferential"] = "random",
    degree: Annotated[float, Within(0)] = 4,
    rewiring: Fraction = 0.1,
    directed: bool = False,
    seed: Seed = 0,
) -> Table:
    """Make a random network without repeated edges, whose nodes are n1, n2 and so on.

    Edges have weight 1. A node without edges gets a row with itself, of weight 0.

    Args:
        nodes: How many nodes it has.
        method: `random` takes any pairs alike (Erdős and Rényi). `small_world` links near nodes on
            a ring, and rewires some edges (Watts and Strogatz). `preferential` adds nodes in turn,
            and links each to older ones with chances as their degrees (Barabási and Albert).
        degree: The mean number of edges at a node, in and out; even, unless the method is `random`.
        rewiring: In a small world, the chance that an edge's far end moves to a random node.
        directed: Whether edges have a direction: at random, on round the ring, or from new to old.
        seed: The random seed.

    Example:
        simulate_network(nodes=50, method='preferential')
    """
    most = (nodes - 1) * (2 if directed and method == "random" else 1)
    if degree > most:
        raise OptionError(f"with {nodes:,} nodes, degree must be at most {most:,}, not {degree:g}.")
    if method != "random" and degree % 2:
        raise OptionError(f"for the method {method}, degree must be even, not {degree:g}.")
    random, count = generator(seed, "network"), round(nodes * degree / 2)
    job = f"simulating {count:,} edges"
    require_memory(BYTES_PER_EDGE * (count + nodes), job, "Lower nodes or degree.")
    if method == "random":
        first, second = random_edges(random, nodes, count, directed)
    elif method == "small_world":
        first, second = _small_world(random, nodes, count, rewiring)
    else:
        first, second = _preferential(random, nodes, int(degree) // 2)
    return edges_table(Graph.of(numbered(nodes, "n"), first, second, directed=directed))


def random_edges(
    random: np.random.Generator, nodes: int, count: int, directed: bool = False
) -> tuple[Ints, Ints]:
    pairs = nodes * (nodes - 1) // (1 if directed else 2)
    return _ring_pairs(random.choice(pairs, count, replace=False, shuffle=False), nodes)


def _ring_pairs(numbers: Ints, nodes: int) -> tuple[Ints, Ints]:
    """Pairs are numbered round a ring: first all that are one apart, then two apart, and so on."""
    gaps, first = np.divmod(numbers, nodes)
    return first, (first + gaps + 1) % nodes


def _small_world(
    random: np.random.Generator, nodes: int, count: int, rewiring: float
) -> tuple[Ints, Ints]:
    def keys(one: Ints, other: Ints) -> Ints:
        return np.asarray(np.minimum(one, other) * nodes + np.maximum(one, other))

    first, second = _ring_pairs(np.arange(count), nodes)
    waiting = np.flatnonzero(random.random(count) < rewiring)
    for _ in range(REWIRING_ROUNDS):
        if not len(waiting):
            break
        ends = (first[waiting] + random.integers(1, nodes, len(waiting))) % nodes
        wanted, movers = np.unique(keys(first[waiting], ends), return_index=True)
        taken = np.sort(keys(first, second))
        movers = movers[taken.take(np.searchsorted(taken, wanted), mode="clip") != wanted]
        second[waiting[movers]] = ends[movers]
        waiting = np.delete(waiting, movers)
    return first, second


def _preferential(random: np.random.Generator, nodes: int, links: int) -> tuple[Ints, Ints]:
    """It starts as a clique. A node is in `ends` once for each edge, so draws go by degree."""
    ends = np.column_stack(np.tril_indices(links + 1, -1)).ravel().tolist()
    draws: list[float] = []
    for node in range(links + 1, nodes):
        chosen: set[int] = set()
        while len(chosen) < links:
            draws = draws or random.random(DRAWS_AT_ONCE).tolist()
            chosen.add(ends[int(draws.pop() * len(ends))])
        for other in sorted(chosen):
            ends += node, other
    pairs = np.array(ends, np.int64)
    return pairs[::2], pairs[1::2]
