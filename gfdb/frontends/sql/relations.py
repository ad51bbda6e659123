"""The relation of a query whose rows gfdb makes by itself."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self

from duckdb import DuckDBPyRelation

from gfdb.core.table import Table
from gfdb.frontends.frames import remember_origin, to_frame
from gfdb.frontends.sql.rewriter import Result
from gfdb.frontends.sql.session import Session

MANY_COLUMNS = 100  # DuckDB takes long to bind these, so it does so only when needed


class BypassingRelation(DuckDBPyRelation):
    """Gives polars and operations those rows, and turns to DuckDB's relation for any other use.

    DuckDB would make two copies of the rows on the way.
    """

    def __init__(self, rows: Table, in_duckdb: Callable[[], DuckDBPyRelation]) -> None:
        self._own_rows, self._in_duckdb = rows, cache(in_duckdb)
        self._end_bypass = remember_origin(self, rows)

    @classmethod
    def of_call(cls, rows: Table, session: Session) -> Self:
        relation = cls(rows, partial(session.passing_views.relation, rows))
        if len(rows.schema) < MANY_COLUMNS:
            relation._in_duckdb()  # later, the connection may be busy
        return relation

    @classmethod
    def of_projection(cls, result: Result, session: Session) -> Self:
        relation = cls(result.table(session.engine), lambda: result.relation)
        # That statement may change what the query's names stand for.
        session.before_next_statement.callback(relation._end_bypass)
        return relation

    def __getattr__(self, name: str) -> Any:
        """DuckDB's methods keep a relation's state in slots, which are unset here."""
        is_state = name in DuckDBPyRelation.__slots__
        return getattr(self._in_duckdb(), name) if is_state else super().__getattr__(name)

    def pl(self, *positional: Any, **named: Any) -> Any:
        if positional or named or not self._end_bypass.alive:
            return super().pl(*positional, **named)
        return to_frame(self._own_rows)
