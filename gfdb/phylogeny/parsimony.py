"""The fewest changes that explain an alignment on a given tree, and where they lie."""

from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.alignment.alphabets import Alphabet
from gfdb.alignment.columns import CODES, GAP, Taxa, load_alignment
from gfdb.core.columns import from_numbers, from_rows
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.memory import require_memory
from gfdb.core.parameters import About, Takes
from gfdb.core.schemas import TEXT
from gfdb.core.table import Sequences, Table
from gfdb.core.trees import Tree, TreeTable, load_tree, load_trees
from gfdb.kernels.arrays import Array, Bytes
from gfdb.phylogeny.parsimony_model import Characters, Gaps

Costs = Annotated[
    Table,
    Takes(),
    About(
        "Rows of `a, b, cost` for a parent's letter `a` becoming `b`, or a square table with `a` "
        "in its first column. By default every change costs 1."
    ),
]


class Ancestry(NamedTuple):
    states: Table
    changes: Table


@operation()
def parsimony_score(
    tree: TreeTable,
    alignment: Sequences,
    *,
    costs: Costs | None = None,
    gaps: Gaps | None = None,
    alphabet: Alphabet | None = None,
    by: Taxa | None = None,
) -> Table:
    """Give a tree's `score`: the least cost of changes that explain an alignment.

    An ambiguity code is whichever of its letters costs least. A node with many children is one
    ancestor of them all.

    Args:
        tree: A tree whose leaves are the taxa. With a column `tree`, each gets a row.
        alignment: Aligned DNA or protein.
        alphabet: By default, told from the letters.

    Example:
        parsimony_score(tree, taxa)
    """
    trees = load_trees(tree)
    leaves = next(iter(trees.values())).leaf_names
    characters = Characters.of(load_alignment(alignment, alphabet, by, leaves), gaps, costs)
    names = {"tree": pa.array(trees, TEXT)} if "tree" in tree.columns else {}
    return Table.of(names | {"score": from_numbers(characters.scores(list(trees.values())))})


@operation()
def ancestral_states(
    tree: TreeTable,
    alignment: Sequences,
    *,
    costs: Costs | None = None,
    gaps: Gaps | None = None,
    alphabet: Alphabet | None = None,
    by: Taxa | None = None,
) -> Ancestry:
    """Give each node's sequence in a cheapest history, and the changes on each branch.

    `states` has `node, name, sequence`, and in `possible` the ambiguity codes for the letters of
    all equally cheap histories. `changes` has `node, name, position, from_state, to_state` for the
    branch above that node, and `certain` where all those histories have the very same change.

    Args:
        tree: A tree whose leaves are the taxa. A node without a name is called `node1` and so on.
        alignment: Aligned DNA or protein.
        alphabet: By default, told from the letters.

    Example:
        ancestral_states(tree, taxa)
    """
    loaded = load_tree(tree)
    aligned = load_alignment(alignment, alphabet, by, loaded.leaf_names)
    characters = Characters.of(aligned, gaps, costs)
    size = len(loaded) * characters.alignment.letters.shape[1]
    require_memory(6 * size, "holding every node's sequence", "Use fewer taxa or columns.")
    chosen, possible = _reconstruct(characters, loaded)
    numbers = from_numbers(loaded.numbers)
    names = pc.coalesce(loaded.names, pc.utf8_replace_slice(numbers.cast(TEXT), 0, 0, "node"))
    states = {"node": numbers, "name": names}
    sequences = {"sequence": from_rows(chosen), "possible": from_rows(possible)}

    nodes, columns = np.nonzero(chosen != chosen[loaded.parents.clip(0)])
    before, after = (loaded.parents[nodes], columns), (nodes, columns)
    is_certain = (possible[before] == chosen[before]) & (possible[after] == chosen[after])
    changes = {name: values.take(from_numbers(nodes)) for name, values in states.items()} | {
        "position": from_numbers(columns + 1),
        "from_state": from_rows(chosen[before][:, None]),
        "to_state": from_rows(chosen[after][:, None]),
        "certain": from_numbers(is_certain.view(np.uint8)).cast(pa.bool_()),
    }
    return Ancestry(Table.of(states | sequences), Table.of(changes))


def _reconstruct(characters: Characters, tree: Tree) -> tuple[Bytes, Bytes]:
    """Each node's letters in one cheapest history, and the codes for those in any."""
    patterns, letters = characters.patterns, np.frombuffer(characters.states.encode(), np.uint8)
    chosen, possible = np.empty((2, len(tree), len(patterns.weights)), np.uint8)
    for part in characters.histories(tree):
        if np.isinf(part.scores).any():
            column = np.argmax(patterns.of_column == part.patterns.start + part.scores.argmax())
            raise TableError(
                f"{characters.alignment.label}: every history of position {column + 1} needs a "
                "change whose cost is infinite."
            )
        codes = letters.take(part.chosen)
        chosen[:, part.patterns] = codes.T
        is_open = part.possible & (part.possible - 1) > 0
        codes[is_open] = _ambiguity_codes(characters, part.possible[is_open])
        possible[:, part.patterns] = codes.T
    # Any letter would do for a column of gaps, and none has any evidence.
    is_empty = (patterns.letters == GAP).all(axis=0) & (not characters.with_gap)
    chosen[:, is_empty] = possible[:, is_empty] = GAP
    return chosen.take(patterns.of_column, 1), possible.take(patterns.of_column, 1)


def _ambiguity_codes(characters: Characters, sets: Array) -> Bytes:
    """The narrowest code that covers each set; `?` for a letter or a gap."""
    codes, meanings = np.full(len(sets), ord("?"), np.uint8), CODES[characters.alignment.alphabet]
    for code in sorted(meanings, key=lambda code: -len(meanings[code])):
        codes[sets & ~characters.sets[ord(code)] == 0] = ord(code)
    return codes
