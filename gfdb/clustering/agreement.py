"""How far two clusterings agree (Hubert and Arabie 1985; Vinh, Epps and Bailey 2010)."""

from typing import Any, Literal, NamedTuple

import numpy as np

from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.labels import NO_CLASS, Label, Labels, labelled_items, load_label
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Ints
from gfdb.ordination.axes import numbers_table


class Agreement(NamedTuple):
    summary: Table
    contingency: Table


class Crossed(NamedTuple):
    """The cells of a contingency table that have items, row by row, and its margins."""

    rows: Ints
    columns: Ints
    counts: Ints
    members: Ints  # one item of each cell
    row_sizes: Ints
    column_sizes: Ints

    @classmethod
    def of(cls, first: Array, second: Array) -> Crossed:
        """From two labels of each item, both from 0."""
        across, down = np.bincount(first), np.bincount(second)
        keys = first.astype(np.int64) * len(down) + second
        cells, members, counts = np.unique(keys, return_index=True, return_counts=True)
        rows, columns = np.divmod(cells, len(down))
        return cls(rows, columns, counts, members, across, down)

    @property
    def is_match(self) -> bool:
        groups = map(np.count_nonzero, (self.row_sizes, self.column_sizes))
        return bool(len(self.counts) == min(groups))

    def adjusted_rand(self) -> float:
        both, first, second = map(_pairs, (self.counts, self.row_sizes, self.column_sizes))
        total = _pairs(self.counts.sum(keepdims=True))
        room = (first + second) * total - 2 * first * second
        return 2 * (both * total - first * second) / room if room else 1.0

    def information(self) -> dict[str, float]:
        """In nats, and as shares of the mean of the two entropies."""
        entropy = (_entropy(self.row_sizes) + _entropy(self.column_sizes)) / 2
        shared, normalized, adjusted = max(2 * entropy - _entropy(self.counts), 0), 1.0, 1.0
        if not self.is_match:
            expected = _chance_information(self.row_sizes, self.column_sizes)
            normalized, adjusted = shared / entropy, (shared - expected) / (entropy - expected)
        return {"mutual_information": shared, "normalized_mi": normalized, "adjusted_mi": adjusted}

    def purity(self) -> float:
        largest = np.zeros_like(self.row_sizes)
        np.maximum.at(largest, self.rows, self.counts)
        return float(largest.sum() / self.counts.sum())


@operation()
def compare_clusters(
    clusters: Labels,
    labels: Labels,
    *,
    cluster: str | None = None,
    label: Label = None,
    noise: Literal["group", "drop"] = "group",
) -> Agreement:
    """Measure how well clusters agree with other clusters, or with known labels.

    `summary` has the number of `items`; `adjusted_rand`, which is 1 for the same groups and about
    0 by chance; `mutual_information` in nats; `normalized_mi`, from 0 to 1; `adjusted_mi`, which
    is 0 by chance too; and `purity`, the share of items that have their cluster's commonest
    label. `contingency` has the `count` of each `cluster` and `label` that occur together.

    Args:
        clusters: The clusters to judge.
        labels: What to compare them with: a row for each of their items, matched by name.
        cluster: The column of the clusters to use, if they have several.
        noise: Whether the NULLs of a side are one more `group`, or to `drop` such items.

    Example:
        compare_clusters(clusters, sheet, label='type')
    """
    items = labelled_items(clusters)
    sides = load_label(clusters, items, cluster), load_label(labels, items, label)
    first, second = (side.classes().codes for side in sides)
    kept = np.flatnonzero((np.minimum(first, second) != NO_CLASS) | (noise == "group"))
    if not len(kept):
        raise TableError(f"{clusters.label} holds no items with both a cluster and a label.")
    nulls_last = (np.where(codes == NO_CLASS, codes.max() + 1, codes) for codes in (first, second))
    crossed = Crossed.of(*(codes[kept] for codes in nulls_last))
    summary = numbers_table(
        items=len(kept),
        adjusted_rand=crossed.adjusted_rand(),
        **crossed.information(),
        purity=crossed.purity(),
    )
    names = [side.values.take(from_numbers(kept[crossed.members])) for side in sides]
    cells = {"cluster": names[0], "label": names[1], "count": from_numbers(crossed.counts)}
    return Agreement(summary, Table.of(cells))


def _pairs(sizes: Ints) -> int:
    return int((sizes * (sizes - 1)).sum()) // 2


def _entropy(sizes: Ints) -> float:
    shares = sizes[sizes > 0] / sizes.sum()
    return float((shares * np.log(1 / shares)).sum())


def _chance_information(row_sizes: Ints, column_sizes: Ints) -> float:
    """The mean over all tables with these margins. Groups of one size are summed once."""
    from scipy.special import gammaln

    total, expected = row_sizes.sum(), 0.0
    factorials = gammaln(np.arange(total + 1) + 1)  # their logarithms

    def ways(among: Any, chosen: Array) -> Array:
        logarithms: Array = factorials[among] - factorials[chosen] - factorials[among - chosen]
        return logarithms

    sizes, repeats = np.unique(column_sizes[column_sizes > 0], return_counts=True)
    for own, times in zip(*np.unique(row_sizes[row_sizes > 0], return_counts=True), strict=True):
        least = np.maximum(own + sizes - total, 1)
        spans = np.minimum(own, sizes) - least + 1
        shared = np.arange(spans.sum()) + np.repeat(least + spans - spans.cumsum(), spans)
        other = sizes.repeat(spans)
        chances = np.exp(ways(own, shared) + ways(total - own, other - shared) - ways(total, other))
        terms = shared / total * np.log(shared * total / (own * other))
        expected += times * (repeats.repeat(spans) * chances * terms).sum()
    return float(expected)
