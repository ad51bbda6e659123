"""Size factors: how deeply each sample was sequenced, by several measures."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_floats, from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, excerpt, log
from gfdb.core.executor import parallel_map
from gfdb.core.labels import Label, Labels, load_label
from gfdb.core.matrices import Columns, Matrix, MatrixTable, Rows, load_matrix
from gfdb.core.names import shown_names
from gfdb.core.parameters import About, Takes, Within
from gfdb.core.table import Table
from gfdb.expression.checks import non_negative, plausible_counts
from gfdb.kernels.arrays import Array, Floats

Total = (
    Annotated[
        float,
        Within(1e-9),
        About("The library size to scale every sample to; by default a million for cpm and tpm."),
    ]
    | None
)
Lengths = Annotated[
    Table,
    Takes(("features",)),
    About("For tpm: the features with a column length, as from count_features or featureCounts."),
]

MILLION = 1e6
RATIO_TRIM, ABUNDANCE_TRIM = 0.3, 0.05  # edgeR's
FEW_FEATURES = 20
_USE_POOLING = "Use method='pooling', which is made for samples with many zeros."


class Factors(NamedTuple):
    """A normalised value is a count over its sample's size factor, and its feature's divisor."""

    library_sizes: Floats
    size_factors: Floats
    divisors: Floats | None = None


@operation()
def size_factors(
    matrix: MatrixTable,
    *,
    method: Literal["library_size", "cpm", "tpm", "tmm", "deseq", "pooling"] = "library_size",
    total: Total = None,
    lengths: Lengths | None = None,
    labels: Labels | None = None,
    label: Label = None,
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Give each sample the factor that its counts are to be divided by.

    `size_factor` is DESeq2's for `deseq`, and scran's for `pooling`. For `library_size` and `tmm`
    its mean is 1. `norm_factor` is what it adds to `library_size`, with a geometric mean of 1: for
    `tmm`, edgeR's factor. For `pooling`, `labels` are clusters of like cells to pool within.

    Args:
        matrix: Counts.
        method: `library_size` or `cpm` by the total; `tpm` by the total of counts per base; `tmm`
            by the trimmed mean of log ratios; `deseq` by the median of ratios; `pooling` by the
            medians of pools of cells.

    Example:
        size_factors(counts, method='tmm')
    """
    counts = load_matrix(matrix, rows, columns)
    sizes, factors, _ = find_factors(counts, method, total, lengths, labels, label)
    ratios = factors / np.where(sizes > 0, sizes, np.nan)
    return Table.of(
        {
            "sample": counts.items,
            "size_factor": from_numbers(factors),
            "library_size": from_numbers(sizes),
            "norm_factor": from_floats(_geometrically_centered(ratios)),
        }
    )


def find_factors(
    counts: Matrix,
    method: str,
    total: float | None,
    lengths: Table | None,
    labels: Table | None,
    label: str | None,
) -> Factors:
    if (lengths is not None) != (method == "tpm"):
        raise OptionError(
            "method='tpm' needs the table lengths, and no other method takes it. count_features "
            "gives one; the result of quantify has a column tpm already."
        )
    if (labels or label) and method != "pooling":
        raise OptionError("labels are only for method='pooling'.")
    if method == "library_size":
        non_negative(counts.complete(), method)
    else:
        plausible_counts(counts, method, may_be_scaled=method == "cpm")
    sizes = counts.values @ np.ones(counts.shape[1]) if counts.is_sparse else counts.values.sum(1)
    if lengths is not None:
        bases = _lengths(lengths, counts.features)
        return Factors(sizes, counts.values @ (1 / bases) / (total or MILLION), bases)
    if method in ("library_size", "cpm"):
        usual = MILLION if method == "cpm" else sizes.sum() / max(np.count_nonzero(sizes), 1)
        return Factors(sizes, sizes / (total or usual or 1))
    counts.at_least(1)
    if not sizes.all():
        empty = shown_names(counts.items.filter(pa.array(sizes == 0)))
        raise TableError(f"{counts.label} has no counts for {empty}. filter_matrix removes them.")
    if method == "tmm":
        factors = sizes * _trimmed_means(counts, sizes)
        factors /= factors.mean()
    elif method == "deseq":
        factors = _medians_of_ratios(counts)
    else:
        from gfdb.expression.pooling import pooled_factors

        clusters = load_label(labels, counts.items, label).classes() if labels else None
        factors = pooled_factors(counts, sizes, clusters)
    if total:
        factors = sizes * _geometrically_centered(factors / sizes) / total
    return Factors(sizes, factors)


