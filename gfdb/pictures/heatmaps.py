"""Matrices, distances and correlations as grids of colour."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure

from gfdb.clustering.hierarchies import hierarchical
from gfdb.core import matrices
from gfdb.core.engine import query
from gfdb.core.errors import OptionError
from gfdb.core.labels import LabelColumn
from gfdb.core.matrices import Matrix, load_matrix, matrix_table
from gfdb.core.names import coded, places_of
from gfdb.core.pairs import Distances, distances_table
from gfdb.core.table import Table
from gfdb.distance.points import as_distances
from gfdb.kernels.arrays import Floats, Ints
from gfdb.ordination.centering import CONSTANT
from gfdb.pictures import style
from gfdb.pictures.marks import labels_for, strip, strip_inches
from gfdb.pictures.rows import Rows
from gfdb.pictures.trees import margin_tree

USUAL_FEATURES = 50
MOST_ITEMS = 2000  # more than there are pixels
MOST_NAMES = 100
LARGEST_SCORE = 3  # so that an outlier does not bleach the rest
TREE_INCHES = 0.9
MOST_WRITTEN_CELLS = 800


def heatmap(
    figure: Figure,
    table: Table,
    *,
    labels: Table | None = None,
    label: str | None = None,
    top: int = USUAL_FEATURES,
    scale: bool = True,
    rows: matrices.Rows = None,
    columns: Sequence[str] | None = None,
) -> None:
    matrix = load_matrix(table, rows, columns).at_least(1)
    if matrix.shape[1] > top:
        from gfdb.expression.variability import variable_features

        style.note(figure, f"The {top:,} of {matrix.shape[1]:,} features that vary most.")
        chosen = variable_features(matrix_table(matrix, table.label), top=top, method="variance")
        matrix = load_matrix(chosen.matrix)
    matrix = matrix.take(_spread(figure, matrix.shape[0], "samples"))
    values = np.ma.masked_invalid(matrix.dense().T)
    colors: dict[str, Any] = {"cmap": style.RISING}
    if scale:
        means, spreads = (one(axis=1, keepdims=True).filled(0) for one in (values.mean, values.std))
        values = (values - means) / np.where(spreads > CONSTANT * abs(means), spreads, np.inf)
        limit = min(np.abs(values.filled(0)).max(), LARGEST_SCORE) or 1
        colors = {"cmap": style.DIVERGING, "vmin": -limit, "vmax": limit}
    # For the order alone, a missing value is its row's mean.
    known = np.where(
        np.ma.getmaskarray(values), values.mean(axis=1).filled(0)[:, None], values.data
    )
    trees = [
        hierarchical(matrix_table(one), linkage="complete") if len(one.items) > 1 else None
        for one in (
            Matrix(matrix.items, matrix.features, known.T).by(by) for by in ("feature", "sample")
        )
    ]
    _clustered(
        figure,
        values.filled(np.nan),
        {"Features": matrix.features, "Samples": matrix.items},
        trees,
        labels_for(matrix.items, labels, label),
        "Standard deviations from\nthe row's mean" if scale else "Value",
        colors,
    )


def distances(
    figure: Figure, table: Table, *, labels: Table | None = None, label: str | None = None
) -> None:
    are_correlations = "correlation" in table.columns and "distance" not in table.columns
    if are_correlations:
        unknown = Rows.selected("SELECT a, b FROM given WHERE correlation IS NULL", table, True)
        sql = "SELECT a, b, greatest(1 - coalesce(correlation, 0), 0) AS distance FROM given"
        table = replace(query(sql, given=table), label=table.label)
    pairs = as_distances(table).at_least(2)
    kept = _spread(figure, len(pairs.names), "items")
    names, square = pairs.names.take(kept), pairs.square()[np.ix_(kept, kept)]
    tree = hierarchical(distances_table(Distances(names, square[np.triu_indices(len(kept), 1)])))
    colors: dict[str, Any] = {"cmap": f"{style.RISING}_r"}
    if are_correlations:
        square, colors = 1 - square, {"cmap": style.DIVERGING, "vmin": -1, "vmax": 1}
        a, b = (pc.index_in(unknown.text(side), names).fill_null(-1).to_numpy() for side in "ab")
        a, b = a[is_shown := np.minimum(a, b) >= 0], b[is_shown]
        square[a, b] = square[b, a] = np.nan
    else:
        np.fill_diagonal(square, np.nan)  # its zeros would use up the scale
    column, title = labels_for(names, labels, label), ["Distance", "Correlation"][are_correlations]
    _clustered(figure, square, {"Items": names}, [tree, tree], column, title, colors)


def _spread(figure: Figure, count: int, what: str) -> Ints:
    if count > MOST_ITEMS:
        style.note(figure, f"A random {MOST_ITEMS:,} of {count:,} {what}.")
    return np.sort(np.random.default_rng(0).permutation(count)[:MOST_ITEMS])


def _clustered(
    figure: Figure,
    values: Floats,
    names: dict[str, pa.Array],
    trees: Sequence[Table | None],
    column: LabelColumn | None,
    title: str,
    colors: dict[str, Any],
) -> None:
    """`names` and `trees` are of the rows, then of the columns; a square has its names once."""
    sides = [*names.items()] * (3 - len(names))
    tall, wide = (
        max(style.NAME_INCHES * count, 3) if count <= MOST_NAMES else 6.5 for count in values.shape
    )
    down, across = (
        0.3
        + 0.06 * max(len(style.shown(name)) for name in own.to_pylist()) * (len(own) <= MOST_NAMES)
        for _, own in sides
    )
    heights = [TREE_INCHES, strip_inches(column) if column else 0.001, tall]
    figure.set_size_inches(wide + TREE_INCHES + down + 1.6, sum(heights) + across + 0.5)
    grid = figure.add_gridspec(3, 2, width_ratios=[TREE_INCHES, wide], height_ratios=heights)
    figure.set_layout_engine("constrained", w_pad=0.02, h_pad=0.02, wspace=0, hspace=0)
    orders: list[Ints] = []
    for tree, (_, own), cell in zip(trees, sides, (grid[2, 0], grid[0, 1]), strict=True):
        leaves = (
            margin_tree(figure.add_subplot(cell), tree, bool(orders)).leaf_names if tree else own
        )
        orders.append(places_of(leaves, own, "the tree has other leaves:"))
    axes = figure.add_subplot(grid[2, 1], facecolor=style.GREY)
    image = axes.imshow(values[np.ix_(*orders)], aspect="auto", interpolation="nearest", **colors)
    axes.yaxis.tick_right()
    axes.yaxis.set_label_position("right")
    axes.spines[:].set_visible(False)
    for axis, (what, own), order in zip((axes.yaxis, axes.xaxis), sides, orders, strict=True):
        style.name_ticks(axis, own.take(order).to_pylist(), np.inf if len(own) <= MOST_NAMES else 0)
        axis.set_label_text(f"{what} ({len(own):,})")
    if column:
        ordered = column._replace(values=column.values.take(orders[1]))
        strip(figure, figure.add_subplot(grid[1, 1]), ordered)
    figure.colorbar(image, ax=axes, label=title, shrink=min(2.5 / tall, 1), aspect=16, pad=0.02)


def traits(
    figure: Figure, table: Table, *, traits: Table | None = None, rows: matrices.Rows = None
) -> None:
    if ("trait" in table.columns) != (traits is None):
        raise OptionError("give eigengenes with traits, or the result of module_traits without.")
    if traits:
        from gfdb.coexpression.modules import module_traits

        table = module_traits(table, traits, rows=rows)
    found = Rows(table, "module", "trait", "correlation", "q_value")
    (modules, down), (names, across) = (coded(found.text(name)) for name in ("module", "trait"))
    values = np.full((len(modules), len(names)), np.nan)
    values[down, across] = correlations = found["correlation"]
    is_written = values.size <= MOST_WRITTEN_CELLS
    cell = (0.42, 0.24) if is_written else (style.NAME_INCHES,) * 2
    wide, tall = np.clip(np.multiply(cell, values.shape[::-1]), 2, 16)
    longest = pc.max(pc.utf8_length(names)).as_py()
    figure.set_size_inches(wide + 2.4, tall + 1 + 0.06 * min(longest, 40))
    axes = figure.add_subplot(facecolor=style.GREY, xlabel="Trait", ylabel="Module")
    image = axes.imshow(values, style.DIVERGING, aspect="auto", vmin=-1, vmax=1)
    image.set_interpolation("nearest")
    figure.colorbar(image, label="Correlation", shrink=min(3 / tall, 1), pad=0.02)
    style.name_ticks(axes.yaxis, modules.to_pylist(), tall)
    style.name_ticks(axes.xaxis, names.to_pylist(), wide)
    if is_written:
        is_sure = found["q_value"] < 0.05 if "q_value" in found else np.zeros(len(found), bool)
        for x, y, r, sure in zip(across, down, correlations, is_sure, strict=True):
            text = "" if np.isnan(r) else f"{r:.2f}{'*' * int(sure)}"
            color = "white" if abs(r) > 0.6 else style.INK
            axes.text(x, y, text, size=6.5, color=color, ha="center", va="center", in_layout=False)
        if is_sure.any():
            style.note(figure, "* q < 0.05.")
