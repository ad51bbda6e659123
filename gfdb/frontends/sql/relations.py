"""The relation of a query whose rows gfdb makes by itself."""

from collections.abc import Callable
from functools import cache
from typing import Any

from duckdb import DuckDBPyRelation

from gfdb.core.table import Table
from gfdb.frontends.frames import remember_origin, to_frame


class BypassingRelation(DuckDBPyRelation):
    """Gives polars and operations those rows, and turns to DuckDB's relation for any other use.

    DuckDB would make two copies of the rows, and is slow to bind thousands of columns.
    """

    def __init__(self, rows: Table, in_duckdb: Callable[[], DuckDBPyRelation]) -> None:
        self._own_rows, self._in_duckdb = rows, cache(in_duckdb)
        remember_origin(self, rows)

    def __getattr__(self, name: str) -> Any:
        """DuckDB's methods keep a relation's state in slots, which are unset here."""
        is_state = name in DuckDBPyRelation.__slots__
        return getattr(self._in_duckdb(), name) if is_state else super().__getattr__(name)

    def pl(self, *positional: Any, **named: Any) -> Any:
        return super().pl(*positional, **named) if positional or named else to_frame(self._own_rows)
