"""Items on the axes of an ordination, and what those axes are made of."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from gfdb.core.errors import OptionError, TableError, listing, suggestion
from gfdb.core.labels import LabelColumn, own_label
from gfdb.core.pairs import is_distances
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.core.wide_tables import axis_columns
from gfdb.kernels.arrays import Floats
from gfdb.pictures import style
from gfdb.pictures.marks import MOST_CLASSES, Painter, labels_for, write_names
from gfdb.pictures.rows import Rows

KEYS = "item", "name", "sample", "feature"  # the first that a table has names its items
MOST_NAMED_ITEMS = 40
USUAL_PAIRED_AXES, MOST_AXES = 4, 8
USUAL_LOADINGS, SCREE_AXES = 15, 20


class Cloud(NamedTuple):
    points: Floats
    titles: list[str]
    names: list[str]  # of the items, if they are few
    column: LabelColumn | None


def _principal(table: Table, components: int) -> Any:
    if is_distances(table):
        from gfdb.ordination.coordinates import pcoa

        return pcoa(table, components=components)
    from gfdb.ordination.principal import pca

    return pca(table, components=components)


def _axis_names(table: Table, axes: Sequence[int] | None, usual: int) -> list[str]:
    known = axis_columns(table) or [name for name in "xyz" if name in table.columns]
    numbered = {int(name[5:] or at): name for at, name in enumerate(known, 1)}
    if wrong := [axis for axis in axes or () if axis not in numbered]:
        raise OptionError(f"{table.label} has no axis {wrong[0]}; it has {listing(numbered)}.")
    return [numbered[axis] for axis in axes or sorted(numbered)[:usual]]


def _cloud(
    table: Table,
    labels: Table | None,
    label: str | None,
    axes: Sequence[int] | None,
    variance: Table | None,
    counts: range,
) -> Cloud:
    """`counts` are how many axes the picture can have."""
    usual = min(counts[-1], USUAL_PAIRED_AXES)
    if not axis_columns(table) and not {"x", "y"} <= set(table.columns):
        result = _principal(table, max(axes or [usual]))
        table, variance = result.scores, result.variance
    chosen = _axis_names(table, axes, usual)
    if len(chosen) not in counts:
        wanted = f"{counts[0]}" + f" to {counts[-1]}" * (len(counts) > 1)
        raise OptionError(f"this picture needs {wanted} axes, not {listing(chosen, 9)}.")
    own = None if labels else _label_name(table, label)
    key = next((name for name in KEYS if name in table.columns), KEYS[0])
    rows = Rows(table, key, *chosen, *filter(None, [own]))
    items = rows.text(key)
    column: LabelColumn | None
    if own:
        column = own_label(rows.held, own, items, table.label)
        if not (label or column.holds_quantities) and len(column.values.unique()) > MOST_CLASSES:
            column = None  # these are names
    else:
        column = labels_for(items, labels, label)
    titles = {name: name.replace("axis_", "Axis ") for name in chosen}
    if variance and "explained" in (shares := Rows(variance, "axis", "explained")):
        for axis, share in zip(shares["axis"], shares["explained"], strict=True):
            if (name := f"axis_{axis:.0f}") in titles:
                titles[name] += f" ({share:.1%})"
    points = np.column_stack([rows[name] for name in chosen])
    names = items.to_pylist() if len(items) <= MOST_NAMED_ITEMS else []
    return Cloud(points, [titles[name] for name in chosen], names, column)


def _label_name(table: Table, label: str | None) -> str | None:
    """A column that was joined on: the one asked for, the usual one, or the only one of text."""
    by_lower = {name.lower(): name for name in table.columns}
    if label and label.lower() not in by_lower:
        hint = suggestion(label, table.columns) or " Join it on, or give labels."
        raise TableError(f"{table.label} has no column {label}.{hint}")
    if label:
        return label if label in table.columns else by_lower[label.lower()]
    texts = [field.name for field in table.schema if field.type == TEXT and field.name != "item"]
    usual = [by_lower[name] for name in ("label", "cluster") if name in by_lower]
    return next(iter(usual + (texts if len(texts) == 1 else [])), None)


def embedding(
    figure: Figure,
    table: Table,
    *,
    labels: Table | None = None,
    label: str | None = None,
    axes: Sequence[int] | None = None,
    variance: Table | None = None,
) -> None:
    cloud = _cloud(table, labels, label, axes, variance, range(2, 3))
    figure.set_size_inches(6.6, 5.4)
    panel, painter = figure.subplots(), Painter(figure, cloud.column)
    painter.points(panel, cloud.points)
    panel.set(xlabel=cloud.titles[0], ylabel=cloud.titles[1])
    if cloud.names:
        panel.margins(0.1)
        write_names(panel, cloud.points, cloud.names)
    else:
        painter.name_groups(panel, cloud.points)
    painter.add_key(panel)


def cube(
    figure: Figure,
    table: Table,
    *,
    labels: Table | None = None,
    label: str | None = None,
    axes: Sequence[int] | None = None,
    variance: Table | None = None,
) -> None:
    cloud = _cloud(table, labels, label, axes, variance, range(3, 4))
    figure.set_size_inches(7, 6)
    panel: Any = figure.add_subplot(projection="3d")
    painter = Painter(figure, cloud.column)
    painter.points(panel, cloud.points)
    panel.set(**dict(zip(("xlabel", "ylabel", "zlabel"), cloud.titles, strict=True)))
    panel.set_box_aspect(None, zoom=0.88)  # the layout does not see the labels
    painter.add_key(panel)


def pairs(
    figure: Figure,
    table: Table,
    *,
    labels: Table | None = None,
    label: str | None = None,
    axes: Sequence[int] | None = None,
    variance: Table | None = None,
) -> None:
    cloud = _cloud(table, labels, label, axes, variance, range(2, MOST_AXES + 1))
    side, painter = len(cloud.titles) - 1, Painter(figure, cloud.column)
    figure.set_size_inches(max(2.3 * side, 5) + 1, max(2.3 * side, 5))
    grid = figure.subplots(side, side, squeeze=False, sharex="col", sharey="row")
    size = float(np.clip(70 / np.sqrt(len(cloud.points)), 1.2, 5))
    for down, across in itertools.product(range(side), repeat=2):
        panel = grid[down, across]
        if across > down:
            panel.remove()
            continue
        painter.points(panel, cloud.points[:, [across, down + 1]], size)
        panel.set(xlabel=cloud.titles[across], ylabel=cloud.titles[down + 1])
        panel.label_outer()
    painter.add_key(list(figure.axes))


def scree(figure: Figure, table: Table) -> None:
    if "explained" not in table.columns:
        table = _principal(table, SCREE_AXES).variance
    rows = Rows(table, "axis", "explained", "cumulative", "variance", "null_variance")
    order, panel = np.argsort(rows.complete("axis")), figure.subplots()
    numbers, shares = rows["axis"][order], 100 * rows["explained"][order]
    panel.bar(numbers, shares, color=style.BLUE, label="each axis")
    if "cumulative" in rows:
        running = 100 * rows["cumulative"][order]
        panel.plot(numbers, running, "o-", color=style.ORANGE, markersize=3, label="cumulative")
    if "null_variance" in rows:
        by_chance = shares * (rows["null_variance"] / rows["variance"])[order]
        panel.plot(numbers, by_chance, "_--", color=style.INK, linewidth=1, label="by chance")
    panel.set(xlabel="Axis", ylabel="Variance explained (%)")
    panel.set_xlim(numbers[0] - 0.7, numbers[-1] + 0.7)
    style.whole_numbers(panel.xaxis, most=12)
    panel.legend(loc="upper left")


def loadings(
    figure: Figure, table: Table, *, axes: Sequence[int] | None = None, top: int = USUAL_LOADINGS
) -> None:
    if not axis_columns(table):
        table = _principal(table, max(axes or [3])).loadings
    chosen = _axis_names(table, axes, 3)
    rows = Rows(table, "feature", *chosen)
    inches = min(0.8 + 0.18 * min(top, len(rows)), 20)
    figure.set_size_inches(5, inches)
    grid = style.panels(figure, len(chosen), size=(3.2, inches))
    for panel, name in zip(grid, chosen, strict=True):
        largest = np.argsort(-np.abs(rows[name]), kind="stable")[:top]
        largest = largest[np.argsort(rows[name][largest], kind="stable")]
        values = rows[name][largest]
        panel.barh(range(len(values)), values, color=np.where(values < 0, style.BLUE, style.RED))
        panel.axvline(0, color=style.INK, linewidth=0.6)
        style.name_ticks(panel.yaxis, rows.text("feature").take(largest).to_pylist(), inches)
        panel.set(xlabel=f"Loading on {name.replace('_', ' ')}", ylim=(-0.6, len(values) - 0.4))
    grid[0].set_ylabel("Feature")
