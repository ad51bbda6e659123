"""Which principal components stand out from noise: parallel analysis (Buja and Eyuboglu 1992)."""

from dataclasses import replace
from typing import Any

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.executor import parallel_map, thread_count
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, MatrixTable, Rows, load_matrix
from gfdb.core.memory import require_memory
from gfdb.core.parameters import Count, Fraction, Rounds, Seed
from gfdb.core.progress import tracked
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats
from gfdb.ordination.axes import variance_table
from gfdb.ordination.principal import Scale, standardized
from gfdb.ordination.spectra import singular_axes

MOST_TESTED = 50
ROUNDING = 1e-9


@operation()
def significant_components(
    matrix: MatrixTable,
    *,
    components: Count | None = None,
    scale: Scale = False,
    replicates: Rounds = 100,
    alpha: Fraction = 0.05,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Test each principal component against those of the matrix with every feature shuffled.

    This adds three columns to the variance table of `pca`: `null_variance`, the mean after
    shuffling; `p_value`, which is never below that of the axis before; and `significant`.

    Args:
        matrix: A matrix, as for `pca`.
        components: How many axes to test; by default, up to 50.
        replicates: How many times to shuffle.
        alpha: The largest p-value that is significant.
        seed: Seeds the shuffling.

    Example:
        significant_components(counts, components=4, replicates=19)
    """
    loaded = load_matrix(matrix, rows, columns).by(by)
    shifted, _, _, total = standardized(loaded, scale)
    height, width = loaded.shape
    count = min(components or MOST_TESTED, height - 1, width)
    job = f"shuffling {thread_count()} copies of {loaded.label}"
    require_memory(24 * len(loaded.stored) * (1 + thread_count()), job, "Use fewer threads.")
    by_feature = shifted.values.tocsc() if loaded.is_sparse else shifted.values

    def variances(values: Any) -> Floats:
        sizes = singular_axes(replace(shifted, values=values), count, "truncated").sizes
        return sizes**2 / (height - 1)

    def by_chance(turn: int) -> Floats:
        return variances(_shuffled(by_feature, np.random.default_rng([seed, turn])))

    with library_threads(1):
        observed = variances(shifted.values)
        turns = tracked(range(replicates), "shuffling", replicates)
        null = np.array(list(parallel_map(by_chance, turns)))
    as_large = (null >= observed * (1 - ROUNDING)).sum(axis=0)
    p_values = np.maximum.accumulate((1 + as_large) / (1 + replicates))
    return variance_table(
        observed,
        total,
        null_variance=null.mean(axis=0),
        p_value=p_values,
        significant=p_values <= alpha,
    )


def _shuffled(values: Any, random: np.random.Generator) -> Any:
    """An array, or a `csc_array` as a `csr_array`, with each column in an order of its own."""
    if isinstance(values, np.ndarray):
        return random.permuted(values, axis=0)
    places = np.empty_like(values.indices)
    for start, stop in zip(values.indptr, values.indptr[1:], strict=False):
        places[start:stop] = random.choice(values.shape[0], stop - start, replace=False)
    return type(values)((values.data, places, values.indptr), values.shape).tocsr()
