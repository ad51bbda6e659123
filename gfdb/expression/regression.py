"""Linear models of standardised features, fitted at each of several settings.

A fit takes a matrix and responses that are centred and scaled, and gives weights of the shape
settings by features by responses. A sparse matrix is never filled.
"""

from typing import Any

import numpy as np

from gfdb.core.memory import require_memory
from gfdb.kernels.arrays import Floats
from gfdb.ordination.centering import Shifted
from gfdb.ordination.spectra import WIDEST_CROSS_PRODUCTS

NEGLIGIBLE = 1e-12  # as a share of the largest variance


def ridge(matrix: Shifted, responses: Floats, penalties: Floats) -> Floats:
    """By the eigenvectors of the shorter side's cross products. No penalty is least squares."""
    height, width = matrix.shape
    side = min(height, width)
    require_memory(80 * side**2, f"ridge on {height:,} by {width:,}", "Use fewer features.")
    is_wide = width > height
    products = (matrix.transposed() if is_wide else matrix).cross_products()
    sizes, vectors = np.linalg.eigh(products, "U")
    is_real = sizes > NEGLIGIBLE * sizes.max()
    sizes, vectors = sizes[is_real], vectors[:, is_real]
    rotated = vectors.T @ (responses if is_wide else matrix.times_unfilled(responses, turned=True))
    solved = np.hstack([rotated / (sizes + height * penalty)[:, None] for penalty in penalties])
    weights = matrix.times_unfilled(vectors @ solved, turned=True) if is_wide else vectors @ solved
    return weights.reshape(width, len(penalties), -1).swapaxes(0, 1)


def elastic_net(matrix: Shifted, responses: Floats, penalties: Floats, l1_ratio: float) -> Floats:
    """scikit-learn's coordinate descent, from each penalty on to the next."""
    from sklearn.linear_model import enet_path

    height, width = matrix.shape
    known: dict[str, Any] = {"precompute": False}
    if width <= min(height, WIDEST_CROSS_PRODUCTS):
        upper = np.triu(matrix.cross_products())
        values = np.broadcast_to(0.0, matrix.shape)  # only its shape is read
        known = {"precompute": upper + np.triu(upper, 1).T}
    elif isinstance(matrix.values, np.ndarray):
        values = np.asfortranarray(matrix.filled())
    else:
        values = matrix.values.tocsc()
        known |= {"X_offset": matrix.across[:, 0], "X_scale": np.ones(width)}
    products = np.ascontiguousarray(matrix.times_unfilled(responses, turned=True).T)
    paths = [
        enet_path(
            values,
            response,
            l1_ratio=l1_ratio,
            alphas=penalties,
            Xy=own,
            check_input=False,
            **known,
        )[1]
        for response, own in zip(np.ascontiguousarray(responses.T), products, strict=True)
    ]
    return np.array(paths).T


def partial_least_squares(matrix: Shifted, responses: Floats, components: Floats) -> Floats:
    """Dayal and MacGregor's kernel algorithm, which deflates only the cross products."""
    products, count = matrix.times_unfilled(responses, turned=True), int(components.max())
    least = NEGLIGIBLE * np.abs(products).max()
    rotations, loadings = np.zeros((2, matrix.shape[1], count))
    steps = np.zeros((count, *products.shape))
    for number in range(count):
        if np.abs(products).max() <= least:
            break
        direction = np.linalg.svd(products, full_matrices=False)[0][:, :1]
        rotation = direction - rotations @ (loadings.T @ direction)
        scores = matrix.times_unfilled(rotation)
        size = float((scores**2).sum())
        loading = matrix.times_unfilled(scores, turned=True) / size
        slopes = rotation.T @ products / size
        rotations[:, [number]], loadings[:, [number]] = rotation, loading
        steps[number] = rotation @ slopes
        products -= size * loading @ slopes
    weights: Floats = steps.cumsum(axis=0)[components.astype(np.int64) - 1]
    return weights
