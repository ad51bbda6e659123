"""Unitigs as strokes that meet where they are linked."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from gfdb.core.errors import TableError
from gfdb.core.graphs import Graph
from gfdb.core.names import numbered
from gfdb.core.table import Table
from gfdb.formats.gfa import Segments
from gfdb.kernels.arrays import Floats, Ints
from gfdb.pictures import style
from gfdb.pictures.layouts import laid_out, without_axes
from gfdb.pictures.marks import segments, write_names
from gfdb.pictures.rows import Rows, sample_sql

MOST_UNITIGS, MOST_NAMED, MOST_SAMPLES = 1000, 20, 4
STEPS = 300  # about how many steps the strokes of a graph have beyond their first
LINK_STEPS = 0.6


def graph(figure: Figure, table: Table, *, links: Table | None = None) -> None:
    depth = "depth" if "depth" in table.columns else "NULL::DOUBLE"
    rows = Rows.selected(
        f"SELECT {sample_sql(table)}, name, strlen(sequence) AS length, {depth} AS depth "
        "FROM given ORDER BY ALL",
        table,
    )
    samples = style.first_few(figure, rows.groups("sample"), MOST_SAMPLES, "samples")
    if (count := max(map(len, samples.values()))) > MOST_UNITIGS:
        raise TableError(
            f"{table.label} has a graph of {count:,} unitigs; at most {MOST_UNITIGS:,} are drawn. "
            "Use simplify_graph first, or the kind contigs."
        )
    if links is None:
        from gfdb.assembly.unitig_tables import unitig_links

        links = table.links if isinstance(table, Segments) else unitig_links(table)
    ends = links.require("links", "a", "a_strand", "b", "b_strand").collect().to_pylist()
    figure.set_size_inches(7.5, 6)
    grid = style.panels(figure, len(samples), 2, (4.6, 4.4))
    depths = rows["depth"] if "depth" in rows else np.zeros(len(rows))
    depths = np.where(depths > 0, depths, np.nan)
    norm = None if np.isnan(depths).all() else LogNorm(np.nanmin(depths), np.nanmax(depths) * 1.01)
    for axes, (sample, own) in zip(grid, samples.items(), strict=True):
        names = rows.text("name").take(own).to_pylist()
        joins = [link for link in ends if sample in ("", link.get("sample", sample))]
        paths = _strokes(axes, names, rows["length"][own], joins)
        strokes = LineCollection(paths, linewidth=4 if count < 200 else 2)
        strokes.set(capstyle="round", joinstyle="round", color=style.BLUE)
        if norm:
            strokes.set(color=None, array=depths[own], norm=norm, cmap=style.RISING)
        axes.add_collection(strokes)
        axes.autoscale()
        if len(names) <= MOST_NAMED:
            middles = [(path[len(path) // 2] + path[~(len(path) // 2)]) / 2 for path in paths]
            write_names(axes, np.array(middles), names)
        without_axes(axes)
        axes.set_title(style.shown(sample))
        axes.set_xlabel(f"{len(own):,} unitigs, {rows['length'][own].sum():,.0f} bases")
    if norm:
        style.log_ticks(figure.colorbar(strokes, ax=grid, label="Depth", shrink=0.5).ax.yaxis)
    style.note(figure, "A stroke grows with the square root of its unitig's length.")


def _strokes(
    axes: Axes, names: list[str], lengths: Floats, links: list[dict[str, str]]
) -> list[Floats]:
    """Draw the links, and give each unitig's points from its start to its end."""
    roots = np.sqrt(lengths + 1)
    steps: Ints = 1 + (roots * min(STEPS / roots.sum(), 20 / roots.max())).astype(np.int64)
    lasts = np.cumsum(steps + 1) - 1
    tips = {name: (last - n, last) for name, last, n in zip(names, lasts, steps, strict=True)}
    joins = [
        (tips[link["a"]][link["a_strand"] == "+"], tips[link["b"]][link["b_strand"] == "-"])
        for link in links
        if link["a"] in tips and link["b"] in tips
    ]
    inner = np.setdiff1d(np.arange(lasts[-1]), lasts)
    left, right = np.array(joins, np.int64).reshape(-1, 2).T
    spans = np.r_[np.ones(len(inner)), np.full(len(left), LINK_STEPS)]
    points = Graph.of(numbered(lasts[-1] + 1), np.r_[inner, left], np.r_[inner + 1, right], spans)
    places = laid_out(points)
    segments(axes, places[left], places[right], color=style.INK, linewidth=0.6)
    return np.split(places, lasts[:-1] + 1)
