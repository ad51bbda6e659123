"""Tests of features, scores of clusters, and figures of samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure

from gfdb.core.errors import OptionError, TableError
from gfdb.core.names import name_order
from gfdb.core.table import Table
from gfdb.pictures import style
from gfdb.pictures.marks import thinned, write_names
from gfdb.pictures.rows import Rows

SIGNIFICANT = 0.05
USUAL_NAMES = 10  # half as many in small panels
MOST_PANELS = 12
MOST_BARS = 50
MOST_STEPS = 400  # in the outline of one cluster's silhouettes
CRITERIA = {
    "inertia": "Inertia",
    "silhouette": "Mean silhouette",
    "gap": "Gap",
    "stability": "Stability",
    "bic": "BIC",
}


def _check_labels(table: Table, result: str, labels: Table | None, label: str | None) -> None:
    """They are for working out a result, so are needed just if its column is not there."""
    if result not in table.columns and labels is None:
        raise OptionError(f"{table.label} has no column {result}; give labels to work it out.")
    if result in table.columns and (labels or label):
        raise OptionError(f"{table.label} has its {result} already, so has no use for labels.")


def volcano(
    figure: Figure,
    table: Table,
    *,
    labels: Table | None = None,
    label: str | None = None,
    top: int | None = None,
) -> None:
    _check_labels(table, "p_value", labels, label)
    if labels:
        from gfdb.expression.ranking import rank_features

        table = rank_features(table, labels, label=label)
    rows = Rows(table, "label", "against", "feature", "effect", "difference", "p_value", "q_value")
    measure = "difference" if "difference" in rows else "effect"
    chances, effects = rows["p_value"], rows[measure]
    least = chances[chances > 0].min(initial=1)
    if (chances == 0).any():
        style.note(figure, "A p-value of 0 is drawn as the least of the others.")
    points = np.c_[effects, -np.log10(chances.clip(least))]
    tested = "q" if "q_value" in rows else "p"
    is_sure = rows[f"{tested}_value"] < SIGNIFICANT
    groups = {
        "others": (style.GREY, "o", ~is_sure),
        f"lower, {tested} < {SIGNIFICANT}": (style.BLUE, "v", is_sure & (effects < 0)),
        f"higher, {tested} < {SIGNIFICANT}": (style.RED, "^", is_sure & (effects >= 0)),
    }
    comparisons = style.first_few(figure, rows.groups("label"), MOST_PANELS, "comparisons")
    grid, keys = style.panels(figure, len(comparisons), 4 if len(comparisons) > 9 else 3), {}
    for axes, (name, own) in zip(grid, comparisons.items(), strict=True):
        drawn = own[thinned(figure, points[own])[0]]
        how: Any = {"markersize": 5 if len(own) < 500 else 3, "mew": 0, "linestyle": ""}
        for key, (color, marker, is_in) in groups.items():
            [keys[key]] = axes.plot(*points[drawn[is_in[drawn]]].T, marker, color=color, **how)
            keys[key].set_rasterized(len(rows) > style.MOST_VECTORS)
        axes.margins(0.1)
        against = style.shown(rows.text("against")[own[0]].as_py(), 18)
        axes.set_title(style.shown(name, 26) + f" against {against}" * bool(against), fontsize=9)
        axes.set_xlabel("Difference of the means" if measure == "difference" else "Effect")
        axes.set_ylabel("-log10 p")
        best = own[
            np.lexsort((-np.abs(effects[own]), chances[own]))[
                : top or USUAL_NAMES // min(len(grid), 2)
            ]
        ]
        best = best[is_sure[best] & np.isfinite(effects[best])]
        named = best[write_names(axes, points[best], rows.text("feature").take(best).to_pylist())]
        axes.plot(*points[named].T, "o", color=style.INK, fillstyle="none", ms=5, mew=0.6)
    style.legend(figure, keys)


def elbow(figure: Figure, table: Table, *, choices: Table | None = None) -> None:
    if "inertia" not in table.columns:
        from gfdb.clustering.choice import choose_clusters

        table, choices = choose_clusters(table)
    rows = Rows(table, "k", *CRITERIA, "gap_error")
    order, picks = np.argsort(rows["k"]), {}
    if choices:
        chosen = Rows(choices, "criterion", "k", may_be_empty=True)
        picks = dict(zip(chosen.text("criterion").to_pylist(), chosen["k"], strict=True))
    criteria = [name for name in CRITERIA if name in rows] or ["inertia"]
    for axes, name in zip(
        style.panels(figure, len(criteria), 3, (3.2, 2.6)), criteria, strict=True
    ):
        errors = rows["gap_error"][order] if name == "gap" and "gap_error" in rows else None
        axes.errorbar(rows["k"][order], rows[name][order], errors, fmt="o-", color=style.BLUE, ms=4)
        axes.set(xlabel="Clusters", ylabel=CRITERIA[name])
        style.whole_numbers(axes.xaxis, most=10)
        if (k := picks.get("elbow" if name == "inertia" else name, np.nan)) > 0:
            axes.axvline(k, color=style.INK, linestyle="--", linewidth=0.8)
            axes.set_title(f"Picks {k:.0f}", fontsize=9)


def silhouette(
    figure: Figure, table: Table, *, labels: Table | None = None, label: str | None = None
) -> None:
    _check_labels(table, "silhouette", labels, label)
    if labels:
        from gfdb.clustering.quality import cluster_quality

        table = cluster_quality(table, labels, label=label).items
    rows = Rows.selected(
        "SELECT cluster, silhouette FROM given WHERE isfinite(silhouette) AND cluster IS NOT NULL",
        table,
    )
    clusters = style.first_few(figure, rows.groups("cluster", "silhouette"), MOST_BARS, "clusters")
    figure.set_size_inches(6.5, max(4.2, 0.22 * len(clusters)))
    axes, scores, start, middles = figure.subplots(), rows["silhouette"], 0.0, []
    for number, own in enumerate(clusters.values()):
        steps = np.unique(np.linspace(0, len(own) - 1, MOST_STEPS).round().astype(int))
        how: Any = {"orientation": "horizontal", "fill": True, "color": style.color_of(number)}
        axes.stairs(scores[own[::-1][steps]], start + np.r_[steps, len(own)], **how)
        middles.append(start + len(own) / 2)
        start += len(own) + len(rows) / 50
    mean = axes.axvline(scores.mean(), color=style.INK, linestyle="--", linewidth=0.8)
    style.legend(figure, {f"mean: {scores.mean():.2f}": mean})
    axes.set_yticks(middles, list(map(style.shown, clusters)))
    axes.set(xlabel="Silhouette", ylabel="Items, by cluster", ylim=(start, -len(rows) / 50))


def clusters(figure: Figure, table: Table) -> None:
    rows = Rows.selected(
        "SELECT cluster, count(*) AS size FROM given GROUP BY cluster "
        "ORDER BY cluster IS NOT NULL, size DESC, cluster",
        table.require("clusters", "item"),
    )
    every = dict(zip(rows.text("cluster").to_pylist(), rows["size"], strict=True))
    sizes, axes = style.first_few(figure, every, MOST_BARS, "clusters"), figure.subplots()
    colors = [style.BLUE if name else style.GREY for name in sizes]
    axes.barh(range(len(sizes)), list(sizes.values()), color=colors)
    figure.set_size_inches(6, 1.2 + 0.18 * len(sizes))
    style.name_ticks(axes.yaxis, [name or "(none)" for name in sizes], np.inf)
    axes.set(xlabel="Items", ylabel="Cluster", ylim=(len(sizes) - 0.4, -0.6))
    style.whole_numbers(axes.xaxis)


def samples(figure: Figure, table: Table, *, columns: Sequence[str] | None = None) -> None:
    numeric = [
        field.name
        for field in table.schema
        if pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    ]
    rows = Rows(table, "sample", *(columns or numeric))
    if not columns:
        present = [name for name in numeric if name in rows and name != "sample"]
        columns = [name for name in present if pc.count_distinct(rows.held[name]).as_py() > 1]
        columns = columns or present
    if not columns:
        raise TableError(f"{table.label} holds no figures to draw.")
    columns = list(style.first_few(figure, dict.fromkeys(columns), MOST_PANELS, "figures"))
    order, are_few = name_order(rows.text("sample")), len(rows) <= MOST_BARS
    inches = 0.8 + 0.16 * len(rows) if are_few else 2
    figure.set_size_inches(6, inches + 0.4)
    grid = style.panels(figure, len(columns), 4, (2.2, inches), sharey=are_few)
    for axes, name in zip(grid, columns, strict=True):
        values = rows[name][order]
        if are_few:
            axes.barh(range(len(rows)), values, color=style.BLUE)
        else:
            axes.hist(values[np.isfinite(values)], 30, color=style.BLUE)
            style.whole_numbers(axes.yaxis)
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("Sample" if are_few else "Samples")
        axes.set_xlabel(style.shown(name))
        axes.locator_params("x", nbins=3)
        axes.xaxis.set_major_formatter("{x:,.10g}")
    if are_few:
        style.name_ticks(grid[0].yaxis, rows.text("sample").take(order).to_pylist(), np.inf)
        grid[0].set_ylim(len(rows) - 0.4, -0.6)
