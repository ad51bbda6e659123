"""What the methods that split items into k clusters share: options, restarts and tables."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers
from gfdb.core.errors import TableError, log
from gfdb.core.executor import parallel_map, thread_count
from gfdb.core.parameters import About, Rounds, Within
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.ordination.axes import numbers_table

RESTARTS, ITERATIONS = 4, 500
TIE = 1e-12  # restarts whose costs are this close are equal, so that rounding chooses none

K = Annotated[int, Within(1), About("How many clusters to make.")]
Restarts = Annotated[Rounds, About("How many random starts to try; the best is kept.")]


class Partition(NamedTuple):
    """Where one start led. What its `centers` are depends on the method."""

    labels: Array  # from 0
    centers: Any
    cost: float
    iterations: int
    converged: bool


class Tries(NamedTuple):
    """The restart of least cost, and all of them without their arrays."""

    best: Partition
    best_at: int
    restarts: list[Partition]

    def fit_table(self, **scores: Floats) -> Table:
        """A row for each restart, with these scores, or else its cost as the inertia."""
        if not self.best.converged:
            log.warning(f"the clusters still moved at step {self.best.iterations:,}, the last.")
        _, _, costs, iterations, converged = map(np.array, zip(*self.restarts, strict=True))
        places = np.arange(len(costs))
        return numbers_table(
            restart=places + 1,
            **(scores or {"inertia": costs}),
            iterations=iterations,
            converged=converged,
            best=places == self.best_at,
        )


class FewPointsError(TableError):
    """There are more clusters than points to give them."""

    def __init__(self, label: str, k: int, count: int, what: str = "distinct point") -> None:
        holds = f"only {count:,} {what}" + "s" * (count > 1)
        super().__init__(f"{label} holds {holds}, too few for {k:,} clusters. Ask for fewer.")


def require_items(label: str, k: int, count: int) -> None:
    if k > count:
        raise FewPointsError(label, k, count, "item")


def best_of(attempt: Callable[[np.random.Generator], Partition], restarts: int, seed: int) -> Tries:
    """Restarts run side by side if there are enough; else each has all the threads in turn."""
    each = parallel_map if restarts >= thread_count() else map
    generators = (np.random.default_rng([seed, restart]) for restart in range(restarts))
    results = each(attempt, generators)
    best, best_at = next(results), 0
    tried = [_without_arrays(best)]
    for found in results:
        if found.cost < best.cost - TIE * abs(best.cost):
            best, best_at = found, len(tried)
        tried.append(_without_arrays(found))
    return Tries(best, best_at, tried)


def _without_arrays(found: Partition) -> Partition:
    return found._replace(labels=np.empty(0), centers=None)


def new_seed(random: np.random.Generator) -> int:
    return int(random.integers(1 << 62))


def indicators(labels: Array, k: int) -> Any:
    """A `csr_array` of items by clusters. An item may have a row of several labels."""
    from scipy.sparse import csr_array

    starts = np.arange(len(labels) + 1) * (labels.size // len(labels))
    return csr_array((np.ones(labels.size), labels.ravel(), starts), (len(labels), k))


def centers_table(features: pa.Array, by: str, order: Ints, **values: Floats) -> Table:
    """A row for each cluster and feature, from arrays with a row for each label."""
    clusters, places = np.indices((len(order), len(features))).reshape(2, -1)
    names = {"feature" if by == "sample" else "sample": features.take(from_numbers(places))}
    numbers = {name: from_numbers(array[order].ravel()) for name, array in values.items()}
    return Table.of({"cluster": from_numbers(clusters + 1)} | names | numbers)
