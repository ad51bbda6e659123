"""Modules of features: their eigengenes, merging, and association with traits."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.clustering.hierarchies import heights_of, subtrees
from gfdb.coexpression.correlations import Expression, Profiles, load_profiles
from gfdb.core.clusters import NOISE, clusters_table
from gfdb.core.columns import from_floats, from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map
from gfdb.core.labels import NO_CLASS, Classes, Label, LabelColumn, Labels, load_label, load_labels
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import Columns, Matrix, MatrixTable, Rows, matrix_table
from gfdb.core.names import Speller, numbered
from gfdb.core.pairs import Distances
from gfdb.core.parameters import About, Within
from gfdb.core.schemas import TEXT
from gfdb.core.statistics import benjamini_hochberg
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.ordination.axes import oriented
from gfdb.ordination.spectra import leading_eigenpairs
from gfdb.phylogeny.linkage import dendrogram, linkage_matrix

Modules = Annotated[Labels, About("The features' modules: clusters, or other labels.")]
MergeHeight = Annotated[
    float, Within(0, 2), About("Modules merge if their eigengenes correlate by one minus this.")
]

FILLING_ROUNDS = 10


class Eigengenes(NamedTuple):
    eigengenes: Table
    membership: Table
    variance: Table


@operation()
def eigengenes(
    matrix: Expression,
    modules: Modules,
    *,
    label: Label = None,
    rows: Rows = None,
    columns: Columns = None,
) -> Eigengenes:
    """Sum up each module by the first principal component of its standardised features.

    `eigengenes` is a matrix of samples by modules, named `ME1`, `ME2` and so on; each has length 1,
    and rises with its module's mean. `membership` has every feature's correlation with every
    eigengene (kME), and `variance` the share of each module's that its eigengene explains.

    Example:
        eigengenes(counts, modules)
    """
    loaded, profiles = load_profiles(matrix, "feature", rows, columns)
    return describe_modules(loaded, profiles, _classes(modules, loaded, profiles, label))


def _classes(modules: Table, matrix: Matrix, profiles: Profiles, label: Label) -> Classes:
    """A constant feature belongs to no module."""
    column = load_label(modules, matrix.items, label)
    places = from_numbers(np.arange(len(profiles)), profiles.varies)
    return column._replace(values=column.values.take(places)).classes()


def describe_modules(matrix: Matrix, profiles: Profiles, modules: Classes) -> Eigengenes:
    names = pa.array([f"ME{name}" for name in modules.names.to_pylist()], TEXT)
    summaries = eigengenes_of(profiles, modules.codes)
    with library_threads(1):
        memberships = profiles.correlations(Profiles.of(summaries))
    is_own = modules.indicators() > 0
    explained = np.nansum(is_own * memberships**2, axis=0) / modules.sizes
    membership = _crossed("item", matrix.items, "module", names) | {
        "membership": from_floats(memberships.ravel()),
        "is_own": pa.array(is_own.ravel()),
    }
    variance = {"size": from_numbers(modules.sizes), "explained": from_numbers(explained)}
    return Eigengenes(
        matrix_table(Matrix(matrix.features, names, np.ascontiguousarray(summaries.T))),
        Table.of(membership),
        Table.of({"module": names} | variance),
    )


def _crossed(outer: str, first: pa.Array, inner: str, second: pa.Array) -> dict[str, pa.Array]:
    down, across = np.indices((len(first), len(second))).reshape(2, -1)
    return {outer: Speller(first)(down), inner: Speller(second)(across)}


def eigengenes_of(profiles: Profiles, labels: Ints) -> Floats:
    """A row of mean 0 and length 1 for each label from 0 on, all of which must occur."""
    modules = (profiles[labels == label] for label in range(labels.max() + 1))
    with library_threads(1):
        found = list(parallel_map(_eigengene, modules))
    return np.reshape(found, (-1, profiles.rows.shape[1]))


def _eigengene(module: Profiles) -> Floats:
    """Missing values are filled in from the eigengene itself, by turns."""
    rows = module.rows
    if len(rows) < rows.shape[1]:
        summary = leading_eigenpairs(rows @ rows.T, 1)[1][:, 0] @ rows
    else:
        summary = leading_eigenpairs(rows.T @ rows, 1)[1][:, 0]
    down, across = module.missing.nonzero()
    for _ in range(FILLING_ROUNDS * bool(len(down))):
        loadings = rows @ summary / (summary @ summary)
        rows[down, across] = loadings[down] * summary[across]
        summary = loadings @ rows
        summary = (summary - summary.mean()) / np.linalg.norm(summary)
    summary = oriented(summary[:, None])[:, 0] / np.linalg.norm(summary)
    return -summary if rows.mean(axis=0) @ summary < -1e-9 else summary


@operation()
def merge_modules(
    matrix: Expression,
    modules: Modules,
    *,
    merge_height: MergeHeight = 0.25,
    label: Label = None,
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Merge modules whose eigengenes are alike, by average linkage, until no more merge.

    Example:
        merge_modules(counts, modules, merge_height=0.5)
    """
    loaded, profiles = load_profiles(matrix, "feature", rows, columns)
    labels = _classes(modules, loaded, profiles, label).codes
    return clusters_table(loaded.items, merged(profiles, labels, merge_height))