def _lengths(table: Table, features: pa.Array) -> Floats:
    lengths = load_label(table, features, "length").complete().numbers()
    if (lengths <= 0).any():
        unfit = shown_names(features.filter(pa.array(lengths <= 0)))
        raise TableError(f"{table.label}: column length must be over 0, and is not for {unfit}.")
    return lengths


def _geometrically_centered(values: Floats) -> Floats:
    logs = np.log(values[~np.isnan(values)])
    centered: Floats = values / np.exp(logs.sum() / max(len(logs), 1))
    return centered


def _counted(counts: Matrix) -> Iterator[tuple[Array, Floats]]:
    """Each sample's features that it has counts of, and the counts."""
    for item in range(counts.shape[0]):
        if counts.is_sparse:
            own = slice(*counts.values.indptr[item : item + 2])
            features, values = counts.values.indices[own], counts.values.data[own]
        else:
            features, values = np.arange(counts.shape[1]), counts.values[item]
        yield features[values > 0], values[values > 0]


def _trimmed_means(counts: Matrix, sizes: Floats) -> Floats:
    """Robinson and Oshlack's factors, against the reference sample that edgeR would choose."""
    from gfdb.kernels.expression.logarithms import take_log2

    chosen = _usual_sample(counts, sizes)
    reference = counts.take(np.array([chosen])).dense()[0]

    def log_factor(item: tuple[float, tuple[Array, Floats]]) -> float:
        size, (features, own) = item
        own, other = own[reference[features] > 0], reference[features][reference[features] > 0]
        shares, other_shares = own / size, other / sizes[chosen]
        logs = np.stack([shares / other_shares, shares, other_shares])
        take_log2(logs.ravel())  # their last bits decide which of tied features are trimmed
        ratios, abundances = logs[0], (logs[1] + logs[2]) / 2
        if len(ratios) and np.abs(ratios).max() < 1e-6:
            return 0
        kept = _is_central(ratios, RATIO_TRIM) & _is_central(abundances, ABUNDANCE_TRIM)
        variances = ((size - own) / size / own + (1 - other_shares) / other)[kept]
        return np.average(ratios[kept], weights=1 / variances) if kept.any() else np.nan

    logs = np.array(list(parallel_map(log_factor, zip(sizes, _counted(counts), strict=True))))
    if np.isnan(logs).any():
        undefined = shown_names(counts.items.filter(pa.array(np.isnan(logs))))
        raise TableError(
            f"{counts.label}: the TMM factor is undefined for {undefined}, with too few features "
            f"in common with {excerpt(counts.items[chosen].as_py())}. {_USE_POOLING}"
        )
    return _geometrically_centered(2**logs)


def _usual_sample(counts: Matrix, sizes: Floats) -> int:
    """The one whose upper quartile is nearest the mean; if most are zero, the fullest one."""
    width = int(np.count_nonzero(counts.values.sum(axis=0)))

    def describe(sample: tuple[Array, Floats]) -> tuple[float, float]:
        values = sample[1]
        is_thin = len(values) < width // 4 - 1
        quartile = 0 if is_thin else np.quantile(np.pad(values, (0, width - len(values))), 0.75)
        return quartile, np.sqrt(values).sum()

    quartiles, roots = np.array(list(parallel_map(describe, _counted(counts)))).T
    quartiles /= sizes
    if np.median(quartiles) == 0:
        return int(roots.argmax())
    return int(np.abs(quartiles - quartiles.mean()).argmin())


def _is_central(values: Floats, trim: float) -> Array:
    """Whether each value's rank, the mean one among ties, is left after trimming both ends."""
    if not len(values):
        return values > 0
    cut = int(len(values) * trim)
    low, high = np.sort(values)[[cut, -1 - cut]]

    def within(is_beyond: Array, is_tied: Array) -> Array:
        keeps_ties = is_beyond.sum() + (is_tied.sum() - 1) / 2 >= cut
        return ~is_beyond if keeps_ties else ~(is_beyond | is_tied)

    return within(values < low, values == low) & within(values > high, values == high)


def _medians_of_ratios(counts: Matrix) -> Floats:
    """Anders and Huber's factors, from the features that every sample has."""
    is_shared = (counts.values > 0).sum(axis=0) == counts.shape[0]
    if not is_shared.any():
        raise TableError(
            f"{counts.label}: the DESeq factors are undefined, since every feature is zero in "
            f"some sample. {_USE_POOLING}"
        )
    if is_shared.sum() < min(FEW_FEATURES, counts.shape[1] / 2):
        log.warning(f"the factors rest on {is_shared.sum()} features without zeros. {_USE_POOLING}")
    logs = np.log(counts.take(features=is_shared).dense())
    factors: Floats = np.exp(np.median(logs - logs.mean(axis=0), axis=1))
    return factors
