"""Runs the operations that a statement calls, and puts views of their results in their place.

DuckDB cannot take table functions from Python, so each call is evaluated first, innermost first.
Its arguments run as queries of their own, under the CTEs that are in scope.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import duckdb

from gfdb.core.catalog import operations
from gfdb.core.declaration import Declaration
from gfdb.core.engine import Engine, quote_name
from gfdb.core.errors import GfdbError, OptionError, SqlError, excerpt
from gfdb.core.executor import thread_limit
from gfdb.core.paths import as_path, is_address
from gfdb.core.table import Table
from gfdb.core.workers import Workers
from gfdb.formats.files import CSV, PARQUET, TSV, format_by_suffix
from gfdb.formats.inputs import open_paths
from gfdb.frontends.calls import call, check_threads
from gfdb.frontends.sql.headers import filtered_source
from gfdb.frontends.sql.projections import Projection
from gfdb.frontends.sql.tokens import Node, Nodes, at, dotted_name, render, split
from gfdb.frontends.sql.views import PassingViews, keeps_a_query
from gfdb.store.spill import rereadable

_BEFORE_TABLES = {"from", "join", "lateral", "pivot", "unpivot", "describe", "summarize"}
_FUNCTIONS_WITH_FROM = {"trim", "substring", "extract", "overlay"}
_AFTER_FROM = {
    *("select", "where", "group", "having", "qualify", "window", "order", "limit", "offset"),
    *("union", "intersect", "except", "returning", "set", "values"),
}
_AFTER_TABLES = {
    *_AFTER_FROM,
    *("join", "inner", "left", "right", "full", "cross", "natural", "semi", "anti", "asof"),
    *("positional", "on", "using", "tablesample", "pivot", "unpivot", ","),
}
_QUERY_STARTS = {"select", "from", "with", "values", "pivot", "unpivot", "table"}


Headers = Mapping[str, str]


class Tables(Protocol):
    """What the rewriter needs of its session."""

    engine: Engine
    passing_views: PassingViews
    workers: Workers | None
    with_headers: set[str]
    is_customised: bool

    def stored(self, name: list[str]) -> Table | None: ...


class With(NamedTuple):
    """The CTEs so far of one WITH clause."""

    nodes: Nodes
    names: Mapping[str, Headers]


Scope = tuple[With, ...]


class Result(NamedTuple):
    """A query's rows, which are computed when they are read."""

    relation: Any
    headers: Headers
    bypass: Table | None  # the same rows, if they are quicker to get without DuckDB

    def table(self, engine: Engine, narrow: bool = True) -> Table:
        table = self.bypass or engine.table(self.relation, narrow=narrow)
        return table.with_headers(self.headers) if "chrom" in table.columns else table


