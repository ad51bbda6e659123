"""DuckDB as gfdb sets it up: tables in, tables out, and errors of gfdb's own family."""

import functools
import itertools
import os
import re
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gfdb.core.errors import GfdbError, SqlError, StoreError, TableError
from gfdb.core.executor import limited, thread_count
from gfdb.core.forks import keep_in_children
from gfdb.core.macros import calls_in, macros, macros_for
from gfdb.core.memory import MEGABYTE, Claim, default_budget, unclaimed
from gfdb.core.paths import check_no_secret, storage
from gfdb.core.schemas import known_columns, plain_schema
from gfdb.core.table import BATCH_BYTES, Batches, Table
from gfdb.core.temporary import temporary_folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

ROWS_PER_BATCH, LONG_ROWS_PER_BATCH = 1 << 16, 1 << 11
LEAST_BYTES_PER_THREAD = 96 * MEGABYTE  # with less, DuckDB gives up where it could spill
_GONE_PART = re.compile(r'(?:No files found .*?|Cannot open file )"(.*)/part-\S*-r\d+\.parquet"')
_FROM_S3 = re.compile(r"(?s)Traceback .*\n[\w.]*StoreError: (.*)")  # as DuckDB passes it on


def quote_name(name: str) -> str:
    if "\0" in name:
        raise TableError(f"SQL cannot hold the name {name!r}, which has NUL in it. Rename it.")
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_path(path: str) -> str:
    """A file's name as a SQL string in which nothing is a wildcard."""
    pattern = re.sub(r"([*?\[])", r"[\1]", path)
    if pattern != path and "\\" in path:  # in a pattern, DuckDB takes it for a slash
        raise TableError(
            f"SQL cannot read {path}, with both a backslash and one of *?[. Rename it."
        )
    return quote_text(pattern)


