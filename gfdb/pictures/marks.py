"""Points, lines and strips, coloured by labels."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gfdb.core.columns import from_floats
from gfdb.core.errors import OptionError, TableError, excerpt, suggestion
from gfdb.core.labels import NO_CLASS, LabelColumn, load_label
from gfdb.core.matrices import is_long, load_matrix
from gfdb.core.names import places_of
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.pictures import style
from gfdb.pictures.style import BLUE, GREY, MOST_KEYS, MOST_VECTORS, color_of, shown

MOST_POINTS = 30_000  # of more, one is drawn for each cell of a grid
CELLS_ACROSS = {2: 300, 3: 70}  # by the number of axes
Sides = tuple[tuple[int, int], ...]  # of a point, on which its name may stand
BESIDE: Sides = (0, 1), (0, -1), (1, 0), (-1, 0)
AMID: Sides = ((0, 0),)
MOST_GROUPS = 56  # with a colour and a marker of their own
MOST_CLASSES = 10 * MOST_GROUPS
RARE = 0.01  # of the points; a smaller class is drawn before others in its cells


def labels_for(items: pa.Array, labels: Table | None, label: str | None) -> LabelColumn | None:
    """A column of a sheet, or one feature of a matrix."""
    if labels is None:
        if label is not None:
            raise OptionError("label names a column of labels, which were not given.")
        return None
    if not is_long(labels):
        return load_label(labels, items, label)
    matrix = load_matrix(labels)
    features = matrix.features.to_pylist()
    if label is None or label not in features:
        wrong = f" It has no {excerpt(label)}.{suggestion(label, features)}" if label else ""
        raise TableError(f"{labels.label} is a matrix, so label must name a feature.{wrong}")
    values = matrix.take(features=np.array([features.index(label)])).dense()[:, 0]
    places = places_of(items, matrix.items, f"{labels.label} has no values for")
    return LabelColumn(label, from_floats(values[places]), items, labels.label)


def classes_of(column: LabelColumn) -> Iterator[tuple[str, int, str]]:
    """Each class's name, code and colour; items without one come last, in grey."""
    names = column.classes().names.to_pylist()
    yield from ((name, code, color_of(code)) for code, name in enumerate(names))
    if column.values.null_count:
        yield "(none)", NO_CLASS, GREY


def line_styles(
    figure: Figure,
    names: Sequence[str],
    labels: Table | None = None,
    label: str | None = None,
    what: str = "sample",
) -> dict[str, dict[str, Any]]:
    """How to draw each one's line. It adds the legend."""

    def styled(code: int, color: str) -> dict[str, Any]:
        return {"color": color, "linestyle": style.DASHES[max(code, 0) % len(style.DASHES)]}

    is_crowd = len(names) > MOST_KEYS
    crowd = {"linewidth": 0.7, "alpha": 0.45, "rasterized": True} if is_crowd else {}
    if column := labels_for(pa.array(names, TEXT), labels, label):
        classes, codes, what = list(classes_of(column)), column.classes().codes, column.name
    elif is_crowd:
        classes, codes = [(f"{len(names):,} {what}s", 0, BLUE)], np.zeros(len(names), int)
    else:
        classes = [(name, code, color_of(code)) for code, name in enumerate(names)]
        codes = np.arange(len(names))
    styles = {code: styled(code, color) for _, code, color in classes}
    if any(names):
        keys = {name: Line2D([], [], **styles[code]) for name, code, _ in classes}
        style.legend(figure, keys, "" if is_crowd and not column else what)
    return {name: styles[code] | crowd for name, code in zip(names, codes, strict=True)}


def segments(axes: Axes, starts: Floats, stops: Floats, **how: Any) -> Line2D:
    """Many straight lines as one artist, which is far quicker than a collection."""
    x, y = np.stack([starts, stops, np.full(starts.shape, np.nan)], axis=1).reshape(-1, 2).T
    return axes.plot(x, y, rasterized=len(starts) > MOST_VECTORS, **how)[0]


def thinned(figure: Figure, points: Floats, ranks: Array | None = None) -> tuple[Ints, Ints]:
    """The rows to draw, and how many each stands for. No point is far from one that is drawn.

    Of points that lie together, one of the highest rank is drawn.
    """
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(rows) < len(points):
        style.note(figure, "Points with a missing or infinite coordinate are left out.")
    rows = np.random.default_rng(0).permutation(rows)  # so that no group hides the others
    if len(rows) <= MOST_POINTS:
        return rows, np.ones(len(rows), np.int64)
    if ranks is not None:
        rows = rows[np.argsort(ranks[rows], kind="stable")]
    across, cells = CELLS_ACROSS[points.shape[1]], np.zeros(len(rows), np.int64)
    for axis in points[rows].T:
        scaled = (axis - axis.min()) * ((across - 1) / (np.ptp(axis) or 1))
        cells = cells * across + scaled.astype(np.int64)
    counts = np.bincount(cells)
    chosen = np.zeros(len(counts), np.int64)
    chosen[cells] = rows
    return chosen[counts > 0], counts[counts > 0]


