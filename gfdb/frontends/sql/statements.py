"""What each kind of statement does. None may have an effect that is silently lost on exit."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gfdb.core.errors import SqlError, StoreError
from gfdb.core.paths import as_path
from gfdb.core.table import Table
from gfdb.formats.files import format_by_suffix
from gfdb.formats.outputs import write_table
from gfdb.formats.targets import Target
from gfdb.frontends.sql.rewriter import Result, Rewriter
from gfdb.frontends.sql.tokens import Node, Nodes, at, dotted_name, render, split
from gfdb.store.provenance import Provenance

if TYPE_CHECKING:
    from gfdb.frontends.sql.session import Session

_CHANGES = {"insert", "update", "delete", "alter", "truncate", "merge", "comment", "drop", "copy"}
_BEFORE_NAME = {
    "or",
    "replace",
    "ignore",
    "into",
    "from",
    "table",
    "view",
    "on",
    "column",
    "if",
    "not",
    "exists",
}
_FROM = Node("FROM", "keyword")


@dataclass(frozen=True)
class Statement:
    session: Session
    rewriter: Rewriter
    nodes: Nodes
    is_last: bool

    @property
    def provenance(self) -> Provenance:
        parameters = {
            name.removeprefix("p_"): value for name, value in self.rewriter.parameters.items()
        }
        return Provenance("sql", {"query": render(self.nodes).strip(), **parameters})

    def run(self) -> Result | None:
        with self.session.reporting():
            return None if self._act_on_folder() else self.rewriter.run(self.nodes)

    def sole_call(self) -> Table | None:
        """Run it if it only names a call."""
        with self.session.reporting():
            return self.rewriter.sole_call(self.nodes)

    def table(self, narrow: bool) -> Table | None:
        """Run it, with a query's result as a table."""
        if at(self.nodes, 0).word in ("select", "from"):
            with self.session.reporting():
                return self.rewriter.table(self.nodes, narrow=narrow)
        result = self.run()
        if result and at(self.nodes, 0).word == "explain":
            return Table.of(result.relation.to_arrow_table())
        return result.table(self.session.engine, narrow) if result else None

    def _act_on_folder(self) -> bool:
        """Do what DuckDB would do only in memory, or refuse it. False leaves it to DuckDB."""
        nodes = self.nodes
        if at(nodes, 0).word == "explain" and at(nodes, 1).word == "analyze":
            nodes = nodes[2:]
            if at(nodes, 0).word == "create":
                raise SqlError("EXPLAIN ANALYZE would not store the table; explain only its query.")
        verb = at(nodes, 0).word
        if verb in ("begin", "start", "import"):
            raise SqlError(
                f"{verb.upper()} cannot act on a folder: each statement commits by itself."
            )
        if verb == "create":
            return self._create(nodes)
        if verb == "copy" and any(node.word == "to" for node in nodes):
            return self._copy(nodes)
        return verb in _CHANGES and self._change(nodes)

    def _create(self, nodes: Nodes) -> bool:
        replaces = at(nodes, 1).word == "or"
        what, rest = at(nodes, 1 + 2 * replaces).word, nodes[2 + 2 * replaces :]
        if what in ("temp", "temporary", "local", "secret", "persistent", "index", "unique"):
            return False
        optional, name, rest = _object_name(rest)
        place = self.session.place([*name[:-1], ""])
        if place is None:
            return False
        folder = place[0]
        if folder is None and what == "table":
            raise SqlError(
                f"table {name[-1]} would be lost on exit, as no database is open. Open a folder "
                "with --db or gfdb.connect, or use CREATE TEMP TABLE."
            )
        columns = rest[:1] if at(rest, 0).is_parentheses else []
        if folder is None or what != "table" or at(rest, len(columns)).word != "as":
            raise SqlError(
                f"this {what} would be lost on exit: a folder stores only CREATE TABLE ... AS. "
                f"Use CREATE TEMP {what.upper()} for one that lasts until then."
            )
        if not (optional and folder.find(name[-1])):
            folder.check_free(name[-1], replaces)
            table = self.rewriter.table(rest[len(columns) + 1 :])
            names = [node.name for group in columns for node in group.children if node.name]
            renamed = (
                table.rename(dict(zip(table.columns, names, strict=False))) if names else table
            )
            folder.write(name[-1], renamed, self.provenance, replaces)
            self.session.refresh_views(set())
        return True

    def _change(self, nodes: Nodes) -> bool:
        optional, name, rest = _object_name(nodes[1:])
        folder, table = (name and self.session.place(name)) or (None, "")
        drops = [node.word for node in nodes[:2]] == ["drop", "table"]
        if not folder or not (folder.find(table) or (drops and not optional)):
            return False
        if not drops or at(rest, 0).word == ",":
            raise SqlError(
                f"{table} is a stored table, which changes only as a whole. Use "
                f"CREATE OR REPLACE TABLE {table} AS ..., or DROP TABLE {table}."
            )
        folder.drop(table)
        self.session.refresh_views(set())
        return True

    def _copy(self, nodes: Nodes) -> bool:
        """gfdb writes the formats that it knows, unless options ask for DuckDB's writer."""
        to = next(index for index, node in enumerate(nodes) if node.word == "to")
        path = self.rewriter.value(nodes[to + 1 : to + 2])
        if not isinstance(path, str):
            raise SqlError(f"COPY needs a path after TO, not {path!r}.")
        listed = split(nodes[-1].children, ",") if nodes[to + 2 :] else []
        options = {" ".join(render(one).lower().replace("'", "").split()) for one in listed}
        options = {option.removesuffix(" true") for option in options}
        if as_path(path).is_file() and not options & {"overwrite", "overwrite_or_ignore", "append"}:
            raise StoreError(f"{path} exists already. Add (OVERWRITE) to the COPY to replace it.")
        format = format_by_suffix(Path(path))
        implied = {"overwrite", "header", f"format {format.name.lower()}" if format else ""}
        implied |= {"compression gzip"} if path.endswith(".gz") else set()
        is_plain = options <= implied and not (to > 2 and nodes[to - 1].is_parentheses)
        if not is_plain and format and format.kind:
            raise SqlError(
                f"COPY to {format.name} takes no column list, and no option but OVERWRITE."
            )
        if not is_plain or (not format and Path(path).suffix) or path.startswith("/dev/"):
            return False
        table = self.rewriter.table(
            nodes[1:to] if nodes[1].is_parentheses else [_FROM, *nodes[1:to]]
        )
        write_table(table, Target(path), self.provenance, "overwrite" in options)
        return True


def _object_name(nodes: Nodes) -> tuple[bool, list[str], Nodes]:
    """Whether the statement says IF [NOT] EXISTS, the name that it acts on, and what follows."""
    start = 0
    while at(nodes, start).word in _BEFORE_NAME:
        start += 1
    return any(node.word == "exists" for node in nodes[:start]), *dotted_name(nodes[start:])
