"""Depth, variants and features along a reference."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from gfdb.core.engine import quote_text
from gfdb.core.names import name_order
from gfdb.core.schemas import TEXT
from gfdb.core.table import DEFAULT_SAMPLE, Table
from gfdb.kernels.arrays import Floats
from gfdb.pictures import style
from gfdb.pictures.rows import Rows, sample_sql
from gfdb.pictures.rulers import Ruler
from gfdb.store.spill import rereadable

WIDTH = 9  # inches
MOST_BINS = 1000  # about one to a pixel
MOST_PANELS = 6  # more samples become the rows of an image
MOST_MARKS, DENSITY_BINS = 300, 250  # more variants of a sample are counted in windows
STEPS_PER_BIN = 32  # variants within one step are read as one row
_VARIANT_MARKS = {"substitution": ("|", style.INK, 1), "indel": ("v", style.RED, 0.6)}
MOST_NAMED_FEATURES = 60
LETTERS_ACROSS = 125  # of a feature's name
_FEATURE_COLUMNS = ("chrom", "start", "stop", "strand", "type", "name")
WHOLE_SEQUENCES = ("region", "chromosome", "contig", "source")


class Track(NamedTuple):
    title: str
    inches: float
    draw: Callable[[Axes], None]


def depth(
    figure: Figure,
    table: Table,
    *,
    reference: Table | None = None,
    features: Table | None = None,
    variants: Table | None = None,
    region: str | None = None,
) -> None:
    table = rereadable(table)
    whole = _ruler(table, reference)
    ruler, variants = whole.within(region), variants and _matching(variants, whole, table)
    below = [_feature_track(_matching(features, whole, table), ruler)] if features else []
    width = math.ceil(ruler.size / MOST_BINS)
    edges = np.r_[np.arange(ruler.first - 0.5, ruler.last, width), ruler.last + 0.5]
    depths = _depths(table, reference, ruler, edges)
    title = "Depth" if width == 1 else f"Mean depth of\n{width:,} bases"

    def panel(sample: str, values: Floats) -> Track:
        def draw(axes: Axes) -> None:
            axes.stairs(values, edges, fill=True, color=style.BLUE)
            axes.set_ylim(0, 1.05 * np.nanmax(values, initial=1))
            axes.set_title(style.shown(sample), loc="left", fontsize=9, pad=2)

        return Track(title, 2.4 if len(depths) == 1 else 1.4, draw)

    def image(axes: Axes) -> None:
        _image(axes, np.array(list(depths.values())), edges, list(depths), title)

    above = [panel(*one) for one in depths.items()]
    if len(depths) > MOST_PANELS:
        above = [Track(f"{len(depths):,} samples", max(_rows_inches(len(depths)), 2), image)]
    middle = [_variant_track(variants, ruler, list(depths))] if variants else []
    _stack(figure, ruler, above + middle + below)


def variants(
    figure: Figure,
    table: Table,
    *,
    reference: Table | None = None,
    features: Table | None = None,
    region: str | None = None,
) -> None:
    table = rereadable(table)
    whole = _ruler(table, reference)
    ruler = whole.within(region)
    track = _variant_track(_matching(table, whole, reference or table), ruler)
    below = [_feature_track(_matching(features, whole, table), ruler)] if features else []
    _stack(figure, ruler, [track._replace(inches=max(track.inches, 1)), *below])


def _stack(figure: Figure, ruler: Ruler, tracks: list[Track]) -> None:
    heights = [track.inches for track in tracks]
    figure.set_size_inches(WIDTH, sum(heights) + 0.15 * len(tracks) + 0.6)
    grid = figure.subplots(len(tracks), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, track in zip(grid, tracks, strict=True):
        track.draw(axes)
        axes.set_ylabel(track.title)
        ruler.mark(axes, title="Position" if axes is grid[-1] else None)


def _image(axes: Axes, values: Floats, edges: Floats, samples: list[str], title: str) -> None:
    """A row for each sample. The last window may be short, but the axis ends there."""
    extent = edges[0], edges[0] + (edges[1] - edges[0]) * values.shape[1], len(samples) - 0.5, -0.5
    top = np.nanquantile(values, 0.99) or None
    drawn = axes.imshow(values, style.RISING, aspect="auto", vmin=0, vmax=top, extent=extent)
    drawn.set_interpolation("nearest")
    axes.figure.colorbar(drawn, label=title, extend="max", pad=0.01)
    style.name_ticks(axes.yaxis, samples, _rows_inches(len(samples)))


def _rows_inches(count: int) -> float:
    return min(0.2 + count * style.NAME_INCHES * 1.2, 5)


def _ruler(table: Table, reference: Table | None) -> Ruler:
    """The whole reference where it is known, and else as far as the table reaches."""
    if reference or "flag" in table.columns:
        from gfdb.mapping_tables.genome import genomes

        samples = Rows.selected(f"SELECT DISTINCT {sample_sql(table)} FROM given", table)
        genome_of = genomes(table, reference, letters=False)
        lengths: dict[str, int] = {}
        for sample in samples.groups("sample"):
            for chrom, length in genome_of(sample or DEFAULT_SAMPLE).lengths.items():
                lengths[chrom] = max(length, lengths.get(chrom, 0))
        return Ruler(lengths)
    start, stop = ("position",) * 2 if "position" in table.columns else ("start", "stop")
    rows = Rows.selected(
        f"SELECT chrom, min({start}) AS first, max({stop}) AS last FROM given "
        f"WHERE chrom IS NOT NULL AND {start} > 0 AND {stop} > 0 GROUP BY chrom",
        table,
    )
    names, lasts = rows.text("chrom"), rows["last"]
    first = int(rows["first"][0]) if len(rows) == 1 and "alt" not in table.columns else 1
    return Ruler({names[at].as_py(): int(lasts[at]) for at in name_order(names)}, first)


def _on_ruler(ruler: Ruler, start: str = "position", stop: str = "position") -> str:
    """A condition that spares reading what lies outside a region."""
    if len(ruler.lengths) > 1:
        return "true"
    chrom = quote_text(next(iter(ruler.lengths)))
    return f"chrom::VARCHAR = {chrom} AND {stop} >= {ruler.first} AND {start} <= {ruler.last}"


def _depths(
    table: Table, reference: Table | None, ruler: Ruler, edges: Floats
) -> dict[str, Floats]:
    """Each sample's mean depth between the edges."""
    width, first = int(edges[1] - edges[0]), ruler.first
    if "flag" in table.columns:
        from gfdb.mapping_tables.depth import coverage

        windows = [
            (chrom, start, min(start + width - 1, length))
            for chrom, length in ruler.lengths.items()
            for start in range(first, length + 1, width)
        ]
        columns = dict(zip(("chrom", "start", "stop"), zip(*windows, strict=True), strict=True))
        table = coverage(table, reference, Table.of(pa.table(columns), label="the region"))
    is_by_position = "mean_depth" not in table.columns
    if is_by_position:
        reads = "depth" if "depth" in table.columns else '"A" + "C" + "G" + "T"'
        rows = Rows.selected(
            f"SELECT {sample_sql(table)}, chrom, min(position) AS start, max(position) AS stop, "
            f"sum({reads}) / (max(position) - min(position) + 1) AS mean_depth FROM given "
            f"WHERE {_on_ruler(ruler)} GROUP BY 1, 2, (position - {first}) // {width}",
            table,
        )
    else:
        rows = Rows(table, "sample", "chrom", "start", "stop", "mean_depth")
    starts = ruler.places(rows.text("chrom"), rows["start"] - 0.5)
    stops, values = starts + rows["stop"] - rows["start"] + 1, rows["mean_depth"]
    depths = {}
    for sample, own in rows.groups("sample").items():
        own = own[np.isfinite(stops[own] + values[own])]
        bases, measured = (
            _sums(starts[own], stops[own], one, edges) for one in (values[own], np.ones(len(own)))
        )
        # A position without a row has no reads, but a stretch without one was not measured.
        measured = np.diff(edges) if is_by_position else np.where(measured, measured, np.nan)
        depths[sample] = bases / measured
    return depths


