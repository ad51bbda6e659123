"""Networks, their degrees, and how well those follow a power law."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from gfdb.core.graphs import Graph, load_graph
from gfdb.core.table import Table
from gfdb.network.measures import component_labels
from gfdb.pictures import style
from gfdb.pictures.marks import Painter, labels_for, segments, write_names
from gfdb.pictures.rows import Rows

EDGES_PER_NODE = 10  # more make a blot
MOST_NAMED_NODES, USUAL_HUBS = 40, 12
USUAL_FIT = 0.85


def network(
    figure: Figure,
    table: Table,
    *,
    labels: Table | None = None,
    label: str | None = None,
    top: int | None = None,
) -> None:
    from gfdb.pictures.layouts import MOST_NODES, laid_out, without_axes

    graph = _core(figure, load_graph(table, signed=True).at_least(1), MOST_NODES)
    painter = Painter(figure, labels_for(graph.names, labels, label))
    usual = np.median(graph.weights) if graph.edge_count else 1
    places = laid_out(
        graph.weighted(np.sqrt(usual / graph.weights).clip(0.5, 2)), by_neighbors=True
    )
    figure.set_size_inches(7.5, 7 if len(graph) > 200 else 5.5)
    axes, is_once = figure.subplots(), graph.sources < graph.targets
    ends = places[graph.sources[is_once]], places[graph.targets[is_once]]
    segments(axes, *ends, color=style.GREY, linewidth=0.6 if graph.edge_count < 1000 else 0.2)
    painter.points(axes, places, float(np.clip(90 / np.sqrt(len(graph)), 3, 8)))
    named = top or (len(graph) if len(graph) <= MOST_NAMED_NODES else USUAL_HUBS)
    hubs = np.argsort(-graph.degrees, kind="stable")[:named]
    write_names(axes, places[hubs], graph.names.take(hubs).to_pylist())
    without_axes(axes)
    axes.set_xlabel(f"{len(graph):,} nodes and {graph.edge_count:,} edges")
    painter.add_key(axes)


def _core(figure: Figure, graph: Graph, most_nodes: int) -> Graph:
    """As much of a graph as can be made out: the part round its hub, with the strongest edges."""
    kept = np.ones(len(graph), bool)
    if len(graph) > most_nodes:
        from scipy.sparse.csgraph import dijkstra

        # The best-linked nodes alone would fall apart, as the network does not.
        hub = int(graph.degrees.argmax())
        steps = dijkstra(graph.sparse(), indices=hub, unweighted=True)
        kept[np.lexsort((-graph.degrees, component_labels(graph), steps))[most_nodes:]] = False
        name = style.shown(graph.names[hub].as_py())
        style.note(figure, f"The {most_nodes:,} of {len(graph):,} nodes nearest to the hub {name}.")
    edges = np.flatnonzero(
        kept[graph.sources] & kept[graph.targets] & (graph.sources < graph.targets)
    )
    if len(edges) > (most_edges := EDGES_PER_NODE * int(kept.sum())):
        style.note(figure, f"The {most_edges:,} strongest of {len(edges):,} edges.")
        edges = np.random.default_rng(0).permutation(edges)  # of equal ones, any
        edges = edges[np.argpartition(-graph.weights[edges], most_edges)[:most_edges]]
    numbers = kept.cumsum() - 1
    first, second = numbers[graph.sources[edges]], numbers[graph.targets[edges]]
    return Graph.of(graph.names.filter(kept), first, second, graph.weights[edges])


def degrees(figure: Figure, table: Table, *, fit: Table | None = None) -> None:
    if "at_least" not in table.columns:
        from gfdb.network.degrees import degree_distribution

        distribution, fit = degree_distribution(table, replicates=0)
        table = replace(distribution, label=table.label)
    rows = Rows.selected("FROM given WHERE degree > 0", table)
    samples = style.first_few(figure, rows.groups("sample", "degree"), len(style.COLORS), "samples")
    grid, keys = style.panels(figure, 2, size=(3.6, 3.4)), {}
    titles = {"fraction": "Share of nodes", "at_least": "Share with at least that degree"}
    for axes, (name, title) in zip(grid, titles.items(), strict=True):
        for number, (sample, own) in enumerate(samples.items()):
            points = rows["degree"][own], rows[name][own], style.marker_of(number)
            [keys[sample or "observed"]] = axes.plot(*points, color=style.color_of(number), ms=3.5)
        axes.set(xscale="log", yscale="log", xlabel="Degree", ylabel=title)
        style.log_ticks(axes.xaxis)
        style.log_ticks(axes.yaxis)
    for own in samples.values() if "fitted" in rows else ():
        name = "power law"
        if fit and len(samples) == 1 and "exponent" in (law := Rows(fit, "exponent")):
            name += f", exponent {law['exponent'][0]:.2f}"
        [keys[name]] = grid[0].plot(rows["degree"][own], rows["fitted"][own], "--", color=style.INK)
    style.legend(figure, keys)


def scale_free(figure: Figure, table: Table) -> None:
    if "mean_connectivity" not in table.columns:
        from gfdb.coexpression.networks import scale_free_fit

        table = scale_free_fit(table)
    rows = Rows(table, "power", "fit", "mean_connectivity")
    order, grid = np.argsort(rows["power"]), style.panels(figure, 2, size=(3.6, 3.2))
    titles = {"fit": "Scale-free fit (signed R²)", "mean_connectivity": "Mean connectivity"}
    for axes, (name, title) in zip(grid, titles.items(), strict=True):
        axes.plot(rows["power"][order], rows[name][order], "o-", color=style.BLUE, markersize=4)
        axes.set(xlabel="Power", ylabel=title)
        style.whole_numbers(axes.xaxis, most=10)
    line = grid[0].axhline(USUAL_FIT, color=style.INK, linestyle="--", linewidth=0.8)
    grid[0].legend([line], [f"{USUAL_FIT}"], loc="lower right")
    grid[1].set_yscale("log")
    style.log_ticks(grid[1].yaxis)
