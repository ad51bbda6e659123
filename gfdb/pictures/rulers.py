"""Sequences laid end to end along an axis."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes

from gfdb.core.errors import OptionError, excerpt, listing, suggestion
from gfdb.core.schemas import TEXT
from gfdb.kernels.arrays import Floats
from gfdb.pictures import style

MOST_BORDERS = 60
_REGION = re.compile(r"(.+):(\d[\d,]*)-(\d[\d,]*)")


@dataclass(frozen=True)
class Ruler:
    """Position `p` of the first sequence lies at `p`. It is shown from `first` to `last`."""

    lengths: Mapping[str, int]
    first: int = 1

    @property
    def last(self) -> int:
        return max(sum(self.lengths.values()), self.first)

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @property
    def borders(self) -> Floats:
        return np.cumsum([0, *self.lengths.values()], dtype=np.float64)

    def within(self, region: str | None) -> Ruler:
        """Only `chrom` or `chrom:start-stop`."""
        if region is None:
            return self
        parts = None if region in self.lengths else _REGION.fullmatch(region)
        chrom = parts[1] if parts else region
        if chrom not in self.lengths:
            hint = suggestion(chrom, self.lengths) or f" There is {listing(self.lengths)}."
            raise OptionError(
                f"region must be like chrom or chrom:start-stop, not {excerpt(region)}.{hint}"
            )
        length = self.lengths[chrom]
        start, stop = (
            (int(n.replace(",", "")) for n in parts.groups()[1:]) if parts else (1, length)
        )
        if not 1 <= start <= min(stop, length):
            raise OptionError(f"region {region} must run upwards, within 1 to {length:,}.")
        return replace(self, lengths={chrom: min(stop, length)}, first=start)

    def places(self, chroms: pa.Array, positions: Floats) -> Floats:
        """NaN on other sequences."""
        numbers = pc.index_in(chroms, pa.array(list(self.lengths), TEXT)).fill_null(-1)
        places: Floats = np.r_[self.borders[:-1], np.nan][np.asarray(numbers)] + positions
        return places

    def mark(self, axes: Axes, side: str = "x", title: str | None = "Position") -> None:
        """Set an axis's limits, borders and ticks; and with a title, its labels."""
        axis, names = axes.xaxis if side == "x" else axes.yaxis, list(self.lengths)
        axes.set(**{f"{side}lim": (self.first - 0.5, self.last + 0.5)})
        style.whole_numbers(axis)
        if len(names) <= MOST_BORDERS:
            for border in self.borders[1:-1]:
                line = axes.axvline if side == "x" else axes.axhline
                line(border + 0.5, color=style.GREY, linewidth=0.4, zorder=1)
        if title is None:
            return
        if len(names) == 1:
            axis.set_label_text(f"{title} in {style.shown(names[0], 60)}")
            return
        axis.set_label_text(f"{title} in {len(names):,} sequences, end to end")
        wide = np.flatnonzero(np.diff(self.borders) >= self.size / MOST_BORDERS)
        if 2 * np.diff(self.borders)[wide].sum() > self.size:
            middles = (self.borders[wide] + self.borders[wide + 1]) / 2
            texts = [style.shown(names[at], 24) for at in wide]
            turn = 90 if side == "x" and len(wide) > 3 else 0
            axis.set_ticks(middles, texts, fontsize=7, rotation=turn)
