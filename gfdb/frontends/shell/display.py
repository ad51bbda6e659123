"""Prints a table: its first rows on a terminal, and all of it as TSV in a pipe."""

import sys

import pyarrow as pa

from gfdb.core.executor import parallel_map
from gfdb.core.progress import clear_progress
from gfdb.core.table import Table
from gfdb.formats.delimited_export import encode_header, encode_rows, readable

SHOWN_ROWS = 40
COUNTED_ROWS = 1_000_000  # no more are read just to say how many there are
WIDEST_CELL = 130


def show(table: Table) -> None:
    if sys.stdout.isatty():
        show_head(table)
        return
    pieces = parallel_map(lambda batch: encode_rows(batch, "\t"), table.batches())
    first = next(pieces, b"")  # before the header, so that a refusal prints nothing
    sys.stdout.flush()
    sys.stdout.buffer.write(encode_header(table.columns, "\t") + first)
    sys.stdout.buffer.writelines(pieces)


def show_head(table: Table) -> None:
    from rich import box, console, text
    from rich import table as rich_table

    rows: list[tuple[object, ...]] = []
    total = 0
    for batch in table.batches():
        head = readable(batch.slice(0, SHOWN_ROWS - len(rows)))
        rows += zip(*(column.to_pylist() for column in head.columns), strict=True)
        total += len(batch)
        if total > COUNTED_ROWS:
            break
    count = f"over {COUNTED_ROWS:,}" if total > COUNTED_ROWS else f"{total:,}"
    caption = (
        f"{len(rows)} of {count} rows; use -o or a pipe for all" if total > len(rows) else None
    )
    shown = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for field in table.schema:
        is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        shown.add_column(
            text.Text(_cell(field.name)), justify="right" if is_number else "left", overflow="fold"
        )
    for row in rows:
        shown.add_row(*(text.Text(_cell(value)) for value in row))
    clear_progress()
    terminal = console.Console(highlight=False, width=None if sys.stdout.isatty() else 1000)
    terminal.print(shown)
    if caption:
        terminal.print(caption, style="dim")


def _cell(value: object) -> str:
    text = "NULL" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    lines = (line[:WIDEST_CELL] + "…" * (len(line) > WIDEST_CELL) for line in text.split("\n"))
    # Control characters would be commands to the terminal.
    return "\n".join(
        "".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines
    )
