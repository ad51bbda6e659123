"""`gfdb.connect` and `gfdb.sql`."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import duckdb

from gfdb.core.parameters import Takes
from gfdb.frontends.calls import as_table
from gfdb.frontends.sql.session import MAIN, Session
from gfdb.frontends.sql.statements import Statement
from gfdb.store.database import TableFolder
from gfdb.store.provenance import Provenance

if TYPE_CHECKING:
    import polars as pl

Parameters = Sequence[Any] | Mapping[str, Any] | None


class _Sessions(threading.local):
    """A DuckDB connection serves one thread, and does not survive a fork."""

    def __init__(self, folders: Mapping[str, TableFolder]) -> None:
        self._folders = folders
        self.by_process: dict[int, Session] = {}

    def current(self) -> Session:
        if os.getpid() not in self.by_process:
            self.by_process[os.getpid()] = Session(self._folders)
        return self.by_process[os.getpid()]

    def run(self, query: str, params: Parameters, tables: Mapping[str, Any]) -> Any:
        session = self.current()
        given = {name: as_table(table, Takes(), name) for name, table in tables.items()}
        relation = None
        for statement in session.statements(query, params, given):
            relation = _relation_of(statement)
        return relation


def _relation_of(statement: Statement) -> Any:
    """The imports are late, as they load polars."""
    if rows := statement.sole_call():
        from gfdb.frontends.sql.relations import BypassingRelation

        return BypassingRelation.of_call(rows, statement.session)
    if not (result := statement.run()):
        return None
    relation = result.relation
    if result.bypass:
        from gfdb.frontends.sql.relations import BypassingRelation

        relation = BypassingRelation.of_projection(result, statement.session)
    if result.headers:
        from gfdb.frontends.frames import remember_headers

        remember_headers(relation, result.headers)
    return relation


class Database:
    """A folder of tables. `db[name]` reads one as a LazyFrame, and assigning to it stores one."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = TableFolder(folder)
        self._sessions = _Sessions({MAIN: self._folder})

    @property
    def path(self) -> Path:
        return self._folder.path

    def sql(self, query: str, params: Parameters = None, **tables: Any) -> duckdb.DuckDBPyRelation:
        """As `gfdb.sql`, with the folder's tables. CREATE TABLE AS and DROP TABLE act on it."""
        relation: duckdb.DuckDBPyRelation = self._sessions.run(query, params, tables)
        return relation

    def tables(self) -> list[str]:
        return list(self._folder.locations())

    def __getitem__(self, name: str) -> "pl.LazyFrame":
        from gfdb.frontends.frames import to_lazy_frame

        return to_lazy_frame(self._folder.open(name))

    def __setitem__(self, name: str, table: Any) -> None:
        given = as_table(table, Takes(), "the assigned table")
        self._folder.write(name, given, Provenance("assignment", {}, {"table": given.label}), True)

    def __delitem__(self, name: str) -> None:
        self._folder.drop(name)

    def __contains__(self, name: str) -> bool:
        return self._folder.find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables())

    def close(self) -> None:
        """Free the temporary tables and results of this thread's queries."""
        if session := self._sessions.by_process.pop(os.getpid(), None):
            session.engine.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"gfdb.connect({str(self.path)!r})"


def connect(folder: str | os.PathLike[str]) -> Database:
    """Open a folder of tables. It is made when its first table is stored."""
    return Database(folder)


_without_folder = _Sessions({})


def sql(query: str, params: Parameters = None, **tables: Any) -> duckdb.DuckDBPyRelation:
    """Run DuckDB SQL in which gfdb's operations and scalars can be called.

    Args:
        query: One or more statements. The last one's result is returned, if it has any.
        params: The values of `?` and `$1`, or of `$name`.
        tables: Frames or paths, which have these names in this call.
    """
    relation: duckdb.DuckDBPyRelation = _without_folder.run(query, params, tables)
    return relation
