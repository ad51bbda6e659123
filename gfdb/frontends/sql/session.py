"""A DuckDB connection that knows gfdb's operations, scalars and folders of tables."""

import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import duckdb

from gfdb.core.catalog import catalog, operations, scalars
from gfdb.core.engine import Engine, quote_name, quote_text, scan_sql
from gfdb.core.errors import GfdbError, SqlError, suggestion
from gfdb.core.table import Table
from gfdb.core.workers import Workers
from gfdb.frontends.sql.rewriter import Rewriter
from gfdb.frontends.sql.statements import Statement
from gfdb.frontends.sql.tokens import Nodes, at, check_script, name_parameters, parse, walk
from gfdb.frontends.sql.views import PassingViews, keeps_a_query
from gfdb.store.database import TableFolder

MAIN = "main"
_SETTINGS = {"set", "pragma", "use"}
_LISTS_TABLES = {"show", "describe", "information_schema", "duckdb_views", "sqlite_master"}
_TEMPORARY_NAMES = """
    SELECT lower(table_name) FROM duckdb_tables() WHERE temporary
    UNION ALL SELECT lower(view_name) FROM duckdb_views() WHERE temporary AND NOT internal
"""
_UNKNOWN = re.compile(r"Catalog Error: (Table|\w+ Function) with name \"?(.*?)\"? does not exist")


class Session:
    """`folders` maps a schema's name to its folder; the default one is MAIN."""

    def __init__(self, folders: Mapping[str, TableFolder], workers: Workers | None = None) -> None:
        self.engine, self.workers = Engine(), workers
        self.passing_views = PassingViews(self.engine)
        self.folders = {name.lower(): folder for name, folder in folders.items()}
        self._views: dict[tuple[str, str], str] = {}  # each stored table's view, and its query
        self.with_headers: set[str] = set()  # the stored tables that have SAM headers, by name
        self._scalars: set[str] = set()
        self.is_customised = False  # by a setting or a macro, which only DuckDB heeds
        self.before_next_statement = ExitStack()
        for name in self.folders:
            self.engine.connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quote_name(name)}")

    def statements(
        self, script: str, parameters: Any = None, tables: Mapping[str, Table] | None = None
    ) -> Iterator[Statement]:
        """The script's statements; each must be run before the next is taken."""
        check_script(script)
        with self.reporting():
            texts = [found.query for found in self.engine.connection.extract_statements(script)]
        given = {name.lower(): table for name, table in (tables or {}).items()}
        for number, text in enumerate(texts, 1):
            nodes, values = name_parameters(parse(text), parameters)
            self.is_customised |= at(nodes, 0).word in _SETTINGS or keeps_a_query(nodes)
            self.before_next_statement.close()
            with self.reporting():
                self.passing_views.drop_unread()
                self._load_functions(nodes)
                texts_used = [*(node.string for node in walk(nodes)), *values.values()]
                self.engine.reach(text for text in texts_used if isinstance(text, str))
                self.refresh_views({(n.name or n.string or "").lower() for n in walk(nodes)})
            yield Statement(self, Rewriter(self, values, given), nodes, number == len(texts))

    def place(self, name: list[str]) -> tuple[TableFolder | None, str] | None:
        """The folder, if any, that a name is or would be in; none for DuckDB's own tables."""
        *qualifiers, table = name
        if not qualifiers:
            [(current, is_temporary)] = self.engine.connection.execute(
                f"SELECT current_database(), {quote_text(table.lower())} IN ({_TEMPORARY_NAMES})"
            ).fetchall()
            if is_temporary or current != "memory":
                return None
        schema = [part.lower() for part in qualifiers if part.lower() != "memory"] or [MAIN]
        return (self.folders.get(schema[0]), table) if schema[0] in (MAIN, *self.folders) else None

    def stored(self, name: list[str]) -> Table | None:
        folder, table = self.place(name) or (None, "")
        return folder.open(table) if folder and folder.find(table) else None

    def refresh_views(self, words: set[str]) -> None:
        """Bring the views of the stored tables among `words`, and all made before, up to date."""
        wanted, self.with_headers = {}, set()
        for schema, folder in self.folders.items():
            for name in folder.locations():
                is_named = name.lower() in words
                if is_named or (schema, name) in self._views or words & _LISTS_TABLES:
                    try:
                        wanted[schema, name] = scan_sql(table := folder.open(name))
                        self.engine.reach(table.parquet_files)
                        self.with_headers |= {name.lower()} if table.sam_headers else set()
                    except GfdbError:
                        if is_named:  # one broken table does not block the others
                            raise
        for key in self._views.keys() | wanted.keys():
            view = "memory." + ".".join(map(quote_name, key))
            if key not in wanted:
                self.engine.connection.execute(f"DROP VIEW IF EXISTS {view}")
            elif wanted[key] != self._views.get(key):
                self.engine.connection.execute(f"CREATE OR REPLACE VIEW {view} AS {wanted[key]}")
        self._views = wanted

    def _load_functions(self, nodes: Nodes) -> None:
        called = set(_called(nodes)) - operations().keys()
        for name in called & scalars().keys() - self._scalars:
            declaration = scalars()[name].load()
            if not declaration.is_macro:
                from gfdb.frontends.sql.functions import register_scalar

                register_scalar(self.engine, declaration)
                self._scalars.add(name)
        self.engine.load_macros(called - self._scalars)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        with self.engine.reporting():
            try:
                yield
            except duckdb.CatalogException as error:
                unknown = _UNKNOWN.match(str(error))
                if unknown and (message := self._explain(*unknown.groups())):
                    raise SqlError(message) from None
                raise

    def _explain(self, kind: str, name: str) -> str | None:
        if kind == "Table":
            if MAIN in self.folders:
                self.folders[MAIN].locate(name)  # refuses, and suggests a name
            return f"there is no table {name}. Open a folder of tables with --db or gfdb.connect."
        if name in operations():
            return f"{name} gives a table, so it belongs after FROM: FROM {name}(...)."
        hint = suggestion(name, catalog())
        return f"there is no function {name}.{hint}" if hint else None


def _called(nodes: Nodes) -> Iterator[str]:
    for node, following in itertools.pairwise(nodes):
        if following.is_parentheses and node.name:
            yield node.name.lower()
    for node in nodes:
        yield from _called(node.children)
