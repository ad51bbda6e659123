"""Leading eigenvectors and singular vectors, the same to the last bit on any number of threads."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from gfdb.core.executor import thread_count
from gfdb.core.libraries import library_threads
from gfdb.core.memory import require_memory
from gfdb.kernels.arrays import Floats
from gfdb.ordination.centering import Shifted

Solver = Literal["exact", "truncated"]

MOST_EXACT_STEPS = 1 << 26  # long side times short side squared: a few milliseconds
WIDEST_CROSS_PRODUCTS = 4096  # 128 MB
LEAST_SIZE_FOR_LANCZOS, SIZE_PER_LANCZOS_VECTOR = 400, 16
LANCZOS_TOLERANCE, ROUGH_TOLERANCE = 1e-11, 1e-2
# Cross products square the singular values, and so lose those that are this small a share.
FAINT = 1e-5
NEGLIGIBLE = 1e-13


class Singular(NamedTuple):
    """A matrix is about `scores @ loadings.T`; `sizes` are the scores' lengths, which fall.

    An axis beyond the matrix's rank is zero in all three.
    """

    scores: Floats
    loadings: Floats
    sizes: Floats


def singular_axes(matrix: Shifted, count: int, method: Solver | None = None) -> Singular:
    is_wide = matrix.shape[1] > matrix.shape[0]
    tall = matrix.transposed() if is_wide else matrix
    height, width = tall.shape
    is_exact = method == "exact" or (not method and height * width**2 <= MOST_EXACT_STEPS)
    with library_threads(1):
        short = _exact_vectors(tall, count) if is_exact else _leading_vectors(tall, count)
        long = tall.times(short)
    sizes = np.sqrt(np.einsum("ij,ij->j", long, long))
    is_faint = sizes <= (NEGLIGIBLE if is_exact else FAINT) * sizes.max()
    if is_faint.any() and not is_exact and not method and width <= WIDEST_CROSS_PRODUCTS:
        return singular_axes(matrix, count, "exact")
    sizes[sizes <= (NEGLIGIBLE if is_exact else FAINT**2) * sizes.max()] = 0
    if is_wide:
        return Singular(short * sizes, long / np.where(sizes, sizes, np.inf), sizes)
    long[:, sizes == 0] = 0
    return Singular(long, short * (sizes > 0), sizes)


def _exact_vectors(tall: Shifted, count: int) -> Floats:
    _require_room(tall, count, 8 + 10 * thread_count())
    return np.linalg.svd(tall.triangle())[2][:count].T


def _leading_vectors(tall: Shifted, count: int) -> Floats:
    width = tall.shape[1]
    if width > WIDEST_CROSS_PRODUCTS and suits_lanczos(width, count):
        _require_room(tall, count, 0)
        return lanczos(tall.round_trip, width, count)[1]
    _require_room(tall, count, 4)
    return leading_eigenpairs(tall.cross_products(), count)[1]


def _require_room(tall: Shifted, count: int, squares: int) -> None:
    height, width = tall.shape
    require_memory(
        8 * width * min(squares * width, 4 * height + 8 * width) + 32 * count * (height + width),
        f"decomposing a matrix of {height:,} by {width:,}",
        "Ask for fewer components, by the truncated method.",
    )


def leading_eigenpairs(symmetric: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues, falling, and their vectors; from the upper triangle alone."""
    from scipy.linalg import eigh
    from scipy.linalg.blas import dsymv

    size = len(symmetric)
    with library_threads(1):
        if suits_lanczos(size, count):
            return lanczos(lambda vector: dsymv(1, symmetric.T, vector, lower=True), size, count)
        values, vectors = eigh(symmetric.T, check_finite=False, driver="evd")
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def suits_lanczos(size: int, count: int) -> bool:
    return size >= max(LEAST_SIZE_FOR_LANCZOS, SIZE_PER_LANCZOS_VECTOR * count)


def lanczos(times: Callable[[Floats], Floats], size: int, count: int) -> tuple[Floats, Floats]:
    """Like `leading_eigenpairs`, for a matrix that is known by what it does to a vector."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    random = np.random.default_rng(0)
    unit = np.abs(times(random.standard_normal(size))).max()
    if not unit:
        return np.zeros(count), np.eye(size, count)

    def search(known: Floats, count: int, tolerance: float) -> tuple[Floats, Floats]:
        """Beside the `known` vectors. Adding 1 keeps ARPACK's relative tolerance within reach."""

        def scaled(vector: Floats) -> Floats:
            product: Floats = times(vector) / unit + vector
            return product - known @ (product @ known) if known.size else product

        start = random.standard_normal(size)
        operator = LinearOperator((size, size), scaled, dtype=np.float64)
        start -= known @ (start @ known)
        values, vectors = eigsh(operator, count, which="LA", v0=start, tol=tolerance, rng=random)
        return values[::-1], vectors[:, ::-1]

    values, vectors = search(np.empty((size, 0)), count, LANCZOS_TOLERANCE)
    # One start sees one vector of each eigenvalue, and a symmetric shape repeats some.
    for _ in range(count):
        if search(vectors, 1, ROUGH_TOLERANCE)[0][0] <= values[-1] + FAINT**2 * abs(values[0]):
            break
        value, vector = search(vectors, 1, LANCZOS_TOLERANCE)
        place = np.searchsorted(-values, -value[0])
        values = np.insert(values, place, value)[:-1]
        vectors = np.insert(vectors, [place], vector, axis=1)[:, :-1]
    return (values - 1) * unit, vectors