class Rewriter:
    def __init__(
        self, session: Tables, parameters: dict[str, Any], given: dict[str, Table]
    ) -> None:
        """`given` are tables that have their lower-case names in this statement only."""
        self.session, self.parameters, self.given = session, parameters, given
        self._views: dict[str, Table] = {}

    def run(self, nodes: Nodes, scope: Scope = ()) -> Result | None:
        """None if the statement is not one that gives rows."""
        rewritten = self._rewrite(nodes, scope)
        relation = self._relation(rewritten, scope)
        if _is_status(relation.columns, nodes):
            return None
        headers = self._headers(rewritten, scope)
        return Result(relation, headers, self._projected(rewritten, scope, relation))

    def _relation(self, rewritten: Nodes, scope: Scope) -> Any:
        sql = render(rewritten)
        for clause in reversed(scope):
            sql = f"{render(clause.nodes)} FROM ({sql})"
        named = set(re.findall(r"\$(p_\w+)", sql))
        used = {name: self.parameters[name] for name in named if name in self.parameters}
        relation = self.session.engine.connection.sql(sql, params=used or None)
        reader = self.session if keeps_a_query(rewritten) else relation
        self.session.passing_views.keep_for(reader, sql)
        return relation

    def _projected(self, rewritten: Nodes, scope: Scope, relation: Any) -> Table | None:
        projection = None if self.session.is_customised else Projection.of(rewritten)
        if not projection or not (rows := self._named(projection.source, scope)):
            return None
        return projection.over(rows, self.session.engine.table(relation).schema, self.value)

    def sole_call(self, nodes: Nodes) -> Table | None:
        """The result of a query that only names a call, kept so that it can be read again."""
        source = _sole_source(nodes)
        return self._kept(source, ()) if _is_one_call(source) else None

    def table(self, nodes: Nodes, scope: Scope = (), narrow: bool = True) -> Table:
        """A query's result. One that only names a call or a stored table bypasses DuckDB."""
        while len(nodes) == 1 and nodes[0].is_parentheses:
            nodes = nodes[0].children
        source = _sole_source(nodes)
        if _is_one_call(source):
            return self._call(source, scope)[0]
        if table := self._named(source, scope):
            return table
        if not (result := self.run(nodes, scope)):
            raise SqlError(f"{excerpt(render(nodes).strip())} must be a query.")
        return result.table(self.session.engine, narrow)

    def _named(self, nodes: Nodes, scope: Scope) -> Table | None:
        """The table of gfdb's that the nodes only name."""
        if len(nodes) == 1 and nodes[0].kind == "view":
            return self._views[nodes[0].text]
        name, rest = dotted_name(nodes)
        if not name or rest or _is_cte(name, scope):
            return None
        given = self.given.get(name[0].lower()) if len(name) == 1 else None
        return given or self.session.stored(name)

    def _headers(self, rewritten: Nodes, scope: Scope) -> Headers:
        """The SAM headers that still describe a query's rows."""
        if at(rewritten, 0).word == "with":
            found = self._with(rewritten, scope, is_rewritten=True)
            return self._headers(rewritten[len(found[0]) :], found[1]) if found else {}
        source = rewritten if len(rewritten) == 1 else filtered_source(rewritten)
        if at(source, 0).kind == "view":
            return self._views[source[0].text].sam_headers
        if at(source, 0).is_parentheses:
            return self._headers(source[0].children, scope)
        if (path := at(source, 0).string) and format_by_suffix(Path(path)) == PARQUET:
            with suppress(GfdbError):  # DuckDB reads it, and says what is wrong
                return open_paths([path]).sam_headers if as_path(path).is_file() else {}
        name, _ = dotted_name(source)
        if _is_cte(name, scope):
            return next(c.names[name[0].lower()] for c in scope[::-1] if name[0].lower() in c.names)
        may_have = name and name[-1].lower() in self.session.with_headers  # spares a query
        stored = may_have and self.session.stored(name)
        return stored.sam_headers if stored else {}

    def _rewrite(self, nodes: Nodes, scope: Scope, is_table: bool = False) -> list[Node]:
        result: list[Node] = []
        in_from, index = False, 0
        while index < len(nodes):
            node, used = nodes[index], 1
            if node.word == "with" and (found := self._with(nodes[index:], scope)):
                clause, scope = found
                result += clause
                index, is_table = index + len(clause), False
                continue
            if is_table and _is_call(nodes, index):
                used = 2
                node = self._view(
                    self._kept(nodes[index : index + 2], scope), node.word, nodes, index + 1
                )
            elif is_table and node.string and _is_ours(node.string):
                node = self._view(open_paths([node.string]), Path(node.string).stem, nodes, index)
            elif is_table and nodes[0].word != "copy" and _is_delimited_file(node.string):
                node = self._delimited(nodes, index)
            elif is_table and (table := self._given_at(nodes, index, scope)):
                node = self._view(table, node.name or "", nodes, index)
            elif node.children:
                inside = node.children
                if at(nodes, index - 1).word in _FUNCTIONS_WITH_FROM:
                    inside = tuple(
                        replace(n, kind="part") if n.word == "from" else n for n in inside
                    )
                node = replace(node, children=tuple(self._rewrite(inside, scope, is_table)))
            result.append(node)
            starts_tables = node.word in _BEFORE_TABLES and at(nodes, index - 1).word != "distinct"
            in_from = starts_tables or (in_from and node.word not in _AFTER_FROM)
            is_table = starts_tables or (in_from and node.word in (",", ":"))
            index += used
        return result

    def _given_at(self, nodes: Nodes, index: int, scope: Scope) -> Table | None:
        name, following = nodes[index].name or "", at(nodes, index + 1)
        is_other = (
            following.word in (".", ":") or following.is_parentheses or _is_cte([name], scope)
        )
        return None if is_other else self.given.get(name.lower())

    def _with(
        self, nodes: Nodes, outer: Scope, is_rewritten: bool = False
    ) -> tuple[list[Node], Scope] | None:
        """Rewrite the WITH clause that the nodes start with, and give the scope after it."""
        clause, scope, names = [nodes[0]], outer, dict[str, Headers]()
        start = 1 + (at(nodes, 1).word == "recursive")
        for index in range(1, len(nodes)):
            node = nodes[index]
            if node.is_parentheses and nodes[index - 1].word in ("as", "materialized"):
                query = node.children if is_rewritten else self._rewrite(node.children, scope)
                clause.append(replace(node, children=tuple(query)))
                renames = nodes[start + 1].is_parentheses
                headers = {} if renames else self._headers(query, scope)
                names = names | {(nodes[start].name or "").lower(): headers}
                scope, start = (*outer, With(tuple(clause), names)), index + 2
                if at(nodes, index + 1).word != ",":
                    return clause, scope
            elif (
                index == start + 1 and not node.is_parentheses and node.word not in ("as", "using")
            ):
                break  # another WITH, as in WITH ORDINALITY
            else:
                clause.append(node)
        return None

    def _delimited(self, nodes: Nodes, index: int) -> Node:
        """A CSV or TSV file as DuckDB reads it, without the marks that exports give formulas."""
        from gfdb.formats.defusing import without_defusing_sql

        path, source = Path(nodes[index].string or ""), f"FROM {nodes[index].text}"
        rows = self.session.engine.connection.sql(source)
        columns = ", ".join(
            without_defusing_sql(path, name, str(type) == "VARCHAR")
            for name, type in zip(rows.columns, rows.types, strict=True)
        )
        named = _naming(path.name.lstrip(".").split(".")[0], nodes, index)
        return Node(f" (SELECT {columns} {source}){named}", "part", nodes[index].after or " ")

    def _view(self, table: Table, alias: str, nodes: Nodes, last: int) -> Node:
        named = _naming(alias, nodes, last)
        name = self.session.passing_views.add(table, self)
        view = Node(f" {name}{named}", "view", nodes[last].after or " ")
        self._views[view.text] = table
        return view

    def _kept(self, nodes: Nodes, scope: Scope) -> Table:
        """A call's result, computed once unless it is a reader's."""
        table, declaration = self._call(nodes, scope)
        return table if declaration.lazy else rereadable(table)

    def _call(self, nodes: Nodes, scope: Scope) -> tuple[Table, Declaration]:
        declaration = operations()[nodes[0].word].load()
        order = list(declaration.parameters)
        positional: list[Any] = []
        named: dict[str, Any] = {}
        for argument in split(nodes[1].children, ","):
            is_named = at(argument, 1).word in (":=", "=>", "=") and argument[0].name is not None
            name = (
                (argument[0].name or "").lower()
                if is_named
                else "".join(order[len(positional) :][:1])
            )
            parameter = declaration.parameters.get(name)
            evaluate = self._table_argument if parameter and parameter.takes else self.value
            value = evaluate(argument[2:] if is_named else argument, scope)
            if not is_named:
                positional.append(value)
            elif named.setdefault(name, value) is not value:
                raise OptionError(f"{declaration.name} got {name} twice.")
        output, threads = named.pop("output", None), check_threads(named.pop("threads", None))
        with thread_limit(threads):
            table = call(declaration, positional, named, self.session.workers).result(output)
        return table.on_threads(threads), declaration

    def _table_argument(self, nodes: Nodes, scope: Scope) -> Any:
        """A table, or the path or paths that an expression gives."""
        if _is_one_call(nodes):
            return self._kept(nodes, scope)
        name, rest = dotted_name(nodes)
        if len(nodes) == 1 and _is_query(nodes[0]):
            return rereadable(self.table(nodes, scope))
        label = render(nodes).strip()
        if not name or rest or nodes[0].word == "null":
            nodes = self._rewrite(nodes, scope)  # so that a second try runs no call again
            try:
                return self.value(nodes, scope)
            except duckdb.BinderException, duckdb.CatalogException:
                if not name or len(rest) != 1:  # otherwise perhaps one of DuckDB's table functions
                    raise
        table = rereadable(self.table([Node("FROM", "keyword"), *nodes], scope))
        return table if table.parquet_files else replace(table, label=label)

    def value(self, nodes: Nodes, scope: Scope = ()) -> Any:
        query = self._rewrite([Node("SELECT", "keyword"), *nodes], scope)
        rows = self._relation(query, scope).limit(2).fetchall()
        if len(rows) != 1:
            raise SqlError(f"{excerpt(render(nodes).strip())} must give one value.")
        return rows[0][0]


