"""The relation of a query that only names a call."""

from functools import cached_property
from typing import Any

from duckdb import DuckDBPyRelation

from gfdb.core.table import Table
from gfdb.frontends.frames import remember_origin, to_frame
from gfdb.frontends.sql.session import Session


class RelationOfCall(DuckDBPyRelation):
    """Gives polars and operations the call's own rows, and meets DuckDB only for any other use.

    DuckDB would make two copies of the rows, and is slow to bind thousands of columns.
    """

    def __init__(self, result: Table, session: Session) -> None:
        self._result, self._session = result, session
        remember_origin(self, result)

    @cached_property
    def _in_duckdb(self) -> DuckDBPyRelation:
        view = self._session.passing_views.add(self._result, self)
        return self._session.engine.connection.sql(f"FROM {view}")

    def __getattr__(self, name: str) -> Any:
        """DuckDB's methods keep a relation's state in slots, which are unset here."""
        is_state = name in DuckDBPyRelation.__slots__
        return getattr(self._in_duckdb, name) if is_state else super().__getattr__(name)

    def pl(self, *positional: Any, **named: Any) -> Any:
        return super().pl(*positional, **named) if positional or named else to_frame(self._result)
