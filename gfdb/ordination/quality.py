"""How well a map keeps the neighbours and distances of what it was made from."""

import numpy as np

from gfdb.core.columns import from_floats, from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError
from gfdb.core.executor import parallel_map
from gfdb.core.matrices import By, Columns, MatrixTable, Rows, load_matrix
from gfdb.core.names import places_of
from gfdb.core.parameters import Count, Seed
from gfdb.core.table import Table
from gfdb.distance.metrics import BLOCK_CELLS, STRIP_ROWS
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Flags, Floats, Ints
from gfdb.ordination.coordinates import load_items, names_of
from gfdb.ordination.neighbors import neighbors_in
from gfdb.ordination.spaces import space_of

CONSTANT = 1e-12  # distances that vary by less than this share have no correlation


@operation()
def embedding_quality(
    points: DistancesOrPoints,
    embedding: MatrixTable,
    *,
    neighbors: Count | None = None,
    max_items: Count = 5000,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Score a map against the points that it was made from; 1 is perfect.

    `trustworthiness` falls as items that are neighbours in the map rank farther apart in the
    points, and is about 0.5 by chance. `neighbor_recall` is the share of the map's neighbours that
    are true ones. `distance_correlation` is Pearson's, between the two distances of each pair.

    Args:
        points: A matrix, an embedding, or distances.
        embedding: A map of the same items.
        neighbors: How many of each item's to look at: fewer than half of the items. The default
            is 15, or as many as that allows.
        max_items: Of more items, a sample of this size is scored, each still against all others.
        seed: Seeds that sample.

    Example:
        embedding_quality(counts, points)
    """
    items, mapped = load_items(points, by, rows, columns), load_matrix(embedding).at_least(3)
    places_of(names_of(items), mapped.items, f"{mapped.label} lacks the items")
    places_of(mapped.items, names_of(items), f"{items.label} lacks the items")
    count = len(mapped.items)
    most = (count - 1) // 2
    each = neighbors or min(15, most)
    if each > most:
        raise OptionError(f"neighbors must be at most {most} for {count} items, not {each}.")
    original, shown = space_of(items, metric), space_of(mapped, "euclidean")
    scored = np.sort(np.random.default_rng(seed).permutation(count)[:max_items])
    nearest, everyone = neighbors_in(shown, each, "exact").indices, np.arange(count)

    def score(some: Ints) -> tuple[Ints, Floats]:
        block = original.between(some, everyone)
        moments = _moments(block[:, scored], shown.between(some, scored), some[:, None] != scored)
        wanted = np.take_along_axis(block, nearest[some], axis=1)
        block[np.arange(len(some)), some] = -1
        block.sort(axis=1)
        return np.array([*map(np.searchsorted, block, wanted, strict=True)]), moments

    height = min(STRIP_ROWS, BLOCK_CELLS // count + 4)
    parts = list(parallel_map(score, np.array_split(scored, len(scored) // height + 1)))
    excess = np.maximum(np.concatenate([ranks for ranks, _ in parts]) - each, 0)
    scores = {
        "trustworthiness": 1 - 2 * excess.mean() / (2 * count - 3 * each - 1),
        "neighbor_recall": (excess == 0).mean(),
        "distance_correlation": _correlation(np.array([moments for _, moments in parts])),
    }
    sizes = {"items": len(scored), "neighbors": each}
    return Table.of(
        {name: from_floats(np.array([value])) for name, value in scores.items()}
        | {name: from_numbers(np.array([value])) for name, value in sizes.items()}
    )


def _moments(first: Floats, second: Floats, is_pair: Flags) -> Floats:
    """The number of pairs, two means, and the four sums of products about those."""
    both = np.array([first[is_pair], second[is_pair]])
    means = both.sum(axis=1) / max(both.shape[1], 1)
    both -= means[:, None]
    return np.array([both.shape[1], *means, *np.einsum("ik,jk", both, both).ravel()])


def _correlation(moments: Floats) -> float:
    counts, means = moments[:, :1], moments[:, 1:3]
    overall = (counts * means).sum(axis=0) / max(counts.sum(), 1)
    offsets = means - overall
    sums = moments[:, 3:].sum(axis=0).reshape(2, 2) + np.einsum("ki,kj", counts * offsets, offsets)
    spreads = np.sqrt(sums.diagonal())
    if (spreads <= CONSTANT * overall * np.sqrt(counts.sum())).any():
        return np.nan
    return float(np.clip(sums[0, 1] / spreads.prod(), -1, 1))
