"""The relation of a query that only names a call."""

from typing import Any

import duckdb

from gfdb.core.table import Table
from gfdb.frontends.frames import from_frame, remember_origin, to_frame


class _OfOneCall(duckdb.DuckDBPyRelation):
    """Gives polars the call's own rows, of which DuckDB would make two copies on the way."""

    __slots__ = ()

    def pl(self, *positional: Any, **named: Any) -> Any:
        if positional or named:
            return super().pl(*positional, **named)
        return to_frame(from_frame(self, "the query"))


def bypass_duckdb(relation: duckdb.DuckDBPyRelation, result: Table) -> None:
    """Let polars and operations take the result that a relation stands for as it is."""
    relation.__class__ = _OfOneCall  # only DuckDB can construct a relation
    remember_origin(relation, result)
