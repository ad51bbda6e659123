"""The suffix array and the suffix tree as tables."""

from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_rows, slices
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.parameters import Natural
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Queries, Table
from gfdb.index.alphabets import UPPER_CASE, translated
from gfdb.index.collection import collect, with_end_marks
from gfdb.index.results import in_pieces, spread
from gfdb.index.suffix_sorting import check_room, gathered, lcp_array, sort_suffixes
from gfdb.kernels.arrays import Array, Bytes
from gfdb.kernels.index.tree import find_parents, list_nodes

MOST_TRIE_NODES = 10_000_000
TREE_BYTES_PER_LETTER = 128
TREE_SCHEMA = pa.schema(
    dict.fromkeys(["node", "parent"], pa.int64())
    | {"label": TEXT}
    | dict.fromkeys(["length", "depth", "leaves"], pa.int64())
    | {"sample": TEXT, "chrom": TEXT, "position": pa.int64()}
)


def _order_and_lcp(text: Bytes, ignore_case: bool) -> tuple[Array, Array]:
    text = translated(text, UPPER_CASE) if ignore_case else text
    order = sort_suffixes(text)
    return order, lcp_array(text, order)


@operation()
def suffix_array(sequences: Queries, *, ignore_case: bool = True) -> Table:
    """Sort all suffixes of some sequences, with their common prefixes and Burrows-Wheeler letters.

    A suffix stops at the end of its sequence, and equal ones go by sample and name. The empty
    suffixes, one past each sequence's end, come first.

    Args:
        sequences: DNA, protein or any ASCII text without `$`.
        ignore_case: Whether `a` sorts as `A`. The column `bwt` keeps the case either way.

    Example:
        suffix_array(genes)
    """
    layout, text = collect(sequences)
    order, lcp = _order_and_lcp(text, ignore_case)
    before = np.roll(with_end_marks(text), 1)

    def columns(rows: slice) -> list[Any]:
        ranks, letters = np.arange(rows.start + 1, rows.stop + 1), gathered(before, order[rows])
        return [ranks, *layout.describe(order[rows]), lcp[rows], from_rows(letters[:, None])]

    return in_pieces(kinds()["suffix_array"].schema, len(order), columns)


@operation()
def suffix_tree(
    sequences: Queries, *, compact: bool = True, max_label: Natural = 50, ignore_case: bool = True
) -> Table:
    """Give the suffix tree of some sequences, a row per node, in preorder from the root.

    `label` is the text on the edge from the `parent`, and `length` its full length; `$` ends each
    suffix. The path from the root spells `depth` letters, which occur `leaves` times: once at
    `sample`, `chrom` and `position`.

    Args:
        sequences: DNA, protein or any ASCII text without `$`.
        compact: If false, the trie, with one letter on each edge and at most 10 million nodes.
        max_label: How much of a label to show, since in full they grow as the text's square.
        ignore_case: Whether `a` and `A` are one letter.

    Example:
        suffix_tree(genes)
    """
    layout, text = collect(sequences)
    if not len(text):
        return Table.of(TREE_SCHEMA.empty_table())
    check_room(len(text), TREE_BYTES_PER_LETTER)
    order, lcp = _order_and_lcp(text, ignore_case)
    nodes = np.empty((4, 2 * len(text)), np.int64)
    suffix_lengths = layout.starts[layout.rows_at(order) + 1] - order
    root = list_nodes(lcp, suffix_lengths, *nodes[:3])
    first_ranks, depths, leaves, parents = (column[root:] for column in nodes)
    find_parents(first_ranks, leaves, parents)

    if not compact:
        steps = np.maximum(depths - depths[parents], 1)
        if steps.sum() > MOST_TRIE_NODES:
            raise TableError(
                f"the trie of {sequences.label} has {steps.sum():,} nodes, over the limit of "
                f"{MOST_TRIE_NODES:,}. Take a shorter text, or the compact tree."
            )
        edges, step = spread(steps)
        parents = np.where(step, np.arange(len(edges)), steps.cumsum()[parents][edges]) - 1
        depths = (depths - steps + 1)[edges] + step
        first_ranks, leaves = first_ranks[edges], leaves[edges]
    shown = with_end_marks(text)

    def columns(rows: slice) -> list[Any]:
        node = np.arange(rows.start, rows.stop)
        starts, above = order[first_ranks[rows]], depths[parents[rows]]
        lengths = depths[rows] - above
        labels = slices(shown, starts + above, np.minimum(lengths, max_label))
        parent = pa.array(parents[rows] + 1, mask=node == 0)
        edge = [node + 1, parent, labels, lengths]
        return [*edge, depths[rows], leaves[rows], *layout.describe(starts)]

    return in_pieces(TREE_SCHEMA, len(depths), columns)
