"""Trees in Newick. Neither reading nor writing recurses, so a tree may be of any depth."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.errors import FormatError, TableError, excerpt
from gfdb.core.memory import require_memory
from gfdb.core.parameters import Paths
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Table
from gfdb.core.trees import Tree, load_trees, tree_table, trees_table
from gfdb.formats.files import NEWICK, find_files, read_text, sample_names, shown

BYTES_PER_NODE, BYTES_PER_TREE = 200, 1000
_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
SUPPORT_LABEL = rf"^(?:{_NUMBER}/)*({_NUMBER})$"  # as `95`, or `87.5/93` from two tests
_GAP = r"\s*+(?:\[[^]]*+]\s*+)*+"
_QUOTED = r"""'(?:[^']|'')*+'|"(?:[^"]|"")*+\""""
_PLAIN = r"""[^][(),:;'"\s][^][(),:;\n]*+"""
# A node's label and length, and the mark that ends them. It matches anywhere, if only nothing.
_STEP = re.compile(
    rf"(?:{_GAP}({_QUOTED}|{_PLAIN}))?+({_GAP}(?::{_GAP}({_NUMBER})?+{_GAP})?+)([(),;]|\Z)?"
)
_SUPPORT_LABEL = re.compile(SUPPORT_LABEL)
_SUPPORT_NOTE = re.compile(rf"(?:\[|[&,]support=|:B=)({_NUMBER})[],:]")
_DECIMAL_COMMA = re.compile(r"[0-9]+(?:[eE][-+]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r"""[][(),:;'"\s]|^$""")


class _Nodes(NamedTuple):
    """In the order in which they open, which is preorder."""

    parents: list[int]
    names: list[str | None]
    lengths: list[float]
    supports: list[float]

    def add(self, parent: int) -> int:
        self.parents.append(parent)
        self.names.append(None)
        self.lengths.append(math.nan)
        self.supports.append(math.nan)
        return len(self.parents) - 1

    def tree(self) -> Tree:
        parents, lengths, supports = map(np.array, (self.parents, self.lengths, self.supports))
        numbers = np.arange(1, len(parents) + 1)
        return Tree(parents, pa.array(self.names, TEXT), lengths, supports, numbers)


@operation()
def read_newick(source: Paths) -> Table:
    """Read trees in Newick format.

    Underscores stay as they are. A number in place of an inner node's name is its support; a label
    such as `87.5/93` is kept as the name, and its last number is the support. Comments are left
    out, except for supports in them. Several trees get the column `tree`.

    Args:
        source: Files, globs or folders; plain or compressed.

    Example:
        read_newick('tree.nwk')
    """
    return newick_table(find_files(source, [NEWICK]), "the tree")


def newick_table(files: list[Path], label: str) -> Table:
    trees = {}
    for file, stem in zip(files, sample_names(files), strict=True):
        own = list(_parse(read_text(file), file))
        for number, tree in enumerate(own, 1):
            parts = [stem] * (len(files) > 1) + [str(number)] * (len(own) > 1)
            trees["/".join(parts)] = tree
    if len(trees) > 1:
        return replace(trees_table(trees), label=label)
    rows = tree_table(*trees.values()).collect() if trees else kinds()["tree"].schema.empty_table()
    return Table.of(rows, label=label)


def _parse(text: str, path: Path) -> Iterator[Tree]:
    def fault(at: int, message: str) -> FormatError:
        line = text.count("\n", 0, min(at, len(text.rstrip()))) + 1
        return FormatError(f"{shown(path)}, line {line}: {message}")

    if text.lstrip()[:6].upper() == "#NEXUS":
        raise fault(0, "this is NEXUS, not Newick. Export the tree as Newick.")
    size = BYTES_PER_NODE * sum(map(text.count, "(,")) + BYTES_PER_TREE * text.count(";")
    require_memory(size, f"reading the trees of {shown(path)}", "Split the file.")
    nodes = _Nodes([], [], [], [])
    node, is_leaf, is_after_integer = nodes.add(-1), True, False
    for step in _STEP.finditer(text):
        label, rest, length, mark = step.groups()
        if mark == "(" and is_leaf and not label and not length:
            node = nodes.add(node)
            continue
        if mark in (None, "("):
            at = step.end() if mark is None else step.start(1 if label else 4)
            raise fault(at, _unexpected(text[at : at + 40], is_leaf or mark is None))
        if is_after_integer and label and not length and _DECIMAL_COMMA.fullmatch(label):
            raise fault(step.start(), "lengths have decimal commas; Newick needs points.")
        is_after_integer = mark == "," and length is not None and length.lstrip("-").isdigit()
        if length:
            nodes.lengths[node] = float(length)
        if label:
            nodes.names[node], nodes.supports[node] = _name_and_support(label.rstrip(), is_leaf)
        if "[" in rest and (note := _SUPPORT_NOTE.search(rest)):
            nodes.supports[node] = float(note[1])
        if (mark in (",", ")")) == (node == 0):
            raise fault(step.end() - 1, _unbalanced(nodes, node, mark))
        if mark == ",":
            node, is_leaf = nodes.add(nodes.parents[node]), True
        elif mark == ")":
            node, is_leaf = nodes.parents[node], False
        else:
            if is_leaf and label and not mark:
                raise fault(step.start(1), _unexpected(label, True))
            if label or not is_leaf:
                yield nodes.tree()
            nodes = _Nodes([], [], [], [])
            node, is_leaf = nodes.add(-1), True


def _name_and_support(label: str, is_leaf: bool) -> tuple[str | None, float]:
    if (quote := label[0]) in "'\"":
        return label[1:-1].replace(2 * quote, quote), math.nan
    if not is_leaf and (numbers := _SUPPORT_LABEL.match(label)):
        return label if "/" in label else None, float(numbers[1])
    return label, math.nan


def _unexpected(text: str, is_within_tree: bool) -> str:
    if text[0] in "'\"[":
        return f"the {'comment' if text[0] == '[' else 'quote'} at {excerpt(text)} is never closed."
    if not is_within_tree:
        return f"a comma or a semicolon is missing before {excerpt(text)}."
    return (
        f"Newick cannot have {excerpt(text)} here. A tree looks like (A:0.1,(B:0.2,C:0.3):0.4); "
        "and a name with any of ()[]:;, needs single quotes."
    )


def _unbalanced(nodes: _Nodes, node: int, mark: str) -> str:
    if not node:
        return f"the parentheses do not balance: {mark!r} lies outside them all."
    depth = 0
    while node:
        node, depth = nodes.parents[node], depth + 1
    return f"the parentheses do not balance: the tree ends with {depth:,} still open."


def newick_text(table: Table) -> Iterator[bytes]:
    """A line for each tree. What `read_newick` makes of it is the same tree."""
    for tree in load_trees(table).values():
        if np.isinf(tree.lengths).any() or np.isinf(tree.supports).any():
            raise TableError(f"{tree.label} has infinite numbers, which Newick cannot hold.")
        yield "".join(_pieces(tree)).encode()


def _pieces(tree: Tree) -> Iterator[str]:
    parents, is_leaf = tree.parents.tolist(), tree.is_leaf.tolist()
    values = tree.names.to_pylist(), tree.lengths.tolist(), tree.supports.tolist()
    labels = list(map(_label, *values, is_leaf, strict=True))
    for node, next_parent in enumerate([*parents[1:], -1]):
        if not is_leaf[node]:
            yield "("
            continue
        yield labels[node]
        above = parents[node]
        while above != next_parent:
            yield ")" + labels[above]
            above = parents[above]
        yield "," if above >= 0 else ";\n"


def _label(name: str | None, length: float, support: float, is_leaf: bool) -> str:
    """Support is an inner node's label; where a name has that place, it is a comment."""
    number = "" if math.isnan(support) else repr(support).removesuffix(".0")
    if name is None:
        label, is_told = ("", False) if is_leaf else (number, True)
    else:
        read = (name, math.nan) if _NEEDS_QUOTES.search(name) else _name_and_support(name, is_leaf)
        is_told = read == (name, support) and bool(number)
        is_plain = is_told or (not _NEEDS_QUOTES.search(name) and math.isnan(read[1]))
        label = name if is_plain else "'" + name.replace("'", "''") + "'"
    note = f"[&support={number}]" if number and not is_told else ""
    return label + note + ("" if math.isnan(length) else f":{length!r}")