def _naming(alias: str, nodes: Nodes, last: int) -> str:
    """What replaces a table keeps the name that it had, if the query gives it no other."""
    following = at(nodes, last + 1)
    has_alias = following.kind != "nothing" and following.word not in _AFTER_TABLES
    has_alias |= any(
        node.word in (":", "describe", "summarize") for node in nodes[max(last - 2, 0) : last]
    )
    return "" if has_alias else f" AS {quote_name(alias)}"


def _sole_source(nodes: Nodes) -> Nodes:
    """What follows `FROM` or `SELECT * FROM` at the start of a query."""
    for start in ["from"], ["select", "*", "from"]:
        if [node.word for node in nodes[: len(start)]] == start:
            return nodes[len(start) :]
    return []


def _is_status(columns: list[str], nodes: Nodes) -> bool:
    """Whether a statement's columns are those in which DuckDB only says that it was done."""
    gives_rows = nodes[0].is_parentheses or nodes[0].word in (*_QUERY_STARTS, "execute")
    gives_rows |= any(node.word == "returning" for node in nodes)
    return not gives_rows and columns in (["Count"], ["Success"])


def _is_cte(name: list[str], scope: Scope) -> bool:
    return len(name) == 1 and any(name[0].lower() in clause.names for clause in scope)


def _is_call(nodes: Nodes, index: int) -> bool:
    return at(nodes, index).word in operations() and at(nodes, index + 1).is_parentheses


def _is_one_call(nodes: Nodes) -> bool:
    return len(nodes) == 2 and _is_call(nodes, 0)


def _is_query(node: Node) -> bool:
    first = at(node.children, 0)
    return node.is_parentheses and (first.word in _QUERY_STARTS or _is_query(first))


def _is_delimited_file(text: str | None) -> bool:
    if not text or is_address(text) or format_by_suffix(Path(text)) not in (CSV, TSV):
        return False
    return as_path(text).is_file()


def _is_ours(text: str) -> bool:
    """Whether `FROM 'text'` names something that gfdb reads and DuckDB does not."""
    format = format_by_suffix(Path(text))
    if format:
        return bool(format.kind)
    return (text.startswith("s3://") or not is_address(text)) and as_path(text).is_dir()
