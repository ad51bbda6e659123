"""What all pictures share: colours, text, panels, scales and legends."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

# Okabe and Ito's colours, and three of Tol's, which colour-blind readers can tell apart.
CLEAREST = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#222222", "#E3D42E")
COLORS = (*CLEAREST, "#882255", "#332288", "#999933")
BLUE, ORANGE, RED, INK = COLORS[0], COLORS[1], COLORS[5], COLORS[6]
GREY, FAINT = "#B0B0B0", "#E2E2E2"
# The counts share no factor with that of the colours, so that pairs are slow to repeat.
MARKERS, DASHES = "os^DvPX", ("-", (0, (6, 1.2)), (0, (1.5, 1)))
RISING, DIVERGING = "viridis", "RdBu_r"
BACKING = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 0.5}  # of text over marks
MOST_KEYS = 24  # in a legend
MOST_VECTORS = 3000  # more marks than this become pixels, so that an SVG stays small
NAME_INCHES = 0.14  # the room that a line of small text needs

SETTINGS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
}


def shown(text: object, most: int = 40) -> str:
    """A user's text on one line, without its middle if it is long: names differ at their ends."""
    plain = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    return plain if len(plain) <= most else f"{plain[: most // 2]}…{plain[1 - most // 2 :]}"


def color_of(number: int) -> str:
    return COLORS[number % len(COLORS)]


def marker_of(number: int) -> str:
    return MARKERS[max(number, 0) % len(MARKERS)]


def panels(
    figure: Figure,
    count: int,
    across: int = 3,
    size: tuple[float, float] = (3.4, 3.2),
    **shared: Any,
) -> list[Axes]:
    """Axes in even rows, each of this size in inches, or one that fills the usual figure."""
    down = math.ceil(count / across)
    across = math.ceil(count / down)
    if count > 1:
        figure.set_size_inches(0.7 + across * size[0], 0.4 + down * size[1])
    grid = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def whole_numbers(*axes: Axis, most: int = 6) -> None:
    for axis in axes:
        axis.set_major_locator(
            ticker.MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        )
        axis.set_major_formatter("{x:,.0f}")


def log_ticks(axis: Axis) -> None:
    """For a log scale whose data is drawn. matplotlib's own labels would be mathtext."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter(ticker.NullFormatter())


def name_ticks(axis: Axis, names: Sequence[object], inches: float) -> None:
    """Names at 0, 1, 2 and so on, if there is room for them in so many inches."""
    if len(names) * NAME_INCHES * 0.8 > inches:
        axis.set_ticks([])
        return
    turn = 90 if axis is axis.axes.xaxis else 0
    axis.set_ticks(range(len(names)), list(map(shown, names)), fontsize=7, rotation=turn)
    axis.set_tick_params(length=0)


def legend(figure: Figure, keys: Mapping[str, Artist], title: str = "") -> None:
    names = list(keys)[:MOST_KEYS]
    cut = f" ({len(names)} of {len(keys):,})" if len(keys) > len(names) else ""
    handles, texts = [keys[name] for name in names], list(map(shown, names))
    heading = shown(title) + cut
    figure.legend(handles, texts, title=heading, loc="outside right center", alignment="left")
    # The legend adds to the figure, so that long names do not squeeze the axes.
    width, height = figure.get_size_inches()
    letters = max(map(len, [*texts, heading]))
    figure.set_size_inches(width + 0.06 * letters, max(height, 0.6 + 0.18 * len(names)))


def note(figure: Figure, text: str) -> None:
    """Say under the picture what it leaves out."""
    if text not in figure.get_supxlabel():
        figure.supxlabel(f"{figure.get_supxlabel()} {text}".strip(), fontsize=8, color="#555555")


def first_few(figure: Figure, groups: Mapping[str, Any], most: int, what: str) -> dict[str, Any]:
    if len(groups) > most:
        note(figure, f"The first{f' {most}' * (most > 1)} of {len(groups):,} {what}.")
    return dict(list(groups.items())[:most])