class Engine:
    """An in-memory database that loads macros as they are needed."""

    def __init__(self) -> None:
        import duckdb  # late, as many jobs never make a query

        self._limit = default_budget() * 3 // 4  # its pool is not all that DuckDB takes
        self._threads = thread_count()
        self._running: list[Claim] = []
        self.connection = duckdb.connect(
            config={
                **self._settings(),
                "temp_directory": str(temporary_folder() / uuid.uuid4().hex),
                "arrow_large_buffer_size": True,
                # It would find gfdb's local variables, not the caller's.
                "python_enable_replacements": False,
                # No file's name or content may make DuckDB download code; INSTALL still does.
                "autoinstall_known_extensions": False,
            }
        )
        self.connection.execute("SET enable_progress_bar = false")  # it draws on standard output
        self.connection.execute("SET GLOBAL parquet_metadata_cache = true")
        self.failures: list[BaseException] = []  # raised in Python, and garbled by DuckDB
        self._macros: set[str] = set()
        self._loading = threading.Lock()
        keep_in_children(self.connection)

    @contextmanager
    def branch(self) -> Iterator[Engine]:
        """The same database, with a connection and failures that no other thread has."""
        own = object.__new__(Engine)  # `copy.copy` would use `__reduce__`, which opens a database
        vars(own).update(vars(self))
        with self.connection.cursor() as own.connection:
            own.failures = []
            with own.reporting(TableError):
                yield own

    def _settings(self) -> dict[str, Any]:
        threads = min(self._threads, max(self._limit // LEAST_BYTES_PER_THREAD, 1))
        return {"threads": threads, "memory_limit": f"{self._limit}B"}

    def make_room(self) -> None:
        """Keep to the memory that other queries and holders leave, unless one of its own runs."""
        share = max(min(unclaimed(), default_budget() * 3 // 4), default_budget() // 4)
        if share != self._limit and not self._running:
            self._limit = share
            for name, value in self._settings().items():
                self.connection.cursor().execute(f"SET GLOBAL {name} = '{value}'")

    @contextmanager
    def _claiming(self) -> Iterator[None]:
        claim = Claim("query")
        claim.hold(0 if self._running else self._limit)
        self._running.append(claim)
        try:
            yield
        finally:
            self._running.remove(claim)
            claim.hold(0)

    def __reduce__(self) -> Any:
        """Another process gets a database of its own, with the same macros."""
        return Engine, (), sorted(self._macros)

    def __setstate__(self, names: list[str]) -> None:
        self.load_macros(set(names))

    def load_macros(self, names: set[str]) -> None:
        with self._loading:
            for name in macros_for(names):
                if name not in self._macros:
                    self.connection.cursor().execute(macros()[name])
                    self._macros.add(name)

    def reach(self, paths: Iterable[str]) -> None:
        """Let DuckDB open these paths. For S3 it would otherwise download an extension."""
        addresses = [path for path in paths if path.startswith("s3://")]
        for address in addresses:
            check_no_secret(address)  # its errors would repeat it, and a query's text is stored
        if addresses:
            with self._loading, self.connection.cursor() as cursor:
                if not cursor.filesystem_is_registered("s3"):
                    cursor.register_filesystem(storage())

    def expose(self, connection: DuckDBPyConnection, name: str, table: Table) -> None:
        """Make a table a temporary view. DuckDB reads Parquet itself, and so can skip rows."""
        if table.parquet_files:
            self.reach(table.parquet_files)
            connection.execute(
                f"CREATE OR REPLACE TEMP VIEW {quote_name(name)} AS {scan_sql(table)}"
            )
        else:
            connection.register(name, _Stream(table, self.failures))

    @contextmanager
    def reporting(self, kind: type[GfdbError] = SqlError) -> Iterator[None]:
        """Turn DuckDB's errors back into the ones that caused them, or into `kind`."""
        import duckdb

        self.failures.clear()
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError, RuntimeError) as error:
            if self.failures:
                raise self.failures[0] from None
            if "Query interrupted" in str(error) or "INTERRUPT" in str(error):
                raise KeyboardInterrupt from None
            if refusal := _FROM_S3.search(str(error)):
                raise StoreError(refusal[1].strip()) from None
            if gone := _GONE_PART.search(str(error)):
                raise StoreError(
                    f"{gone[1]} was replaced or removed while open; try again."
                ) from None
            if getattr(error, "errno", None):
                raise
            raise kind(str(error).removeprefix("Invalid Input Error: ")) from None

    def table(
        self, relation: DuckDBPyRelation, kind: type[GfdbError] = SqlError, narrow: bool = True
    ) -> Table:
        """A relation's rows. No other query may run on its connection while they are read.

        A sum of integers has 128 bits, which most tools cannot read: `narrow` makes them 64.
        """
        with self.reporting(kind):
            given = relation.limit(0).to_arrow_table().schema
        names = _distinct(given.names)
        types = [
            pa.int64() if narrow and str(sql_type) == "HUGEINT" else field.type
            for field, sql_type in zip(given, relation.types, strict=True)
        ]
        schema = plain_schema(pa.schema(zip(names, types, strict=True)))

        def batches() -> Batches:
            with self._claiming(), self.reporting(kind):
                for batch in _batches_of(relation):
                    named = batch.rename_columns(names)
                    try:  # a cast is slow to load
                        yield named if named.schema == schema else named.cast(schema)
                    except pa.ArrowInvalid:
                        raise kind(
                            "a HUGEINT value needs over 64 bits; cast it to DOUBLE."
                        ) from None

        return Table.stream(schema, batches, label="the query")


def _batches_of(relation: DuckDBPyRelation) -> Batches:
    """DuckDB counts a batch in rows, and a long read is a hundred times the size of a short one."""
    letters = {name for name, column in known_columns().items() if column.storage == "letters"}
    if letters.isdisjoint(relation.columns) and "BLOB" not in map(str, relation.types):
        yield from relation.to_arrow_reader(ROWS_PER_BATCH)
        return
    waiting, size = [], 0
    for batch in relation.to_arrow_reader(LONG_ROWS_PER_BATCH):
        waiting.append(batch)
        if (size := size + batch.get_total_buffer_size()) >= BATCH_BYTES:
            yield pa.concat_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_batches(waiting)


def _distinct(names: list[str]) -> list[str]:
    """Number repeated column names, as DuckDB does in a new table."""
    taken: list[str] = []
    for name in names:
        numbered = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(1)))
        taken.append(next(option for option in numbered if option not in taken))
    return taken


class _Stream:
    """What DuckDB scans: unlike an Arrow reader, it can be scanned more than once."""

    def __init__(self, table: Table, failures: list[BaseException]) -> None:
        self.table, self.failures, self.threads = table, failures, thread_count()

    def __arrow_c_schema__(self) -> Any:
        return self.table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(self.table.schema, self._batches())
        return reader.__arrow_c_stream__()

    def _batches(self) -> Batches:
        try:
            yield from limited(self.table.batches(), self.threads)
        except (Exception, KeyboardInterrupt) as error:
            self.failures.append(error)
            raise


def scan_sql(table: Table) -> str:
    files = ", ".join(map(quote_path, table.parquet_files))
    columns = ", ".join(map(quote_name, table.columns))
    return f"SELECT {columns} FROM read_parquet([{files}], hive_partitioning = false)"


def query(sql: str, **tables: Table) -> Table:
    """The result of one of gfdb's own queries over these tables. It runs when it is read."""
    engine = Engine()
    engine.load_macros(calls_in(sql))

    @contextmanager
    def result() -> Iterator[Table]:
        with engine.branch() as own:
            for name, table in tables.items():
                own.expose(own.connection, name, table)
            yield own.table(own.connection.sql(sql), TableError)

    def batches() -> Batches:
        engine.make_room()
        with result() as table:
            yield from table.batches()

    with result() as table:
        return Table.stream(table.schema, batches)


def query_rows(sql: str, **tables: Table) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = query(sql, **tables).collect().to_pylist()
    return rows


@functools.cache
def _macro_engine(process: int) -> Engine:
    return Engine()


def evaluate(expression: str, columns: Mapping[str, pa.Array]) -> pa.Array:
    """A SQL expression over some columns, so that Python can use a macro too."""
    engine = _macro_engine(os.getpid())
    engine.load_macros(calls_in(expression))
    with engine.branch() as own:
        own.expose(own.connection, "arguments", Table.of(dict(columns)))
        result = own.connection.sql(f"SELECT {expression} FROM arguments").to_arrow_table()
        return result.column(0).combine_chunks()
