"""Support for a tree's branches from resampled data (Felsenstein 1985)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc

from gfdb.alignment.columns import Item, load_alignment
from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, log
from gfdb.core.executor import parallel_map
from gfdb.core.pairs import Distances
from gfdb.core.parameters import Rounds, Seed
from gfdb.core.progress import tracked
from gfdb.core.table import Table
from gfdb.core.trees import Tree, TreeTable, load_tree, tree_table, trees_table
from gfdb.distance.items import Compared, ItemKind
from gfdb.distance.resampling import resampled_distances
from gfdb.distance.sketches import WordLength
from gfdb.phylogeny.editing import has_support_label
from gfdb.phylogeny.linkage import upgma_tree
from gfdb.phylogeny.neighbor_joining import joined_tree
from gfdb.phylogeny.splits import Splits
from gfdb.store.spill import rereadable

RATCHET_ROUNDS = 5  # of a replicate's search: its errors are small beside those of resampling
NO_LENGTH = 1e-12  # a branch within this share of the whole tree's length only settles a tie


class Bootstrap(NamedTuple):
    tree: Table
    replicates: Table


@operation()
def bootstrap(
    sequences: Compared,
    *,
    tree: TreeTable | None = None,
    builder: Literal["neighbor_joining", "upgma", "parsimony"] = "neighbor_joining",
    method: Literal["p", "jc69", "k80", "mash", "jaccard", "js", "sqrt_js"] | None = None,
    k: WordLength | None = None,
    by: ItemKind | None = None,
    replicates: Rounds = 100,
    seed: Seed = 0,
) -> Bootstrap:
    """Give a tree whose branches have bootstrap support, and the trees of the replicates.

    Each replicate draws an alignment's columns with replacement, or k-mers where the method uses
    those. `support` is the percentage of their trees that have a branch's split. A branch of no
    length counts for nothing, so identical sequences get no support for any order among them.

    Args:
        sequences: A multiple alignment; or for k-mers, whatever `sequence_distances` takes.
        tree: The tree to give the support of. By default it is built from all the data.
        builder: How trees are built. `parsimony` needs an alignment, and no method.
        method: The distance, as in `sequence_distances`. By default `jc69` for one sequence of each
            taxon, all equally long, and otherwise `mash`.
        replicates: How many times to resample.
        seed: The random seed.

    Example:
        bootstrap(taxa, replicates=3)
    """
    given = load_tree(tree) if tree else None
    if builder == "parsimony":
        if method or k:
            raise OptionError("bootstrap: parsimony takes no distances, so neither method nor k.")
        shortest, drawn = _parsimony_trees(sequences, by, replicates, seed)
        main = given or shortest()
    else:
        build = upgma_tree if builder == "upgma" else joined_tree
        if not method:
            sequences = sequences if sequences.samples() else rereadable(sequences)
            method = _usual_method(sequences, by, k)
        whole, resampled = resampled_distances(sequences, method, k, by, replicates, seed)
        drawn = parallel_map(
            lambda one: build(_shuffled(one[1], seed, one[0])), enumerate(resampled)
        )
        main = given or build(replace(whole(), label=sequences.label))
    # Only UPGMA finds a root, and only its own tree is known to have one.
    splits, trees = Splits(main, rooted=builder == "upgma" and not given), {}
    keys, found = splits.keys(main), []
    for number, one in enumerate(tracked(drawn, "resampling", replicates), 1):
        trees[str(number)] = one = replace(one, label=sequences.label)
        is_real = ~(one.lengths <= NO_LENGTH * np.nansum(one.lengths))
        found.append(np.asarray(pc.is_in(keys, splits.keys(one).filter(is_real))))
    supports = np.where(splits.is_telling(main), 100 * np.sum(found, 0) / replicates, np.nan)
    names = main.names.take(from_numbers(np.arange(len(main)), ~has_support_label(main)))
    return Bootstrap(tree_table(replace(main, names=names, supports=supports)), trees_table(trees))


def _usual_method(sequences: Table, by: Item | None, k: int | None) -> Literal["jc69", "mash"]:
    if k or not _is_aligned(sequences, by):
        return "mash"
    log.info("the sequences are equally long, so they count as aligned; if not, set method.")
    return "jc69"


def _is_aligned(sequences: Table, by: Item | None) -> bool:
    if "sequence" not in sequences.columns or {"quality", "fragment"} & {*sequences.columns}:
        return False
    lengths, samples, rows = set(), set(), 0
    columns = "sample", "sequence"
    for batch in sequences.require("sequences", *columns).batches(columns):
        lengths.update(pc.binary_length(batch[1]).unique().to_pylist())
        samples.update(batch[0].unique().to_pylist())
        rows += len(batch)
        if len(lengths) > 1:
            return False
    return len(samples) == rows or by == "sequence" or (len(samples) == 1 and not by)


def _shuffled(distances: Distances, seed: int, replicate: int) -> Distances:
    """Ties go by the order of the items, which must favour no split in all replicates."""
    order = np.random.default_rng([seed, replicate, 1]).permutation(len(distances.names))
    condensed = distances.square()[np.ix_(order, order)][np.triu_indices(len(order), 1)]
    return Distances(distances.names.take(from_numbers(order)), condensed, distances.label)


def _parsimony_trees(
    sequences: Table, by: Item | None, replicates: int, seed: int
) -> tuple[Callable[[], Tree], Iterator[Tree]]:
    """The search that `parsimony_tree` makes, and the trees of the replicates."""
    from gfdb.phylogeny.parsimony_model import Characters
    from gfdb.phylogeny.parsimony_search import ITERATIONS, RESTARTS, TreeSearch

    characters = Characters(load_alignment(sequences, by=by))
    search, weights = TreeSearch(characters), characters.patterns.weights

    def replicate(number: int) -> Tree:
        random = np.random.default_rng([seed, number])
        drawn = random.multinomial(weights.sum(), weights / weights.sum())
        return search.shortest(drawn, iterations=RATCHET_ROUNDS, seed=int(random.integers(1 << 62)))

    def shortest() -> Tree:
        return search.shortest(restarts=RESTARTS, iterations=ITERATIONS, seed=seed)

    return shortest, parallel_map(replicate, range(replicates))
