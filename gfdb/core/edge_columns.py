"""Which columns of a table are the ends and the weights of edges."""

import re

import pyarrow as pa

from gfdb.core.errors import TableError, listing
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table

# What other programs call the columns, in lower case and without punctuation.
_ENDS = [
    ("a", "b"),
    ("from", "to"),
    ("source", "target"),
    ("src", "dst"),
    ("fromnode", "tonode"),
    ("fromnodeid", "tonodeid"),
    ("query", "target"),
    ("bait", "prey"),
    ("regulator", "target"),
    ("tf", "target"),
    *(
        (stem + one, stem + other)
        for stem in ("node", "gene", "protein", "interactor")
        for one, other in ("12", "ab")
    ),
]
_WEIGHTS = ("weight", "weights", "strength", "combinedscore", "score", "similarity", "correlation")
_OTHERS = {"item", "feature", *_WEIGHTS}
NOT_NODES = ("sample", "row", "column_1", "")  # the last three are row numbers from R and pandas


def _plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column.lower())


def named_ends(columns: list[str]) -> tuple[str, str] | None:
    """The two columns whose names say that they are an edge's ends."""
    found = {_plain(column): column for column in reversed(columns)}
    return next(((found[a], found[b]) for a, b in _ENDS if a in found and b in found), None)


def weight_column(table: Table) -> str | None:
    numeric = (field.name for field in table.schema if field.type != TEXT or field.name == "weight")
    found = {_plain(column): column for column in numeric}
    return next((found[name] for name in _WEIGHTS if name in found), None)


def is_edges(table: Table) -> bool:
    """Whether its columns show that it is edges, and neither distances nor a wide matrix."""
    if table.columns[:1] in (["item"], ["feature"]) or not (ends := named_ends(table.columns)):
        return False
    if all(pa.types.is_floating(table.schema.field(end).type) for end in ends):
        return False
    return "distance" not in table.columns or weight_column(table) is not None


def end_columns(table: Table) -> tuple[str, str]:
    """Where no names tell the ends, they are the first two columns, if those are of one type."""
    if named := named_ends(table.columns):
        return named
    fields = [field for field in table.schema if field.name not in NOT_NODES]
    names, types = [field.name for field in fields[:2]], [field.type for field in fields[:2]]
    # More columns of numbers, or a name before them, would be a matrix.
    leading = [*table.schema.types[:1], *types]
    are_numbers = 2 <= len(fields) <= 3 and all(map(pa.types.is_integer, leading))
    if (types == [TEXT, TEXT] or are_numbers) and not {*map(_plain, names)} & _OTHERS:
        return names[0], names[1]
    raise TableError(
        f"{table.label} has no columns a and b, as an edges table has, and does not start with two "
        f"columns of nodes. Its columns are {listing(table.columns, 12)}."
    )
