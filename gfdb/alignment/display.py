"""Alignments as text for people."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from gfdb.alignment.pairing import listed_rows
from gfdb.alignment.sides import as_given
from gfdb.core.columns import replace_column
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, excerpt
from gfdb.core.parameters import Count
from gfdb.core.schemas import TEXT
from gfdb.core.table import Alignments, Queries, Table
from gfdb.sequence.bases import revcomp

COLUMNS = (
    "query",
    "target",
    "query_start",
    "query_stop",
    "target_start",
    "target_stop",
    "strand",
    "cigar",
)


@operation()
def format_alignment(
    alignments: Alignments, queries: Queries, targets: Queries, *, width: Count = 60
) -> Table:
    """Add a column `text` that shows each alignment, letter over letter.

    Args:
        alignments: Alignments with CIGARs. Their columns are kept.
        queries: The sequences that `query` names.
        targets: The sequences that `target` names.
        width: The letters in a line.

    Example:
        format_alignment(alignments, genes, isolates)
    """
    alignments = alignments.require("alignments", *COLUMNS)
    rows, sides = alignments.collect(), (as_given(queries), as_given(targets))
    places = listed_rows(Table.of(rows, label=alignments.label), *sides)
    query_letters, target_letters = (side["sequence"].to_pylist() for side in sides)
    texts = [
        "\n\n".join(_blocks(row, query_letters[query], target_letters[target], width))
        for row, query, target in zip(rows.select(COLUMNS).to_pylist(), *places, strict=True)
    ]
    return Table.of(replace_column(rows, "text", pa.array(texts, TEXT)))


def _gapped(row: dict[str, Any], query: str, target: str) -> tuple[str, str]:
    unfit = TableError(
        f"the alignment of {excerpt(row['query'])} and {excerpt(row['target'])} does not fit these "
        "sequences. Give the tables that were aligned, and align them with CIGARs."
    )
    if None in row.values() or not re.fullmatch(r"(\d{1,10}[MID=X])*", row["cigar"]):
        raise unfit
    runs = [(int(count), kind) for count, kind in re.findall(r"(\d+)(\D)", row["cigar"])]
    lines = []
    for side, letters, absent in ("query", query, "D"), ("target", target, "I"):
        start, stop = row[f"{side}_start"] - 1, row[f"{side}_stop"]
        if not 0 <= start <= stop <= len(letters) or stop - start != sum(
            n for n, kind in runs if kind != absent
        ):
            raise unfit
        letters = letters[start:stop]
        if side == "query" and row["strand"] == "-":
            letters = revcomp(pa.array([letters], TEXT))[0].as_py()
            if "U" in query.upper():
                letters = letters.replace("T", "U").replace("t", "u")
        lines.append((iter(letters), absent))
    top, bottom = (
        "".join(
            "-" if kind == absent else next(letters) for count, kind in runs for _ in range(count)
        )
        for letters, absent in lines
    )
    return top, bottom


def _blocks(row: dict[str, Any], query: str, target: str, width: int) -> Iterator[str]:
    top, bottom = _gapped(row, query, target)
    is_reverse = row["strand"] == "-"
    positions = [row["query_stop" if is_reverse else "query_start"], row["target_start"]]
    names = row["query"][:20], row["target"][:20]
    name_width, digits = (
        max(map(len, names)),
        len(str(max(row["query_stop"], row["target_stop"]) + 1)),
    )
    for at in range(0, len(top), width):
        pieces, lines = (top[at : at + width], bottom[at : at + width]), []
        for side, step in enumerate([-1 if is_reverse else 1, 1]):
            first = positions[side]
            positions[side] += step * len(pieces[side].replace("-", ""))
            last = positions[side] - step
            lines.append(f"{names[side]:{name_width}} {first:{digits}} {pieces[side]} {last}")
        marks = "".join(
            "|" if a.upper() == b.upper() else " " for a, b in zip(*pieces, strict=True)
        )
        yield f"{lines[0]}\n{'':{name_width + digits + 2}}{marks}\n{lines[1]}"
