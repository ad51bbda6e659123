"""Trees on their side, and upright."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gfdb.core.table import Table
from gfdb.core.trees import Tree, load_tree, load_trees
from gfdb.kernels.arrays import Floats
from gfdb.pictures import style
from gfdb.pictures.marks import Painter, labels_for, segments, strip, strip_inches

MOST_NAMED_LEAVES = 1500  # the picture grows to hold them
MOST_UPRIGHT_NAMES = 150
STUB = 0.02  # of a dendrogram's height; whole branches of many leaves would make a blot
LEAF_INCHES = 0.115  # the least that leaves a name legible


def leaf_places(tree: Tree) -> Floats:
    """The leaves at 0, 1, 2 and so on, and each other node midway between its outer children."""
    places, parents = (tree.is_leaf.cumsum() - 1.0).tolist(), tree.parents.tolist()
    last_child: dict[int, int] = {}
    for node in range(len(tree) - 1, -1, -1):
        if node in last_child:
            places[node] = (places[node + 1] + places[last_child[node]]) / 2
        last_child.setdefault(parents[node], node)
    return np.array(places)


def branches(axes: Axes, tree: Tree, levels: Floats, upright: bool) -> Floats:
    """Draw each node at its level, and give the nodes' coordinates."""
    nodes, above = np.c_[levels, leaf_places(tree)], tree.parents[1:]
    corners = np.c_[nodes[above, 0], nodes[1:, 1]]
    starts, stops = np.vstack([nodes[above], corners]), np.vstack([corners, nodes[1:]])
    way = -1 if upright else 1
    width = 1 if len(tree.leaves) <= MOST_UPRIGHT_NAMES else 0.5
    segments(axes, starts[:, ::way], stops[:, ::way], color=style.INK, linewidth=width)
    return np.asarray(nodes[:, ::way])


def _levels(figure: Figure, table: Table) -> tuple[Tree, Floats, str]:
    """The tree, each node's distance from the root, and what that measures."""
    [tree] = style.first_few(figure, load_trees(table), 1, "trees").values()
    if np.isfinite(tree.lengths[1:]).all():
        return tree, tree.sums_above(tree.branch_lengths()), "Distance from the root"
    return tree, tree.sums_above(tree.parents >= 0), "Branches from the root"


def _write_supports(figure: Figure, axes: Axes, tree: Tree, nodes: Floats) -> None:
    supported = np.flatnonzero(~np.isnan(tree.supports) & ~tree.is_leaf)
    where: Any = {"textcoords": "offset points", "ha": "right", "va": "bottom"}
    where["bbox"] = style.BACKING
    for node in supported:
        text = f"{tree.supports[node]:.3g}"
        written = axes.annotate(text, nodes[node], (-1.5, 1), size=6, color=style.RED, **where)
        written.set_in_layout(False)
    if len(supported):
        style.note(figure, "Numbers at the nodes are their support.")


def tree(
    figure: Figure, table: Table, *, labels: Table | None = None, label: str | None = None
) -> None:
    loaded, levels, measure = _levels(figure, table)
    count, axes = len(loaded.leaves), figure.subplots()
    is_named = count <= MOST_NAMED_LEAVES
    height = max(min(0.22 * count, 8), LEAF_INCHES * count) + 1.2 if is_named else 9
    figure.set_size_inches(7.5, height)
    nodes = branches(axes, loaded, levels, upright=False)
    tips, (low, high) = nodes[loaded.leaves], axes.get_xlim()
    axes.set(xlabel=measure, xlim=(low, high), ylim=(count - 0.3, -0.7), yticks=[])
    axes.spines["left"].set_visible(False)
    if is_named:
        ends = np.c_[np.full(count, high), tips[:, 1]]
        segments(axes, tips, ends, color=style.FAINT, linewidth=0.5, zorder=1)
        names = [
            style.shown(name or "", 50) for name in loaded.names.take(loaded.leaves).to_pylist()
        ]
        # Only the longest are measured for the layout, which is much of the time.
        long = sorted(map(len, names))[-10:][0]
        for place, name in enumerate(names):
            written = axes.text(high, place, f" {name}", size=8 if count < 60 else 7, va="center")
            written.set_in_layout(len(name) > long or (len(name) == long and place % 50 < 5))
        _write_supports(figure, axes, loaded, nodes)
    else:
        axes.set_ylabel(f"{count:,} leaves")
    if labels or label:
        painter = Painter(figure, labels_for(loaded.leaf_names, labels, label))
        painter.points(axes, tips, 5.5 if is_named else 2.5)
        painter.add_key(axes)


def dendrogram(
    figure: Figure, table: Table, *, labels: Table | None = None, label: str | None = None
) -> None:
    if "parent" not in table.columns:
        from gfdb.clustering.hierarchies import hierarchical

        table = hierarchical(table)
    loaded, levels, measure = _levels(figure, table)
    column = labels_for(loaded.leaf_names, labels, label) if labels or label else None
    count, heights = len(loaded.leaves), [3.6, *([strip_inches(column)] if column else [])]
    is_named = count <= MOST_UPRIGHT_NAMES
    figure.set_size_inches(max(8, LEAF_INCHES * count * is_named + 1.2), sum(heights) + 1)
    axes, *below = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    levels = levels.max() - levels
    if not is_named:
        style.note(figure, "The leaves' own branches are cut short.")
        stubs = levels[loaded.parents[loaded.leaves]] - STUB * levels.max()
        levels[loaded.leaves] = np.maximum(levels[loaded.leaves], stubs)
    nodes = branches(axes, loaded, levels, upright=True)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(0 if is_named else None, None), xticks=[])
    axes.set_ylabel("Height" if measure.startswith("Distance") else "Height in branches")
    axes.spines["bottom"].set_visible(False)
    if is_named:
        _write_supports(figure, axes, loaded, nodes)
    if column:
        strip(figure, below[0], column)
    lowest = [axes, *below][-1]
    names = loaded.names.take(loaded.leaves).fill_null("").to_pylist()
    style.name_ticks(lowest.xaxis, names, np.inf if is_named else 0)
    lowest.set_xlabel(f"{count:,} leaves")


def margin_tree(axes: Axes, table: Table, upright: bool) -> Tree:
    """A bare dendrogram beside a heatmap."""
    loaded = load_tree(table)
    levels = loaded.sums_above(loaded.branch_lengths())
    branches(axes, loaded, -levels if upright else levels, upright)
    limits = -0.5, len(loaded.leaves) - 0.5
    axes.margins(0.01)
    axes.set(**{"xlim": limits} if upright else {"ylim": limits[::-1]})
    axes.set_axis_off()
    return loaded