def _sums(starts: Floats, stops: Floats, values: Floats, edges: Floats) -> Floats:
    """Between each two edges, the sum over stretches of their value times their part there."""
    places = np.r_[edges[0], starts, stops]
    order = np.argsort(places, kind="stable")
    levels = np.cumsum(np.r_[0, values, -values][order])
    areas = np.r_[0, np.cumsum(levels[:-1] * np.diff(places[order]))]
    return np.diff(np.interp(edges, places[order], areas))


def _matching(overlay: Table, ruler: Ruler, table: Table) -> Table:
    """The overlay, if it is about the same reference. This is asked before the depth is read."""
    from gfdb.mapping_tables.intervals import check_shared_names

    overlay = rereadable(overlay.require("features", "chrom"))
    rows = Rows.selected("SELECT DISTINCT chrom FROM given", overlay, may_be_empty=True)
    names = set(rows.text("chrom").to_pylist())
    check_shared_names(names, overlay.label, set(ruler.lengths), table.label)
    return overlay


def _variant_track(variants: Table, ruler: Ruler, wanted: Collection[str] = ()) -> Track:
    """A row for each `wanted` sample if the variants know any of them, and else for their own."""
    variants = variants.require("variants", "sample", "chrom", "position", "ref", "alt")
    own = Rows.selected("SELECT DISTINCT sample FROM given", variants, may_be_empty=True)
    known = list(own.groups("sample"))
    samples = known if set(wanted).isdisjoint(known) else list(wanted)
    width = math.ceil(ruler.size / DENSITY_BINS)
    rows = Rows.selected(
        "SELECT sample, chrom, min(position) AS position, strlen(ref) <> strlen(alt) AS is_indel, "
        f"count(*) AS count FROM given WHERE {_on_ruler(ruler)} "
        f"GROUP BY sample, chrom, is_indel, (position - 1) // {width // STEPS_PER_BIN or 1}",
        variants,
        may_be_empty=True,
    )
    levels = pc.index_in(rows.text("sample"), pa.array(samples, TEXT)).to_numpy(False)
    places = ruler.places(rows.text("chrom"), rows["position"])
    is_shown, inches = np.isfinite(levels + places), max(_rows_inches(len(samples)), 0.6)

    def density(axes: Axes) -> None:
        edges = np.arange(ruler.first - 0.5, ruler.last + width, width)
        bins = np.arange(len(samples) + 1), edges
        counts = np.histogram2d(levels, places, bins, weights=rows["count"])[0]
        _image(axes, counts, edges, samples, f"Variants in\n{width:,} bases")

    def marks(axes: Axes) -> None:
        size, keys = np.clip(60 * inches / max(len(samples), 1), 1, 9), {}
        for is_indel, (name, (marker, color, scale)) in enumerate(_VARIANT_MARKS.items()):
            some = is_shown & (rows["is_indel"] == is_indel)
            [keys[name]] = axes.plot(places[some], levels[some], marker, c=color, ms=size * scale)
            keys[name].set(clip_on=False, in_layout=False)
            keys[name].set_rasterized(len(rows) > style.MOST_VECTORS)
        where: Any = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        axes.legend(keys.values(), keys, markerscale=9 / size, ncols=2, **where)
        axes.set_ylim(max(len(samples), 1) - 0.4, -0.6)
        style.name_ticks(axes.yaxis, samples, inches)

    if is_shown.sum() > MOST_MARKS * len(samples):
        return Track("Variants", max(inches, 1.2), density)
    return Track("Variants", inches, marks)


