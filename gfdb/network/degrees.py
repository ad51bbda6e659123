"""The distribution of degrees, and the power law that fits its tail (Clauset, Shalizi, Newman)."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import zeta

from gfdb.core.declaration import operation
from gfdb.core.executor import parallel_map
from gfdb.core.graphs import Directed, Edges
from gfdb.core.parameters import AnyRounds, Count, Seed
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Floats
from gfdb.network.measures import in_degrees, total_degrees
from gfdb.network.samples import REAL, WHOLE, Network, Networks

LEAST_TAIL = 10  # nodes; any law fits fewer
MOST_STARTS = 100
STEEPEST = 30.0  # a steeper tail is no power law, and its sums underflow
HALVINGS = 26  # of the exponent's range, to under a millionth
NUDGE = 1e-5
EXACT_DRAWS = 1000  # degrees; beyond, the continuous law is as good


class DegreeDistribution(NamedTuple):
    distribution: Table
    fit: Table


class PowerLaw(NamedTuple):
    exponent: float
    min_degree: int
    tail_nodes: int
    ks_distance: float

    def share_from(self, degrees: Array) -> Floats:
        """The share of the tail that has at least each of these degrees."""
        shares: Floats = zeta(self.exponent, degrees) / zeta(self.exponent, self.min_degree)
        return shares


@operation()
def degree_distribution(
    edges: Edges,
    *,
    directed: Directed = False,
    direction: Literal["both", "out", "in"] = "both",
    min_degree: Count | None = None,
    replicates: AnyRounds = 100,
    seed: Seed = 0,
) -> DegreeDistribution:
    """Count the nodes of each degree, and fit a power law to the tail.

    `distribution` has each degree that occurs, with its `nodes`, their `fraction`, the fraction
    with `at_least` that degree, and the fraction that the law has `fitted`. `fit` has the law's
    `exponent` by maximum likelihood, and its Kolmogorov-Smirnov distance from the tail. A `p_value`
    under 0.1 speaks against a power law. The fit is NULL where the degrees hardly vary.

    Args:
        direction: Count all of a node's edges, or only those that lead `out` or `in`.
        min_degree: Where the tail starts; by default where the law fits best.
        replicates: How many sets of degrees to draw from the law, and fit, for the p-value.
        seed: The random seed.

    Example:
        degree_distribution(edges, replicates=3)
    """
    networks = Networks(edges, directed or direction != "both")
    count = {"both": total_degrees, "out": lambda graph: graph.degrees, "in": in_degrees}[direction]
    degrees = {network.sample: count(network.graph) for network in networks.all}
    laws = {sample: fit_power_law(own, min_degree) for sample, own in degrees.items()}

    def distribution(network: Network) -> Iterator[list[Any]]:
        values, nodes = np.unique(degrees[network.sample], return_counts=True)
        fitted, total = np.full(len(values), np.nan), len(network.graph)
        if law := laws[network.sample]:
            tail = values[values >= law.min_degree]
            shares = law.share_from(tail) - law.share_from(tail + 1)
            fitted[-len(tail) :] = shares * law.tail_nodes / total
        yield [values, nodes, nodes / total, _sums_from(nodes) / total, fitted]

    def fit(network: Network) -> list[Any]:
        def distance(replicate: int) -> float:
            assert law
            drawn = _draw(law, degrees[network.sample], np.random.default_rng([seed, replicate]))
            return again.ks_distance if (again := fit_power_law(drawn, min_degree)) else np.nan

        if not (law := laws[network.sample]):
            return [None] * len(fit_columns)
        distances = np.array(list(parallel_map(distance, range(replicates))))
        worse, fitted = (distances >= law.ks_distance).sum(), np.isfinite(distances).sum()
        return [*law, (worse + 1) / (fitted + 1) if fitted else None]

    columns = {"degree": WHOLE, "nodes": WHOLE, "fraction": REAL, "at_least": REAL, "fitted": REAL}
    fit_columns = dict(zip(PowerLaw._fields, [REAL, WHOLE, WHOLE, REAL], strict=True))
    fit_columns["p_value"] = REAL
    return DegreeDistribution(
        networks.table(columns, distribution), networks.summary(fit_columns, fit)
    )


def fit_power_law(degrees: Array, min_degree: int | None = None) -> PowerLaw | None:
    """Every start of the tail is fitted at once, and the one nearest its law wins."""
    values, counts = np.unique(degrees[degrees >= (min_degree or 1)], return_counts=True)
    tails, logs = _sums_from(counts), _sums_from(counts * np.log(values))
    firsts = np.flatnonzero(tails[:-1] >= (1 if min_degree else LEAST_TAIL))
    if min_degree:
        firsts = firsts[:1]
    elif len(firsts) > MOST_STARTS:
        firsts = np.unique(np.geomspace(1, len(firsts), MOST_STARTS).round().astype(int) - 1)
    starts = np.full(len(firsts), min_degree) if min_degree else values[firsts]
    exponents = _likeliest(starts, logs[firsts] / tails[firsts])
    best = None
    for first, start, exponent in zip(firsts, starts, exponents, strict=True):
        if exponent < STEEPEST - NUDGE:
            whole, tail = zeta(exponent, start), values[first:]
            gaps = tails[first:] / tails[first] - zeta(exponent, tail) / whole
            # The law also falls between the degrees that occur, so look just past each too.
            past = gaps - counts[first:] / tails[first] + tail**-exponent / whole
            distance = max(np.abs(gaps).max(), np.abs(past).max())
            if not best or distance < best.ks_distance:
                best = PowerLaw(exponent, int(start), int(tails[first]), distance)
    return best


def _sums_from(values: Array) -> Array:
    return np.cumsum(values[::-1])[::-1]


def _likeliest(starts: Array, mean_logs: Floats) -> Floats:
    """Bisects for the exponents at which each law's mean logarithm is the one seen."""
    exponents, step = np.full(len(starts), (1 + STEEPEST) / 2), (STEEPEST - 1) / 4
    for _ in range(HALVINGS):
        with np.errstate(all="ignore"):
            ratios = zeta(exponents - NUDGE, starts) / zeta(exponents + NUDGE, starts)
        exponents += np.where(np.log(ratios) > 2 * NUDGE * mean_logs, step, -step)
        step /= 2
    return exponents


def _draw(law: PowerLaw, degrees: Array, random: np.random.Generator) -> Floats:
    """As many degrees again: the tail's from the law, and the others from among themselves."""
    body, size = degrees[degrees < law.min_degree], len(degrees)
    chances = 1 - random.random(random.binomial(size, law.tail_nodes / size))
    shares = law.share_from(law.min_degree + np.arange(EXACT_DRAWS + 1))
    tail = law.min_degree - 1.0 + np.searchsorted(-shares, -chances, "right")
    is_far, edge = chances < shares[-1], law.min_degree + EXACT_DRAWS - 0.5
    tail[is_far] = np.round(edge * (shares[-1] / chances[is_far]) ** (1 / (law.exponent - 1)))
    return np.concatenate([tail, random.choice(body, size - len(tail))])
