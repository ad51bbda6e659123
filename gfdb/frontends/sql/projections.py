"""Computes a query that only picks columns and calls scalars, without DuckDB.

DuckDB hands Python 2,048 rows at a time and copies them both ways, which takes longer than most
scalars do. Whatever is not plainly such a query is left to it.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from gfdb.core.catalog import scalars
from gfdb.core.columns import repeated
from gfdb.core.errors import OptionError
from gfdb.core.executor import parallel_map, thread_count
from gfdb.core.memory import MEGABYTE
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Table
from gfdb.frontends.scalars import apply_scalar
from gfdb.frontends.sql.tokens import Nodes, at, split

LEAST_PIECE_ROWS = 512
BYTES_FOR_LISTS = 2 * MEGABYTE  # in a piece, since lists are many times the size of their input
LONGEST_CONSTANT = 100  # each row of a piece gets a copy
_LITERAL_KINDS = {"string_const", "numeric_const", "parameter"}
_LITERAL_WORDS = {"true", "false", "null", "-"}


class Computed(NamedTuple):
    type: pa.DataType
    needs: frozenset[str]
    of: Callable[[pa.RecordBatch], pa.Array]


class _NotPlainError(Exception):
    pass


class Projection(NamedTuple):
    """`SELECT items FROM source`, which DuckDB has accepted."""

    items: list[Nodes]
    source: Nodes

    @classmethod
    def of(cls, query: Nodes) -> Projection | None:
        """None unless an item calls a scalar that runs in Python."""
        words = [node.word for node in query]
        if words[:1] == ["select"] and "from" in words:
            selected, source = query[1 : words.index("from")], query[words.index("from") + 1 :]
        elif words[:1] == ["from"] and "select" in words:
            source, selected = query[1 : words.index("select")], query[words.index("select") + 1 :]
        else:
            return None
        items: list[Nodes] = [
            item[:-2] if at(item, len(item) - 2).word == "as" else item
            for item in split(selected, ",")
        ]
        return cls(items, source) if any(map(_is_scalar_call, items)) else None

    def over(self, rows: Table, schema: pa.Schema, value: Callable[[Nodes], Any]) -> Table | None:
        """The result, if it has the types of DuckDB's `schema`. `value` reads a literal."""
        try:
            columns = _Planner(rows, value).columns(self.items)
        except _NotPlainError, OptionError:  # DuckDB may yet cast an option, or have it by row
            return None
        if [column.type for column in columns] != schema.types:
            return None
        by_name = dict(zip(schema.names, columns, strict=True))

        def scan(names: list[str]) -> Batches:
            wanted = [by_name[name] for name in names]
            needed = sorted({name for column in wanted for name in column.needs})
            has_lists = any(pa.types.is_large_list(column.type) for column in wanted)
            return parallel_map(
                lambda piece: pa.record_batch([column.of(piece) for column in wanted], names),
                _pieces(rows.batches(needed or rows.columns[:1]), has_lists),
            )

        return Table(schema, scan, "the query")


class _Planner:
    def __init__(self, rows: Table, value: Callable[[Nodes], Any]) -> None:
        self._value = value
        self._columns = {_folded(field.name): _column(field) for field in rows.schema}
        if len(self._columns) < len(rows.schema):  # DuckDB renames those that differ only in case
            raise _NotPlainError

    def columns(self, items: list[Nodes]) -> list[Computed]:
        columns: list[Computed] = []
        for item in items:
            is_star = len(item) == 1 and item[0].word == "*"
            columns += self._columns.values() if is_star else [self._computed(item)]
        return columns

    def _computed(self, nodes: Nodes) -> Computed:
        if _is_scalar_call(nodes):
            return self._call(nodes)
        if _is_literal(nodes):
            return _constant(self._value(nodes))
        if len(nodes) == 1 and nodes[0].name and _folded(nodes[0].name) in self._columns:
            return self._columns[_folded(nodes[0].name)]
        raise _NotPlainError

    def _call(self, nodes: Nodes) -> Computed:
        declaration = scalars()[nodes[0].word].load()
        positional, named = [], {}
        for argument in split(nodes[1].children, ","):
            is_named = at(argument, 1).word in (":=", "=>")
            given = argument[2:] if is_named else argument
            value = self._value(given) if _is_literal(given) else self._computed(given)
            if is_named:
                named[(argument[0].name or "").lower()] = value
            else:
                positional.append(value)
        options = declaration.bind(positional, named)
        values = [options.pop(name) for name in declaration.column_names]
        inputs = [value if isinstance(value, Computed) else _constant(value) for value in values]
        if not all(i.type in declaration.overloads or pa.types.is_integer(i.type) for i in inputs):
            raise _NotPlainError
        return Computed(
            declaration.result_type,
            frozenset().union(*(one.needs for one in inputs)),
            lambda piece: apply_scalar(declaration, [one.of(piece) for one in inputs], options),
        )


def _folded(name: str) -> bytes:
    """DuckDB ignores the case of ASCII letters only."""
    return name.encode().lower()


def _column(field: pa.Field) -> Computed:
    return Computed(field.type, frozenset([field.name]), lambda piece: piece[field.name])


def _constant(value: Any) -> Computed:
    if not isinstance(value, str) or len(value) > LONGEST_CONSTANT:
        raise _NotPlainError
    return Computed(TEXT, frozenset(), lambda piece: repeated(value, len(piece)))


def _is_literal(nodes: Nodes) -> bool:
    return all(node.kind in _LITERAL_KINDS or node.word in _LITERAL_WORDS for node in nodes)


def _is_scalar_call(nodes: Nodes) -> bool:
    entry = scalars().get(nodes[0].word) if len(nodes) == 2 and nodes[1].is_parentheses else None
    return entry is not None and not entry.load().is_macro


def _pieces(batches: Batches, has_lists: bool) -> Iterator[pa.RecordBatch]:
    """Small at first, so that even a short table keeps all threads busy."""
    done = 0
    for batch in batches:
        most = len(batch) * BYTES_FOR_LISTS // (batch.nbytes + 1) + 1 if has_lists else len(batch)
        while len(batch):
            piece = batch.slice(0, min(max(done // thread_count(), LEAST_PIECE_ROWS), most))
            batch, done = batch.slice(len(piece)), done + len(piece)
            yield piece
