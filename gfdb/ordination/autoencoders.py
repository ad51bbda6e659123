"""A small neural network that passes each item through a few numbers."""

from typing import NamedTuple

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.libraries import library_threads, without_warnings
from gfdb.core.matrices import By, Columns, MatrixTable, Rows, embedding_table, load_matrix
from gfdb.core.memory import require_memory
from gfdb.core.parameters import Count, Seed
from gfdb.core.table import Table
from gfdb.ordination.axes import Components, Iterations, axes_within, numbers_table
from gfdb.ordination.parts import library_seed
from gfdb.ordination.principal import Scale, about_principal_axes, principal_axes

MOST_INPUTS = 50
MOST_ITEMS_AT_ONCE = 2000  # up to here, L-BFGS on all items beats Adam on batches
LEARNING_RATE, TOLERANCE = 0.003, 1e-6


class Autoencoder(NamedTuple):
    scores: Table
    fit: Table


@operation()
def autoencoder(
    matrix: MatrixTable,
    *,
    components: Components = 2,
    hidden: Count = 32,
    iterations: Iterations = 500,
    scale: Scale = False,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Autoencoder:
    """Place items by the narrow middle layer of a network that learns to reproduce them.

    The network sees the first 50 principal components. `fit` has the share of the variance that it
    has `explained`, `pca_explained` for as many linear axes, and the `iterations` taken.

    Args:
        matrix: A matrix, normalised as you see fit.
        hidden: How many units the layer on each side of the middle has.
        seed: Seeds the first weights, and the order of training.

    Example:
        autoencoder(counts, hidden=8, iterations=20)
    """
    from sklearn.neural_network import MLPRegressor

    loaded = load_matrix(matrix, rows, columns).by(by)
    axes = principal_axes(loaded, max(MOST_INPUTS, 2 * components), scale)
    height, width = axes.scores.shape
    count = axes_within(components, width, loaded.label)
    size = 8 * hidden * (6 * height + 60 * (width + count))
    require_memory(size, f"a network of {hidden:,} hidden units", "Use fewer.")
    unit, total = np.sqrt(axes.variances.sum()) or 1, axes.total_variance or 1
    inputs = axes.scores / unit
    network = MLPRegressor(
        hidden_layer_sizes=(hidden, count, hidden),
        activation="tanh",
        solver="lbfgs" if height <= MOST_ITEMS_AT_ONCE else "adam",
        learning_rate_init=LEARNING_RATE,
        max_iter=iterations,
        tol=TOLERANCE,
        random_state=library_seed(seed),
    )
    with library_threads(1), without_warnings():
        network.fit(inputs, inputs if width > 1 else inputs[:, 0])
        errors = network.predict(inputs).reshape(inputs.shape) - inputs
        (first, second), (before, after) = network.coefs_[:2], network.intercepts_[:2]
        codes = about_principal_axes(np.tanh(inputs @ first + before) @ second + after)
    lost = unit**2 * (errors**2).sum() / (height - 1) * axes.variances.any()
    fit = numbers_table(
        explained=(axes.variances.sum() - lost) / total,
        pca_explained=axes.variances[:count].sum() / total,
        iterations=network.n_iter_,
    )
    return Autoencoder(embedding_table(loaded.items, codes), fit)
