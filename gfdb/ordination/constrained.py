"""Ordination by what a sample sheet explains: redundancy and canonical correspondence analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, listing
from gfdb.core.labels import Design, load_design, load_labels
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import Columns, Matrix, MatrixTable, Rows, embedding_table, load_matrix
from gfdb.core.names import shown_names
from gfdb.core.parameters import About, Takes
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats
from gfdb.ordination.axes import Components, axes_within, axis_signs, of_amounts, variance_table
from gfdb.ordination.centering import Shifted
from gfdb.ordination.principal import Scale, standardized
from gfdb.ordination.spectra import singular_axes

Constraints = Annotated[
    Table,
    Takes(("clusters",)),
    About("A sample sheet, matched by name. Columns of text are classes."),
]
Terms = (
    Annotated[Sequence[str], About("The columns of the constraints to use; by default, all.")]
    | None
)

NEGLIGIBLE = 1e-10


class Constrained(NamedTuple):
    scores: Table
    fitted: Table
    loadings: Table
    biplot: Table
    variance: Table


class Weighted(NamedTuple):
    """The centred matrix, with each sample's row times the root of its weight; and so for features.

    Squared singular values times `unit` are eigenvalues, which sum to `total`.
    """

    shifted: Shifted
    samples: Floats
    features: Floats
    unit: float
    total: float


@operation()
def rda(
    matrix: MatrixTable,
    constraints: Constraints,
    *,
    terms: Terms = None,
    components: Components = 2,
    scale: Scale = False,
    rows: Rows = None,
    columns: Columns = None,
) -> Constrained:
    """Find the principal components of what a sample sheet explains: redundancy analysis.

    `scores` places each sample by its values, and `fitted` by its constraints alone. `loadings` has
    the features, and `biplot` each `term`'s correlation with the fitted axes. `variance` has each
    axis's `eigenvalue`, and whether it is `constrained`: once those run out, axes of the residuals
    follow.

    Args:
        matrix: A matrix, normalised as you see fit.

    Example:
        rda(counts, sheet, terms=['type', 'size'])
    """
    loaded = load_matrix(matrix, rows, columns).at_least(2).complete()
    design = _design(constraints, loaded.items, terms)
    shifted, _, _, total = standardized(loaded, scale)
    height, width = loaded.shape
    weighted = Weighted(shifted, np.ones(height), np.ones(width), 1 / (height - 1), total)
    return _ordination(loaded, weighted, design, components)


@operation()
def cca(
    matrix: MatrixTable,
    constraints: Constraints,
    *,
    terms: Terms = None,
    components: Components = 2,
    rows: Rows = None,
    columns: Columns = None,
) -> Constrained:
    """Find the gradients in counts that a sample sheet explains: canonical correspondence analysis.

    The outputs are those of `rda`, for chi-square distances. A sample's score is the mean of the
    features' loadings, weighted by its counts.

    Args:
        matrix: Counts, or other amounts.

    Example:
        cca(counts, sheet, terms=['type', 'batch'])
    """
    loaded = of_amounts(load_matrix(matrix, rows, columns).at_least(2, 2), "cca")
    design = _design(constraints, loaded.items, terms)
    depths, whole = loaded.values.sum(axis=1), loaded.stored.sum()
    if not depths.all():
        empty = shown_names(loaded.items.filter(depths == 0))
        raise TableError(f"{loaded.label} has nothing but zeros in {empty}. Filter them out.")
    shares = loaded.values.sum(axis=0) / whole
    samples, features = np.sqrt(depths / whole), np.sqrt(np.where(shares, shares, np.inf))
    expected = Shifted(loaded.values, depths[:, None], shares[:, None])
    shifted = expected.weighted(1 / features, 1 / (samples * whole))
    entries = replace(loaded, values=shifted.values).stored
    total = float(np.einsum("i,i", entries, entries)) - 1
    if total <= NEGLIGIBLE:
        raise TableError(f"{loaded.label}: all samples have the same shares of the features.")
    return _ordination(loaded, Weighted(shifted, samples, features, 1, total), design, components)


def _design(constraints: Table, items: pa.Array, terms: Terms) -> Design:
    for column in load_labels(constraints, items, terms):
        if (
            not column.holds_quantities
            and pc.count_distinct(column.values).as_py() == len(items) > 2
        ):
            raise TableError(
                f"{constraints.label}: each sample has its own {column.name}, which would explain "
                "everything. Name the other columns with the option terms."
            )
    design = load_design(constraints, items, terms)
    if not np.ptp(design.values, axis=0).any():
        names = listing(terms or constraints.columns[1:])
        raise TableError(f"{constraints.label}: all samples are alike in {names}.")
    return design


def _ordination(matrix: Matrix, weighted: Weighted, design: Design, components: int) -> Constrained:
    roots, least = weighted.samples[:, None], NEGLIGIBLE * np.sqrt(weighted.total / weighted.unit)
    count = axes_within(components, min(matrix.shape[0] - 1, matrix.shape[1]), matrix.label)
    with library_threads(1):
        terms = _unit_terms(design.values, weighted.samples)
        basis, strengths, _ = np.linalg.svd(terms, full_matrices=False)
        basis = basis[:, strengths > NEGLIGIBLE * strengths[0]]
        fit, residuals = weighted.shifted.regressed(basis)
        loadings, sizes, _ = np.linalg.svd(fit, full_matrices=False)
        bound = min(count, int(np.count_nonzero(sizes > least)))
        loadings, sizes = loadings[:, :bound], sizes[:bound]
        scores, fitted = weighted.shifted.times(loadings), basis @ (fit.T @ loadings)
        if bound < count:
            free = singular_axes(residuals, count - bound)
            is_real = free.sizes > least
            scores = np.hstack([scores, free.scores * is_real])
            loadings = np.hstack([loadings, free.loadings * is_real])
            fitted = np.pad(fitted, ((0, 0), (0, count - bound)))
            sizes = np.append(sizes, free.sizes * is_real)
        biplot = terms.T @ fitted / np.where(sizes, sizes, 1)
    signs, is_bound = axis_signs(scores / roots), np.arange(count) < bound
    return Constrained(
        embedding_table(matrix.items, scores / roots * signs),
        embedding_table(matrix.items, fitted / roots * signs),
        embedding_table(matrix.features, loadings / weighted.features[:, None] * signs, "feature"),
        embedding_table(pa.array(design.terms, TEXT), biplot * signs, "term"),
        variance_table(
            sizes**2 * weighted.unit, weighted.total, "eigenvalue", constrained=is_bound
        ),
    )


def _unit_terms(terms: Floats, roots: Floats) -> Floats:
    """Centred, weighted and of length 1; or all zeros, if constant."""
    terms = terms - terms[0]
    terms = (terms - np.average(terms, axis=0, weights=roots**2)) * roots[:, None]
    lengths = np.linalg.norm(terms, axis=0)
    unit: Floats = terms / np.where(lengths, lengths, 1)
    return unit
