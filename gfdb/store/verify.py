"""Checks a stored table: its pages against their checksums, and its rows against its schema."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from gfdb.core.engine import query_rows, quote_name
from gfdb.core.errors import GfdbError, excerpt, listing
from gfdb.core.schemas import Kind, kind_of, kinds
from gfdb.core.table import Table
from gfdb.store.checksums import is_damaged
from gfdb.store.ordering import is_in_order
from gfdb.store.parquet_reader import FOOTER_FRAME_BYTES, ParquetFile, missing_parts, read_parquet
from gfdb.store.tables import table_files


def find_faults(path: Path) -> list[str]:
    """Everything that is wrong with the table at `path`, in words."""
    try:
        paths = table_files(path)
        files = [ParquetFile(file) for file in paths]
        if damaged := [file.path for file in files if _is_damaged(file)]:
            return [f"damaged, by the file's checksum: {listing(damaged)}"]
        table = read_parquet(paths, str(path))
        for batch in table.batches():
            batch.validate(full=True)
        faults = [*_strays(path, paths), *filter(None, [missing_parts(files)])]
        kind = kinds().get(files[0].footer.kind or "") or kind_of(table.schema)
        if kind:
            faults += _broken_rules(table, kind, table.is_sorted)
    except (GfdbError, pa.ArrowInvalid) as error:
        return [str(error)]
    return faults


def _is_damaged(file: ParquetFile) -> bool:
    return is_damaged(file.path, file.metadata.serialized_size + FOOTER_FRAME_BYTES)


def _strays(path: Path, parts: list[Path]) -> Iterator[str]:
    if strays := sorted(set(path.glob("*.parquet")) - set(parts)):
        names = listing(stray.name for stray in strays)
        yield f"other tools would read files that are not part of the table: {names}"


def _broken_rules(table: Table, kind: Kind, claims_order: bool) -> Iterator[str]:
    present = kind.columns_in(table.schema)
    names = {column.name for column in present.values()}
    if missing := set(kind.identified_by) - names:
        yield f"a {kind.name} table needs {listing(sorted(missing))}"
        return
    renamed = ", ".join(f"{quote_name(name)} AS {column.name}" for name, column in present.items())
    rows = f"(SELECT {renamed} FROM stored)"

    def usable(expression: str) -> bool:
        return all(name in names for name in kind.columns if name in expression)

    never_null = [
        f"{name} IS NOT NULL" for name in sorted(names) if not kind.columns[name].nullable
    ]
    checks = {
        f"rows break the rule {rule}": f"count(*) FILTER (NOT ({rule}))"
        for rule in [*never_null, *filter(usable, kind.rules)]
    } | {
        f"different values of {constant}, where there should be one": (
            f"coalesce(nullif(count(DISTINCT {constant}), 1), 0)"
        )
        for constant in kind.constants
    }
    counts = query_rows(f"SELECT [{', '.join(checks.values())}] AS n FROM {rows}", stored=table)
    yield from (f"{n:,} {fault}" for fault, n in zip(checks, counts[0]["n"], strict=True) if n)

    order = [*kind.sorted_within, *kind.sorted_by]
    if claims_order and order and set(order) <= names:
        plain = table.rename({name: column.name for name, column in present.items()})
        if is_in_order(plain, kind.sorted_within, kind.sorted_by):
            return  # and so no key is repeated
        yield f"the rows are not sorted by {', '.join(kind.sorted_by)}, as the footer says"
    # A join or a look-up adds columns, and may rightly repeat a row for each of their values.
    if kind.key and set(kind.key) <= names and (claims_order or len(names) == len(table.columns)):
        key = ", ".join(kind.key)
        repeats = f"SELECT {key} FROM {rows} GROUP BY ALL HAVING count(*) > 1 LIMIT 1"
        for row in query_rows(repeats, stored=table):
            yield f"the key ({key}) is repeated, as in {excerpt(tuple(row.values()), 200)}"