class Painter:
    """Draws the same items as points on one or more axes, and then their key."""

    def __init__(self, figure: Figure, column: LabelColumn | None) -> None:
        self.figure, self.column = figure, column
        self.has_classes = column is not None and not column.holds_quantities
        self.classes = list(classes_of(column)) if column and self.has_classes else []
        self.codes = column.classes().codes if column and self.has_classes else np.empty(0, int)
        if column and len(self.classes) > MOST_CLASSES:
            raise TableError(
                f"{column.source}: column {column.name} has {len(self.classes):,} classes; "
                f"at most {MOST_CLASSES} can be coloured."
            )
        self._scale: Any = None
        self._density = LogNorm()

    def _ranks(self) -> Array | None:
        if self.has_classes:
            sizes = np.bincount(self.codes - NO_CLASS)
            return (sizes < RARE * len(self.codes))[self.codes - NO_CLASS]
        return np.nan_to_num(self.column.numbers(), nan=-np.inf) if self.column else None

    def points(self, axes: Any, points: Floats, size: float | None = None) -> None:
        """`size` is in typographic points across; by default it falls as there are more."""
        rows, counts = thinned(self.figure, points, self._ranks())
        size = size or float(np.clip(190 / np.sqrt(len(points)), 1.5, 6))
        how: dict[str, Any] = {"rasterized": len(rows) > MOST_VECTORS, "zorder": 3}

        def plain(some: Ints, color: str, marker: str = "o") -> None:
            axes.plot(*points[some].T, marker, color=color, markersize=size, mew=0, **how)

        def scaled(some: Ints, values: Any, norm: Normalize) -> None:
            colors = {"c": values, "norm": norm, "cmap": style.RISING, "s": size**2, "lw": 0}
            self._scale = axes.scatter(*points[some].T, **colors, **how)

        if self.has_classes:
            groups = [(rows[self.codes[rows] == c], c, color) for _, c, color in self.classes]
            groups.sort(key=lambda group: (group[1] != NO_CLASS, -len(group[0])))
            for some, code, color in groups:
                plain(some, color, style.marker_of(code))
        elif self.column:
            values = self.column.numbers()
            known = rows[~np.isnan(values[rows])]
            plain(np.setdiff1d(rows, known), GREY)
            known = known[np.argsort(values[known], kind="stable")]  # rare high values stay in view
            limits = (np.nanmin(values), np.nanmax(values)) if len(known) else (0, 1)
            scaled(known, values[known], Normalize(*limits))
        elif counts.max(initial=0) > 1:
            order = np.argsort(counts)
            scaled(rows[order], counts[order], self._density)
        else:
            plain(rows, BLUE)

    def name_groups(self, axes: Axes, points: Floats) -> None:
        """Where colours are many, write each class's name amid its points."""
        if len(style.CLEAREST) < len(self.classes) <= MOST_GROUPS:
            named = [(name, code) for name, code, _ in self.classes if code != NO_CLASS]
            middles = [np.nanmedian(points[self.codes == code], axis=0) for _, code in named]
            write_names(axes, np.array(middles), [name for name, _ in named], AMID)

    def add_key(self, beside: Axes | list[Axes]) -> None:
        if self.column and self.has_classes:
            keys: dict[str, Artist] = {
                name: Line2D([], [], color=color, marker=style.marker_of(code), linestyle="", mew=0)
                for name, code, color in self.classes
            }
            style.legend(self.figure, keys, self.column.name)
        elif self._scale is not None:
            title = shown(self.column.name) if self.column else "Items at each point"
            bar = self.figure.colorbar(self._scale, ax=beside, label=title, shrink=0.6)
            if not self.column:
                style.log_ticks(bar.ax.yaxis)


def write_names(
    axes: Axes, points: Floats, names: Sequence[str], sides: Sides = BESIDE
) -> list[int]:
    """Write names at their points, the earlier first, and tell which of them found room."""
    limits = np.array([axes.get_xlim(), axes.get_ylim()])
    # In typographic points, and on the small side, as the layout has yet to make room for a key.
    room = 0.9 * 72 * np.array(axes.bbox.size) / axes.figure.dpi
    places = (points - limits[:, 0]) / np.diff(limits)[:, 0] * room
    how: Any = {"textcoords": "offset points", "ha": "center", "va": "center"}
    how["bbox"] = style.BACKING
    taken, written = np.empty((0, 4)), []
    for at, name in enumerate(names):
        half = np.array([2.4 * len(text := shown(name, 30)), 4])
        for shift in np.array(sides) * (half + 4):
            low, high = places[at] + shift - half, places[at] + shift + half
            overlaps = ((low < taken[:, 2:]) & (high > taken[:, :2])).all(axis=1)
            if not overlaps.any() and (low > -4).all() and (high < room + 4).all():
                axes.annotate(text, points[at], shift, size=7, zorder=4, in_layout=False, **how)
                taken = np.vstack([taken, [*low, *high]])
                written.append(at)
                break
    return written


def strip_inches(column: LabelColumn) -> float:
    count = 1 if column.holds_quantities else min(len(list(classes_of(column))), MOST_KEYS)
    return style.NAME_INCHES * count + 0.05


def strip(figure: Figure, axes: Axes, column: LabelColumn) -> None:
    """Labels of items that stand at 0, 1, 2 and so on. Each class has a row of its own."""
    if column.holds_quantities:
        values = column.numbers()
        axes.imshow(values[None], aspect="auto", cmap=style.RISING, interpolation="nearest")
        names = [f"{shown(column.name, 20)}: {np.nanmin(values):.3g} to {np.nanmax(values):.3g}"]
    else:
        codes = column.classes().codes
        every = {name: (code, color) for name, code, color in classes_of(column)}
        classes = style.first_few(figure, every, MOST_KEYS, "classes")
        for row, (code, color) in enumerate(classes.values()):
            borders = np.flatnonzero(np.diff(np.r_[False, codes == code, False])).reshape(-1, 2)
            runs = [(start - 0.5, stop - start) for start, stop in borders]
            axes.broken_barh(runs, (row - 0.45, 0.9), color=color, linewidth=0.2)
        names = list(classes)
        axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlim(-0.5, len(column.items) - 0.5)
    axes.yaxis.tick_right()
    style.name_ticks(axes.yaxis, names, np.inf)
    axes.set_xticks([])
    axes.spines[:].set_visible(False)
