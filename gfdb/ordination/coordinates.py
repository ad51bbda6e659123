"""Principal coordinates: of distances (Gower 1966), or of a kernel's similarities."""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.executor import for_each
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, Matrix, MatrixTable, Rows, embedding_table, load_matrix
from gfdb.core.memory import require_memory
from gfdb.core.pairs import Distances
from gfdb.core.parameters import About, Within
from gfdb.core.table import Table
from gfdb.distance.points import (
    DistancesOrPoints,
    Metric,
    as_items,
    measured,
)
from gfdb.kernels.arrays import Floats
from gfdb.ordination.axes import Components, axes_within, oriented, variance_table
from gfdb.ordination.centering import strips
from gfdb.ordination.principal import Scale, principal_axes, standardized
from gfdb.ordination.spectra import leading_eigenpairs, suits_lanczos

NEGLIGIBLE = 1e-13

Kernel = Annotated[
    Literal["rbf", "polynomial", "cosine", "linear"],
    About(
        "`rbf` is exp(-gamma * squared distance), and `polynomial` is (1 + gamma * dot product) "
        "to the power `degree`."
    ),
]
Gamma = (
    Annotated[float, Within(0), About("By default, 1 over the features' total variance.")] | None
)
Degree = Annotated[int, Within(1), About("Of the polynomial kernel.")]


class Coordinates(NamedTuple):
    scores: Table
    variance: Table


class Spectrum(NamedTuple):
    scores: Floats
    eigenvalues: Floats
    total: float

    def tables(self, items: pa.Array) -> Coordinates:
        variance = variance_table(self.eigenvalues, self.total, "eigenvalue")
        return Coordinates(embedding_table(items, self.scores), variance)


def load_items(table: Table, by: By, rows: Rows, columns: Columns) -> Matrix | Distances:
    """Distances or points, whichever the table has; of at least two items."""
    return as_items(table, by, rows, columns).at_least(2)


def names_of(items: Matrix | Distances) -> pa.Array:
    return items.items if isinstance(items, Matrix) else items.names


def require_squares(count: int, components: int, squares: float, method: str) -> None:
    """Refuse unless so many arrays of all pairs fit, and the work of finding their eigenvectors."""
    size = 8 * count**2 * (squares + (0 if suits_lanczos(count, components) else 3))
    require_memory(size, f"{method} of {count:,} items", "Use fewer items, or pca or umap.")


def classical_scaling(distances: Distances, components: int) -> Spectrum:
    products = distances.square()
    products *= products
    products *= -0.5
    return centered_spectrum(products, components, distances.label)


def centered_spectrum(products: Floats, components: int, label: str) -> Spectrum:
    """Points with this upper triangle of dot products, once that is centred in place.

    Unreal axes are all zeros.
    """
    from scipy.linalg.blas import dsymv, dsyr2

    ones, largest = np.ones(len(products)), np.abs(products.diagonal()).max()
    with library_threads(1):
        means = dsymv(1 / len(ones), products.T, ones, lower=True)
        if not np.isfinite(means).all():
            raise TableError(f"{label} has values that are too large. Rescale them.")
        dsyr2(-1, means - means.mean() / 2, ones, lower=True, a=products.T, overwrite_a=True)
    values, vectors = leading_eigenpairs(products, components)
    values[np.abs(values) <= NEGLIGIBLE * max(values[0], largest * len(means) ** 0.5)] = 0
    return Spectrum(oriented(vectors * np.sqrt(values.clip(0))), values, float(products.trace()))


@operation()
def pcoa(
    distances: DistancesOrPoints,
    *,
    components: Components = 2,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Coordinates:
    """Find the principal coordinates of distances: classical scaling.

    `variance` has each axis's `eigenvalue`, and its share of the sum of them all. Distances that
    no points can have give some negative eigenvalues, whose axes are all zeros.

    Args:
        distances: A distances table, or a matrix whose items to measure.

    Example:
        pcoa(counts, metric='bray_curtis')
    """
    items = load_items(distances, by, rows, columns)
    names = names_of(items)
    count = axes_within(components, len(names) - 1, items.label)
    if isinstance(items, Matrix) and metric == "euclidean":
        axes, freedom = principal_axes(items, count), len(names) - 1
        lacking = 0, count - len(axes.variances)
        scores, variances = np.pad(axes.scores, ((0, 0), lacking)), np.pad(axes.variances, lacking)
        return Spectrum(scores, variances * freedom, axes.total_variance * freedom).tables(names)
    require_squares(len(names), count, 1.5, "pcoa")
    return classical_scaling(measured(items, metric), count).tables(names)


@operation()
def kernel_pca(
    matrix: MatrixTable,
    *,
    components: Components = 2,
    kernel: Kernel = "rbf",
    gamma: Gamma = None,
    degree: Degree = 3,
    scale: Scale = False,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Coordinates:
    """Find principal components that may bend, through a kernel.

    `variance` has each axis's `eigenvalue`, and its share of the sum of them all.

    Args:
        matrix: A matrix, normalised as you see fit.

    Example:
        kernel_pca(counts)
    """
    loaded = load_matrix(matrix, rows, columns).by(by).at_least(2)
    height = loaded.shape[0]
    count = axes_within(components, height - 1, loaded.label)
    require_squares(height, count, 1.2, "kernel_pca")
    products = kernel_products(loaded, kernel, gamma, degree, scale)
    return centered_spectrum(products, count, loaded.label).tables(loaded.items)


def kernel_products(
    matrix: Matrix, kernel: str, gamma: float | None, degree: int, scale: bool
) -> Floats:
    """The kernel of each two items, of which only the upper triangle may be read."""
    shifted, _, scales, total = standardized(matrix, scale)
    gamma = 1 / (total or 1) if gamma is None else gamma
    if kernel in ("polynomial", "cosine"):  # these depend on where zero is
        shifted = replace(shifted, values=matrix.values, across=0 * shifted.across)
        shifted = shifted.weighted(1 / scales)

    def bend(rows: slice) -> None:
        """From dot products to the kernel, in a strip of the upper triangle."""
        block = products[rows, rows.start :]
        with np.errstate(all="ignore"):
            if kernel == "rbf":
                block -= squares[rows, None] / 2
                block -= squares[rows.start :] / 2
                np.exp(np.multiply(block, 2 * gamma, out=block), out=block)
            elif kernel == "polynomial":
                block[:] = (1 + gamma * block) ** degree
            elif kernel == "cosine":
                block /= np.outer(lengths[rows], lengths[rows.start :])

    with library_threads(1):
        products = shifted.transposed().cross_products()
    squares = products.diagonal().copy()
    lengths = np.sqrt(np.where(squares > 0, squares, 1))
    for_each(bend, strips(len(products)))
    return products