def _feature_track(features: Table, ruler: Ruler) -> Track:
    features = features.require("features", "start", "stop")
    columns = ", ".join(name for name in _FEATURE_COLUMNS if name in features.columns)
    rows = Rows.selected(
        f"SELECT {columns} FROM given WHERE {_on_ruler(ruler, 'start', 'stop')} ORDER BY ALL",
        features,
        may_be_empty=True,
    )
    types = np.array(rows.text("type").to_pylist(), object)
    starts = ruler.places(rows.text("chrom"), rows["start"] - 0.5)
    stops = (starts + rows["stop"] - rows["start"] + 1).clip(max=ruler.last + 0.5)
    is_gene = types == "gene"
    is_shown = is_gene if is_gene.any() else ~np.isin(types, WHOLE_SEQUENCES)
    shown = np.flatnonzero(is_shown & ~np.isnan(starts))
    shown = shown[np.argsort(starts[shown], kind="stable")]
    starts, stops = starts[shown].clip(ruler.first - 0.5), stops[shown]
    strands, names = (rows.text(name).take(shown).to_pylist() for name in ("strand", "name"))
    ways = np.array([{"+": 1, "-": -1}.get(strand, 0) for strand in strands])
    is_named = len(shown) <= MOST_NAMED_FEATURES
    names = [style.shown(name, 20) for name in names] if is_named else []
    halves = np.array([len(name) + 1 for name in names]) * ruler.size / LETTERS_ACROSS / 2
    middles, lanes = (starts + stops) / 2, (ways < 0).astype(int)
    if is_named:
        middles = middles.clip(ruler.first + halves, ruler.last - halves)
        lanes = _lanes(np.minimum(starts, middles - halves), np.maximum(stops, middles + halves))
    count = int(lanes.max(initial=0)) + 1

    def draw(axes: Axes) -> None:
        tips = np.minimum(stops - starts, ruler.size / 120)
        left, right = starts + tips * (ways < 0), stops - tips * (ways > 0)
        x = np.stack([starts, left, right, stops, right, left], axis=1)
        y = lanes[:, None] + np.array([0, -0.17, -0.17, 0, 0.17, 0.17])
        colors = np.where(ways < 0, style.ORANGE, style.COLORS[2])
        arrows = PolyCollection([*np.stack([x, y], axis=2)], color=colors, linewidth=0.3)
        arrows.set_rasterized(len(shown) > style.MOST_VECTORS)
        axes.add_collection(arrows)
        for middle, lane, name in zip(middles, lanes, names, strict=False):
            axes.text(middle, lane - 0.2, name, fontsize=7, ha="center", va="bottom")
        axes.set(ylim=(count - 0.6, -0.8), yticks=[])
        if not is_named and ways.any():
            axes.set_yticks([0, 1], ["+", "-"])

    return Track("Genes" if is_gene.any() else "Features", min(0.3 * count + 0.2, 8), draw)


def _lanes(starts: Floats, stops: Floats) -> Floats:
    """For each stretch, the first lane in which it overlaps no other."""
    lanes, ends = np.zeros(len(starts)), np.full(len(starts), -np.inf)
    for at in np.argsort(starts, kind="stable"):
        lanes[at] = lane = int(np.argmax(ends <= starts[at]))
        ends[lane] = stops[at]
    return lanes
