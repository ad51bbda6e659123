"""`gfdb tables`, `describe` and `verify`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from gfdb.core.errors import GfdbError, StoreError, log, printable
from gfdb.core.paths import as_path
from gfdb.core.schemas import TEXT, kind_of
from gfdb.core.table import Table
from gfdb.formats.inputs import open_paths
from gfdb.frontends.shell.arguments import Parser, find_stored, open_databases
from gfdb.frontends.shell.display import show
from gfdb.store.database import TableFolder
from gfdb.store.folder import own_parts
from gfdb.store.parquet_reader import ParquetFile
from gfdb.store.summary import summary_of
from gfdb.store.tables import table_files
from gfdb.store.verify import find_faults

ORIGIN = ("options", "inputs", "gfdb_version")
SUMMARY = pa.schema(
    {"table": TEXT, "kind": TEXT, "rows": pa.int64(), "bytes": pa.int64(), "operation": TEXT}
)


def run_tables(arguments: Sequence[str]) -> int:
    parser = Parser("tables", "List the tables of a database.", "gfdb tables study")
    parser.add_argument("folder", nargs="?", help="the database; by default, the working folder")
    parser.add_databases()
    given = parser.parse(arguments)
    folders = open_databases([*filter(None, [given.folder]), *given.db] or ["."])
    rows, status = [], 0
    for schema, folder in folders.items():
        for name in _names(folder):
            rows.append({"table": name if schema == "main" else f"{schema}.{name}"})
            try:
                rows[-1] |= summary_of(table_files(folder.locate(name)))
            except GfdbError as error:
                log.warning(error)
                status = 1
    show(Table.of(pa.Table.from_pylist(rows, SUMMARY)))
    return status


def _names(folder: TableFolder) -> list[str]:
    if not folder.path.is_dir():
        raise StoreError(f"there is no folder {folder.path}.")
    return list(folder.locations())


def run_describe(arguments: Sequence[str]) -> None:
    about = "Show a table's columns, its size and where it came from."
    parser = Parser("describe", about, "gfdb describe study/kmers")
    parser.add_argument("table", help="a path, or a name with --db")
    parser.add_databases()
    given = parser.parse(arguments)
    table = open_paths([find_stored(given.table, open_databases(given.db))])
    kind = kind_of(table.schema)
    facts: dict[str, Any] = {"kind": kind.name if kind else "table"}
    if paths := [as_path(file) for file in table.parquet_files]:
        footer = ParquetFile(paths[0]).footer
        facts = summary_of(paths) | {"parts": len(paths), "format_version": footer.format_version}
        facts |= {name: value for name, value in footer.provenance.items() if name in ORIGIN}
    for name, value in facts.items():
        if value is not None:
            print(printable(f"{name}: {json.dumps(value) if isinstance(value, dict) else value}"))
    known = kind.columns_in(table.schema) if kind else {}
    print()
    columns = {
        "column": table.columns,
        "type": [
            "text" if field.type == TEXT else str(field.type).replace("large_", "")
            for field in table.schema
        ],
        "meaning": [known[name].about if name in known else "" for name in table.columns],
    }
    show(Table.of(columns))


def run_verify(arguments: Sequence[str]) -> int:
    about = "Check tables against their page checksums, and against their schema's rules."
    parser = Parser("verify", about, "gfdb verify study")
    parser.add_argument("tables", nargs="*", help="tables or databases; by default, all of --db")
    parser.add_databases()
    given = parser.parse(arguments)
    folders = open_databases(given.db)
    paths = [as_path(find_stored(word, folders)) for word in given.tables]
    status = 0
    for path in paths or [folder.path for folder in folders.values()] or [Path()]:
        for table in _tables_at(path):
            faults = find_faults(table)
            print("\n".join(printable(f"{table}: {fault}") for fault in faults or ["ok"]))
            status |= bool(faults)
    return status


def _tables_at(path: Path) -> list[Path]:
    if path.is_file() or own_parts(path):
        return [path]
    folder = TableFolder(path)
    if not _names(folder):
        raise StoreError(f"{path} holds no tables.")
    return [path / place.name for places in folder.locations().values() for place in places]
