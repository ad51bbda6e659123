"""Tests of each feature by itself against the samples' labels."""

import functools
import itertools
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_floats, from_numbers, repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError
from gfdb.core.labels import NO_CLASS, Classes, Label, LabelColumn, Labels, load_label
from gfdb.core.matrices import Columns, Matrix, MatrixTable, Rows, load_matrix
from gfdb.core.memory import require_memory
from gfdb.core.names import shown_names
from gfdb.core.parameters import Count
from gfdb.core.sparse import sparse_rows
from gfdb.core.statistics import benjamini_hochberg
from gfdb.core.table import Table
from gfdb.expression.checks import finite
from gfdb.expression.moments import Moments, Tally, tally_features, tally_groups, with_stored
from gfdb.expression.wilcoxon import rank_sums, wilcoxon
from gfdb.kernels.arrays import Floats

Results = dict[str, Floats]

REST = "rest"
BYTES_PER_TEST = 250


@operation()
def rank_features(
    matrix: MatrixTable,
    labels: Labels,
    *,
    method: Literal["welch", "wilcoxon", "anova", "correlation"] | None = None,
    label: Label = None,
    against: str | None = None,
    top: Count | None = None,
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Test each feature against the samples' labels, and rank the features.

    Every method gives a `statistic` (t, z, F or t), an `effect` (Cohen's d, the area under the ROC
    curve, eta squared or r), a two-sided `p_value`, and the Benjamini-Hochberg `q_value` within its
    comparison. Welch's and Wilcoxon's tests compare each `label` with what it is `against`, and
    add the `mean` and the share `detected` on both sides, and the `difference` of the means.

    Missing values and samples with a NULL label are left out. What is undefined is NULL, as is all
    of a constant feature's test.

    Args:
        matrix: Normalised values, as a rule on a log scale.
        method: By default `correlation` for labels that are quantities, and otherwise `welch`.
        against: The class to compare each other one with, or `rest`, which gives each one's
            markers. By default it is the first by name of two classes, and `rest` for more.
        top: How many features to give for each comparison; by default all.

    Example:
        rank_features(counts, sheet, label='type', method='wilcoxon', top=3)
    """
    values = finite(load_matrix(matrix, rows, columns)).at_least(2)
    column = load_label(labels, values.items, label)
    method = method or ("correlation" if is_graded(column) else "welch")
    if against is not None and method not in ("welch", "wilcoxon"):
        raise OptionError(f"rank_features: method='{method}' takes no against.")
    with np.errstate(all="ignore"):
        if method == "correlation":
            return Table.of(_ranked(values, _correlations(values, column), top))
        classes = _replicated(column, method)
        tests = len(classes.names) * values.shape[1]
        require_memory(BYTES_PER_TEST * tests, f"making {tests:,} tests", "Use fewer classes.")
        if method == "anova":
            return Table.of(_ranked(values, _anova(_tallies(values, classes)), top))
        parts = []
        for own, other, results in _comparisons(values, classes, method, against):
            part = _ranked(values, results, top, is_signed=other is None)
            part = part.add_column(0, "against", repeated(other or REST, len(part)))
            parts.append(part.add_column(0, "label", repeated(own, len(part))))
    return Table.of(pa.concat_tables(parts))


def is_graded(column: LabelColumn) -> bool:
    """Two distinct quantities are as good as classes."""
    return column.holds_quantities and len(column.values.drop_null().unique()) > 2


def _replicated(column: LabelColumn, method: str) -> Classes:
    classes = column.classes(least=2)
    sizes = classes.sizes
    if sizes.max() < 2 or (method == "welch" and len(sizes) == 2 and sizes.min() < 2):
        alone = shown_names(classes.names.filter(pa.array(sizes < 2)))
        raise TableError(
            f"{column.source}: {method} needs replicates, and in column {column.name} these "
            f"have one sample each: {alone}. For quantities, use method='correlation'."
        )
    return classes


def _tallies(matrix: Matrix, classes: Classes) -> list[Tally]:
    members = (np.flatnonzero(classes.codes == code) for code in range(len(classes.names)))
    return tally_groups(matrix.values, members)


def _comparisons(
    matrix: Matrix, classes: Classes, method: str, against: str | None
) -> Iterator[tuple[str, str | None, Results]]:
    """Each class that is compared, the one that it is against if not the rest, and the results."""
    names, tallies = classes.names.to_pylist(), _tallies(matrix, classes)
    if against is None and len(names) == 2:
        against = names[0]
    if against not in names:
        if against not in (None, REST):
            known = shown_names(classes.names, 12)
            raise OptionError(f"against must be {REST} or one of {known}, not {against!r}.")
        yield from zip(
            names, itertools.repeat(None), _each_with_rest(matrix, classes, tallies, method)
        )
        return
    base = names.index(against)
    for code, name in enumerate(names):
        if code != base:
            codes = np.select([classes.codes == code, classes.codes == base], [0, 1], NO_CLASS)
            pair = Classes(classes.names.take([code, base]), codes)
            compared = _each_with_rest(matrix, pair, [tallies[code], tallies[base]], method)
            yield name, against, next(compared)


def _each_with_rest(
    matrix: Matrix, classes: Classes, tallies: list[Tally], method: str
) -> Iterator[Results]:
    moments, detected = [one.moments for one in tallies], np.array([t.detected for t in tallies])
    if method == "wilcoxon":
        sizes = np.array([one.sizes for one in moments], np.int64)
        sums, ties = rank_sums(sparse_rows(matrix.values), classes.codes, sizes, detected)
    nothing = Moments(*np.zeros((3, matrix.shape[1])))
    before = itertools.accumulate(moments[:-1], Moments.plus, initial=nothing)
    after = list(itertools.accumulate(moments[:0:-1], Moments.plus, initial=nothing))[::-1]
    all_detected = detected.sum(axis=0)
    others = map(Moments.plus, before, after, strict=True)
    for code, (own, rest) in enumerate(zip(moments, others, strict=True)):
        mean, other_mean = (np.where(one.sizes, one.means, np.nan) for one in (own, rest))
        if method == "wilcoxon":
            statistics, effects, p_values = wilcoxon(sums[code], ties, own.sizes, rest.sizes)
        else:
            statistics, effects, p_values = _welch(own, rest)
        yield _results(statistics, effects, p_values) | {
            "difference": mean - other_mean,
            "mean": mean,
            "other_mean": other_mean,
            "detected": detected[code] / own.sizes,
            "other_detected": (all_detected - detected[code]) / rest.sizes,
        }


def _welch(own: Moments, other: Moments) -> tuple[Floats, Floats, Floats]:
    """Where both groups are constant and differ, t is infinite and there is no p-value."""
    from scipy.special import stdtr

    errors, gaps = [one.variances / one.sizes for one in (own, other)], own.means - other.means
    statistics, share = gaps / np.sqrt(errors[0] + errors[1]), errors[0] / (errors[0] + errors[1])
    freedom = 1 / (share**2 / (own.sizes - 1) + (1 - share) ** 2 / (other.sizes - 1))
    pooled = (own.squares + other.squares) / (own.sizes + other.sizes - 2)
    effects = np.where(own.sizes * other.sizes, gaps / np.sqrt(pooled), np.nan)
    return statistics, effects, 2 * stdtr(freedom, -np.abs(statistics))


def _anova(tallies: list[Tally]) -> Results:
    from scipy.special import fdtrc

    groups = [tally.moments for tally in tallies]
    whole = functools.reduce(Moments.plus, groups)
    within = np.sum([group.squares for group in groups], axis=0)
    between = np.sum([group.sizes * (group.means - whole.means) ** 2 for group in groups], axis=0)
    count = np.count_nonzero([group.sizes for group in groups], axis=0)
    statistics = (between / (count - 1)) / (within / (whole.sizes - count))
    p_values = np.where(within > 0, fdtrc(count - 1, whole.sizes - count, statistics), np.nan)
    return _results(statistics, between / (between + within), p_values)


def _correlations(matrix: Matrix, column: LabelColumn) -> Results:
    """Pearson's, each over the samples in which the feature is not missing."""
    from scipy.special import stdtr

    if not column.is_numeric and len(column.classes().names) == 2:
        response = np.array([0, 1, np.nan])[column.classes().codes]
    else:
        response = column.numbers()
    items = np.flatnonzero(~np.isnan(response))
    if len(items) < 3 or not np.ptp(response[items]):
        raise TableError(f"{column.source}: column {column.name} must vary over 3 samples or more.")
    centered = np.nan_to_num(response - response[items].mean())
    sizes, means, squares = tally_features(matrix.values, items).moments
    sums, response_squares = centered.sum(), centered @ centered
    if (is_missing := np.isnan(matrix.stored)).any():
        gaps = with_stored(matrix, is_missing.astype(np.float64)).values
        sums, response_squares = sums - centered @ gaps, response_squares - centered**2 @ gaps
        matrix = with_stored(matrix, np.nan_to_num(matrix.stored))
    spread = response_squares - sums**2 / sizes
    is_defined = (squares > 0) & (spread > 1e-12 * (centered @ centered)) & (sizes > 2)
    products = centered @ matrix.values - means * sums
    r = np.where(is_defined, products / np.sqrt(squares * spread), np.nan).clip(-1, 1)
    statistics = r * np.sqrt((sizes - 2) / (1 - r**2))
    return _results(statistics, r, 2 * stdtr(sizes - 2, -np.abs(statistics)))


def _results(statistics: Floats, effects: Floats, p_values: Floats) -> Results:
    q_values = benjamini_hochberg(p_values)
    return {"statistic": statistics, "effect": effects, "p_value": p_values, "q_value": q_values}


def _ranked(matrix: Matrix, results: Results, top: int | None, is_signed: bool = False) -> pa.Table:
    """Markers come by falling statistic, and other results by its size in either direction."""
    strengths = results["statistic"] if is_signed else np.abs(results["statistic"])
    order = np.argsort(-strengths, kind="stable")[:top]
    columns = {name: from_floats(values[order]) for name, values in results.items()}
    return pa.table({"feature": matrix.features.take(from_numbers(order))} | columns)
