"""Random trees, and slow but plain ways to read a tree table."""

import itertools
from collections import defaultdict

import numpy as np
import polars as pl

SCHEMA = {"node": int, "parent": int, "name": str, "length": float, "support": float}


def random_tree(leaves, seed, most_children=2):
    """Nodes are numbered in no order. Every inner branch has a support of its own."""
    random = np.random.default_rng(seed)
    tops, parents = list(range(leaves)), {}
    for node in itertools.count(leaves):
        if len(tops) == 1:
            break
        for _ in range(min(random.integers(2, most_children + 1), len(tops))):
            parents[tops.pop(random.integers(len(tops)))] = node
        tops.append(node)
    numbers = (3 * random.permutation(node)).tolist()
    rows = [
        (numbers[n], numbers[parents[n]], f"t{n}" if n < leaves else None, random.uniform(0.1, 1))
        for n in parents
    ]
    rows = [(*row, None if row[2] else float(row[0])) for row in rows]
    return pl.DataFrame([(numbers[-1], None, None, None, None), *rows], SCHEMA, orient="row")


def ladder(leaves):
    inner = np.arange(leaves - 1)
    return pl.DataFrame(
        {
            "node": np.arange(2 * leaves - 1),
            "parent": [None, *inner[:-1].tolist(), *inner.tolist(), leaves - 2],
            "name": [None] * (leaves - 1) + [f"t{leaf}" for leaf in range(leaves)],
            "length": 1.0,
        }
    )


def clades(tree):
    """The leaves under each node."""
    parents, below = dict(tree.select("node", "parent").rows()), defaultdict(frozenset)
    inner = set(parents.values())
    for node, name in tree.select("node", "name").rows():
        above = None if node in inner else node
        while above is not None:
            below[above] |= {name}
            above = parents[above]
    return dict(below)


def splits(tree, column="length", combine=sum, rooted=False):
    """Each split as the side without the first leaf, with the values of its branches combined."""
    below = clades(tree)
    everything, found = max(below.values(), key=len), defaultdict(list)
    for node, value in tree.select("node", column).rows():
        side = below[node]
        if side != everything:
            is_turned = not rooted and min(everything) in side
            found[everything - side if is_turned else side] += [value] * (value is not None)
    return {side: combine(values) if values else None for side, values in found.items()}


def paths(tree):
    """The distance of each pair of leaves."""
    lengths, names = splits(tree), sorted(max(clades(tree).values(), key=len))
    return {
        (a, b): sum(length for side, length in lengths.items() if (a in side) != (b in side))
        for a, b in itertools.combinations(names, 2)
    }


def pairs_table(condensed):
    count = round((2 * len(condensed)) ** 0.5 + 0.5)
    a, b = ([f"t{item}" for item in side] for side in np.triu_indices(count, 1))
    return pl.DataFrame({"a": a, "b": b, "distance": condensed})