def merged(profiles: Profiles, labels: Ints, merge_height: float) -> Ints:
    while (count := int(labels.max()) + 1) > 1:
        summaries = eigengenes_of(profiles, labels)
        apart = 1 - (summaries @ summaries.T)[np.triu_indices(count, 1)]
        distances = Distances(numbered(count), apart.clip(0))
        tree = dendrogram(distances.names, linkage_matrix(distances, "average"))
        groups = subtrees(tree, heights_of(tree) > merge_height)
        if groups.max() + 1 == count:
            break
        groups = groups[np.argsort(tree.leaf_names.cast(pa.int64()))]
        labels = np.append(groups, NOISE)[labels]
    return labels


@operation()
def module_traits(
    eigengenes: MatrixTable,
    traits: Labels,
    *,
    label: Annotated[Sequence[str], About("The traits to use; by default, all.")] | None = None,
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Correlate each module's eigengene with each trait of the samples.

    A trait that is text counts as one for each of its classes, named `trait=class`, unless no two
    samples share a class. `samples` is how many have both values, `p_value` is from Student's t,
    and `q_value` is Benjamini and Hochberg's over all rows.

    Args:
        eigengenes: Those from `wgcna` or `eigengenes`. Any matrix will do, to test single features.

    Example:
        module_traits(counts, sheet)
    """
    from scipy.special import betainc

    matrix, modules = load_profiles(eigengenes, "feature", rows, columns)
    sheet = load_labels(traits, matrix.features, label)
    terms = {name: values for column in sheet for name, values in _as_numbers(column).items()}
    if not terms:
        raise TableError(f"{traits.label} has no column of numbers, or of classes.")
    measured = Profiles.of(np.array(list(terms.values())))
    found, counts = modules.correlations(measured).ravel(), modules.shared_counts(measured).ravel()
    p_values = betainc(np.where(counts > 2, counts / 2 - 1, np.nan), 0.5, 1 - found**2)
    q_values, is_known = p_values.copy(), ~np.isnan(p_values)
    q_values[is_known] = benjamini_hochberg(p_values[is_known])
    return Table.of(
        _crossed("module", matrix.items, "trait", pa.array(list(terms), TEXT))
        | {"correlation": from_floats(found), "samples": from_numbers(counts)}
        | {"p_value": from_floats(p_values), "q_value": from_floats(q_values)}
    )


def _as_numbers(trait: LabelColumn) -> dict[str, Floats]:
    if trait.holds_quantities:
        return {trait.name: trait.numbers()}
    classes = trait.classes()
    if classes.sizes.max(initial=0) < 2:
        return {}
    flags = np.where(classes.codes == NO_CLASS, np.nan, classes.indicators().T)
    names = (f"{trait.name}={name}" for name in classes.names.to_pylist())
    return dict(zip(names, flags, strict=True))
