"""Where queries match targets."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure

from gfdb.core.errors import OptionError
from gfdb.core.names import coded
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats
from gfdb.pictures import style
from gfdb.pictures.marks import MOST_POINTS, segments
from gfdb.pictures.rows import Rows
from gfdb.pictures.rulers import Ruler

_COLUMNS = [
    side + part for side in ("query", "target") for part in ("", "_sample", "_start", "_stop")
]


def dots(figure: Figure, table: Table, *, reference: Table | None = None) -> None:
    if "query_start" not in table.columns:
        from gfdb.index.matches import maximal_matches

        label = f"maximal_matches of {table.label}"
        table = replace(maximal_matches(table, reference or table), label=label)
    elif reference:
        raise OptionError(f"{table.label} holds matches already, so has no use for reference.")
    rows = Rows(table, *_COLUMNS, "strand")
    across, x = _side(rows, "target")
    up, y = _side(rows, "query", x)
    is_reverse = np.asarray(pc.equal(rows.text("strand"), "-"))
    y[is_reverse] = y[is_reverse, ::-1]
    drawn = np.flatnonzero(np.isfinite(x + y).all(axis=1))
    if len(drawn) > MOST_POINTS:
        style.note(figure, f"The {MOST_POINTS:,} longest of {len(drawn):,} matches.")
        drawn = np.random.default_rng(0).permutation(drawn)  # of equal ones, any
        drawn = drawn[np.argsort(x[drawn, 0] - x[drawn, 1], kind="stable")[:MOST_POINTS]]
    figure.set_size_inches(6.8, 6)
    axes, keys = figure.subplots(), {}
    for name, color, is_own in (
        ("same", style.BLUE, ~is_reverse),
        ("reverse", style.RED, is_reverse),
    ):
        own = drawn[is_own[drawn]]
        ends = np.stack([x[own], y[own]], axis=2)
        width = 1.6 if len(rows) < style.MOST_VECTORS else 0.6
        keys[name] = segments(axes, ends[:, 0], ends[:, 1], color=color, linewidth=width)
        keys[name].set_solid_capstyle("projecting")
    across.mark(axes, "x", "Target position")
    up.mark(axes, "y", "Query position")
    style.legend(figure, keys, "strand")


def _side(rows: Rows, side: str, others: Floats | None = None) -> tuple[Ruler, Floats]:
    """Each match's two ends. With `others`, sequences are in the order of where they match."""
    names, samples = rows.text(side), rows.text(f"{side}_sample")
    if len(samples.unique()) > 1:
        names = pc.binary_join_element_wise(samples, names, pa.scalar(" ", TEXT))
    distinct, codes = coded(names)
    starts, stops = rows[f"{side}_start"], rows[f"{side}_stop"]
    lengths, order = np.ones(len(distinct)), np.arange(len(distinct))
    np.fmax.at(lengths, codes, stops)
    if others is not None:
        sizes = np.nan_to_num(stops - starts).clip(0) + 1
        middles = np.bincount(codes, sizes * np.nan_to_num(others[:, 0])) / np.bincount(
            codes, sizes
        )
        order = np.argsort(middles, kind="stable")
    ruler = Ruler(
        dict(zip(distinct.take(order).to_pylist(), map(int, lengths[order]), strict=True))
    )
    return ruler, ruler.places(names, np.zeros(len(rows)))[:, None] + np.c_[starts, stops]
