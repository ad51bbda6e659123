"""Weighted gene co-expression network analysis (Langfelder and Horvath 2008), in one block."""

from typing import NamedTuple

import numpy as np

from gfdb.clustering.dynamic_cut import DeepSplit, dynamic_hybrid
from gfdb.clustering.hierarchies import heights_of
from gfdb.coexpression.correlations import Expression, Profiles, load_profiles
from gfdb.coexpression.modules import MergeHeight, describe_modules, eigengenes_of, merged
from gfdb.coexpression.networks import (
    USUAL_POWERS,
    Power,
    Signed,
    fits_by_power,
    overlap_distances,
    soft_weights,
)
from gfdb.core.clusters import NOISE, clusters_table, ranked
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, log
from gfdb.core.labels import Classes
from gfdb.core.matrices import Columns, Matrix, Rows
from gfdb.core.names import numbered, places_of, shown_names
from gfdb.core.pairs import Distances
from gfdb.core.parameters import Count
from gfdb.core.table import Table
from gfdb.core.trees import tree_table
from gfdb.kernels.arrays import Flags, Ints
from gfdb.phylogeny.linkage import dendrogram, linkage_matrix

# The settings of the standard tutorial.
GOOD_FIT, TOP_HEIGHT, LEAST_SAMPLES = 0.8, 0.995, 4
CORE_MEMBERSHIP, LEAST_MEMBERSHIP, CORE_SHARE = 0.5, 0.3, 1 / 3


class Network(NamedTuple):
    modules: Table
    eigengenes: Table
    membership: Table
    tree: Table


@operation()
def wgcna(
    matrix: Expression,
    *,
    power: Power | None = None,
    min_module_size: Count = 30,
    merge_height: MergeHeight = 0.25,
    deep_split: DeepSplit = 2,
    signed: Signed = False,
    rows: Rows = None,
    columns: Columns = None,
) -> Network:
    """Find modules of features that rise and fall together, by WGCNA.

    `modules` is a clusters table, with NULL for unassigned features and the `power` that was used.
    `eigengenes` and `membership` are as from the operation `eigengenes`, and `tree` is the
    dendrogram that was cut.

    Args:
        power: Of the soft adjacency. By default, the first whose scale-free fit passes 0.8.
        min_module_size: The fewest features in a module.

    Example:
        wgcna(counts, power=6, min_module_size=5)
    """
    loaded, profiles = load_profiles(matrix, "feature", rows, columns)
    is_usable = _usable(loaded, profiles)
    usable, names = profiles[is_usable], loaded.take(is_usable).items
    power = power or _chosen_power(usable, signed)
    distances = Distances(names, overlap_distances(soft_weights(usable, power, signed)))
    tree = dendrogram(names, linkage_matrix(distances, "average"))
    items = places_of(tree.leaf_names, names, "")
    branches = dynamic_hybrid(
        tree, heights_of(tree), items, distances, min_module_size, deep_split, TOP_HEIGHT
    )
    labels = np.full(len(profiles), NOISE)
    cores = ranked(_trimmed(usable, branches, min_module_size, signed))
    labels[is_usable] = merged(usable, cores, merge_height)
    if (labels := ranked(labels)).max() == NOISE:
        log.warning(f"wgcna found no module of {min_module_size} features or more.")
    described = describe_modules(loaded, profiles, Classes(numbered(int(labels.max()) + 1), labels))
    modules = clusters_table(loaded.items, labels, power=np.full(len(labels), float(power)))
    return Network(modules, *described[:2], tree_table(tree))


def _usable(matrix: Matrix, profiles: Profiles) -> Flags:
    present = (~profiles.missing).sum(axis=1)
    is_usable: Flags = (
        profiles.varies & (2 * present > matrix.shape[1]) & (present >= LEAST_SAMPLES)
    )
    if np.count_nonzero(is_usable) < 3:
        raise TableError(
            f"wgcna needs 3 features that vary over {LEAST_SAMPLES} samples or more, "
            f"and {matrix.label} has {np.count_nonzero(is_usable)}."
        )
    if not is_usable.all():
        unfit = shown_names(matrix.take(~is_usable).items)
        log.info(f"these features are constant or half missing, and stay unassigned: {unfit}.")
    return is_usable


def _chosen_power(profiles: Profiles, signed: bool) -> float:
    fits = fits_by_power(profiles, USUAL_POWERS, signed)
    for power, fit in zip(fits["power"], fits["fit"], strict=True):
        if fit > GOOD_FIT:
            log.info(f"the power is {power:g}, with a scale-free fit of {fit:.2f}.")
            return float(power)
    # The method's authors advise 9 for under 20 samples, down to 6 for 40 or more.
    advised = int(np.clip(10 - profiles.rows.shape[1] // 10, 6, 9)) * (1 + signed)
    log.warning(
        f"no power has a scale-free fit over {GOOD_FIT} (the best is {fits['fit'].max():.2f}), "
        f"so it is {advised}, as is usual for this many samples. Look for a batch effect."
    )
    return advised


def _trimmed(profiles: Profiles, labels: Ints, min_size: int, signed: bool) -> Ints:
    """Without features that hardly follow their eigengene, and modules that have no core."""
    labels = labels.copy()
    for label, summary in enumerate(eigengenes_of(profiles, labels)):
        members = np.flatnonzero(labels == label)
        memberships = profiles[members].correlations(Profiles.of(summary[None]))[:, 0]
        memberships = memberships if signed else np.abs(memberships)
        stays = memberships >= LEAST_MEMBERSHIP
        has_core = np.count_nonzero(memberships > CORE_MEMBERSHIP) >= CORE_SHARE * min_size
        labels[members[~stays] if has_core and stays.sum() >= min_size else members] = NOISE
    return labels
