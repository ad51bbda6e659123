"""The views through which a statement reads calls' results and the frames that it was given."""

import itertools
import re
from contextlib import suppress
from weakref import WeakSet

from duckdb import DuckDBPyRelation, ResourceInUseException

from gfdb.core.engine import Engine, quote_name
from gfdb.core.table import Table
from gfdb.frontends.sql.tokens import Nodes

_NAME = re.compile(r"_gfdb_\d+")
_USERS_VIEWS = (
    f"SELECT sql FROM duckdb_views() WHERE NOT (internal OR view_name ~ '{_NAME.pattern}')"
)
_MODIFIERS = {"or", "replace", "local", "temp", "temporary"}


class PassingViews:
    """A view holds its rows, so it lasts only while a reader lives or a user's view names it."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._numbers = engine, itertools.count(1)
        self._readers: dict[str, WeakSet[object]] = {}

    def add(self, table: Table, *readers: object) -> str:
        """The new view's name, in quotes."""
        name = f"_gfdb_{next(self._numbers)}"
        self._engine.expose(self._engine.connection, name, table)
        self._readers[name] = WeakSet(readers)
        return quote_name(name)

    def relation(self, table: Table) -> DuckDBPyRelation:
        relation = self._engine.connection.sql(sql := f"FROM {self.add(table)}")
        self.keep_for(relation, sql)
        return relation

    def keep_for(self, reader: object, sql: str) -> None:
        for name in self._readers.keys() & _NAME.findall(sql):
            self._readers[name].add(reader)

    def drop_unread(self) -> None:
        unread = {name for name, readers in self._readers.items() if not readers}
        if not unread:
            return
        with suppress(ResourceInUseException):  # rows are being read, so it waits for another time
            for (sql,) in self._engine.connection.execute(_USERS_VIEWS).fetchall():
                unread -= set(_NAME.findall(sql))
            for name in unread:
                self._engine.connection.unregister(name)
                del self._readers[name]


def keeps_a_query(statement: Nodes) -> bool:
    """Whether it defines something other than a view that may read tables later."""
    words = [node.word for node in statement if node.word not in _MODIFIERS]
    return words[:1] == ["prepare"] or words[:2] in (["create", "macro"], ["create", "function"])
