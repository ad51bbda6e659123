"""`gfdb.plot` and `gfdb.report`. The shell's commands are made from these declarations too."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from gfdb.core.declaration import Declaration
from gfdb.core.errors import GfdbError, OptionError
from gfdb.core.executor import thread_limit
from gfdb.core.matrices import Columns, Rows
from gfdb.core.parameters import Count, Takes
from gfdb.core.paths import as_path
from gfdb.core.table import Table
from gfdb.frontends.calls import as_table, check_threads, with_usual_names
from gfdb.pictures.kinds import choose, subject_of
from gfdb.store.database import TableFolder
from gfdb.store.staging import check_file_target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gfdb.frontends.database import Database

PathLike = str | os.PathLike[str]


def plot(
    table: Annotated[Any, Takes()],
    *,
    kind: str | None = None,
    sample: Sequence[str] | None = None,
    labels: Annotated[Any, Takes(("clusters",))] | None = None,
    label: str | None = None,
    reference: Annotated[Any, Takes(("sequences",))] | None = None,
    features: Annotated[Any, Takes(("features",))] | None = None,
    variants: Annotated[Any, Takes(("variants",))] | None = None,
    region: str | None = None,
    traits: Annotated[Any, Takes(("clusters",))] | None = None,
    axes: Sequence[int] | None = None,
    top: Count | None = None,
    scale: bool | None = None,
    rows: Rows = None,
    columns: Columns = None,
    title: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
) -> "Figure":
    """Draw a table. Its columns choose the picture.

    Args:
        table: Any table that has a picture; in Python, also an operation's several results.
        kind: Another picture that fits the table.
        sample: The samples to draw; by default, all.
        labels: A sample sheet or clusters to colour by, matched by name; or a matrix.
        label: The column to colour by, of the labels or of the embedding; or a matrix's feature.
        reference: The sequences that were mapped to, or the targets of a dot plot.
        features: Genes or other features, to show along the reference.
        variants: Variants, to show under the depth.
        region: The part of the reference to show, as chr1 or chr1:1000-2000.
        traits: A sample sheet, to correlate eigengenes with.
        axes: Which axes of an embedding or of loadings to show; by default, the first.
        top: How many features a heatmap or loadings show, or a volcano or a network names.
        scale: Whether a heatmap scales each row to mean 0 and deviation 1, as it does by default.
        columns: The columns of a wide table for a heatmap, or the figures to compare samples by.
        title: A heading for the picture.
        out: A file to write, ending in .png, .svg or .pdf.
        overwrite: Replace an existing file.
        threads: How many threads to use; by default, all cores.

    Example:
        plot(mappings, features=features, out='mappings.png')
    """
    given = PLOT.bind([], locals())
    from gfdb.pictures.drawing import picture_format, picture_of, rendered, write_file

    format = out is not None and picture_format(as_path(out), overwrite)
    with thread_limit(check_threads(threads)):
        options: dict[str, Any] = {}
        for name, parameter in PLOT.parameters.items():
            if (
                name not in ("table", "kind", *OUTPUT_OPTIONS)
                and (value := given[name]) is not None
            ):
                options[name] = _table(value, parameter.takes, name) if parameter.takes else value
        results = _subjects(table, kind)
        chosen, subject = choose(results, kind, options.keys() - {"sample", "title"})
        # A result that is not drawn may add to the picture, as the variance does to the scores.
        options |= {name: one for name, one in results.items() if name in chosen.options}
        figure = picture_of(chosen, subject, **options)
    if out is not None and format:
        write_file(rendered(figure, format), as_path(out), overwrite)
    return figure


def _table(value: Any, takes: Takes, name: str = "") -> Table:
    return with_usual_names(as_table(value, takes, f"the table {name}".strip()))


def _subjects(value: Any, kind: str | None) -> dict[str, Table]:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        results = zip(value._fields, value, strict=True)
        return {name: _table(result, Takes(), name) for name, result in results}
    # Text that is no plain table with a picture may be a matrix or edges, which have own readers.
    special = Takes(("edges",) if kind in ("network", "degrees") else ("matrix", "edges"))
    try:
        table = _table(value, Takes())
    except GfdbError as error:
        try:
            return {"": _table(value, special)}
        except GfdbError:
            raise error from None
    is_plain = subject_of(table).name not in ("table", "wide", "edges") or kind == "samples"
    return {"": table if is_plain else _table(value, special)}


def report(
    database: "PathLike | Database",
    out: PathLike,
    *,
    title: str | None = None,
    max_rows: Count = 20_000_000,
    overwrite: bool = False,
    threads: int | None = None,
) -> None:
    """Write one self-contained page on a database: each table's size, origin, figures and pictures.

    Args:
        database: A folder of tables.
        out: The page to write, ending in .html.
        title: The page's heading; by default, the folder's name.
        max_rows: Of a longer table, only as many samples as fit are read; of reads, each sample's
            first, up to a tenth of this in all, and fewer if they are long.
        overwrite: Replace an existing file.
        threads: How many threads to use; by default, all cores.

    Example:
        report('study', out='study.html')
    """
    given = REPORT.bind([], locals())
    from gfdb.pictures.drawing import write_file
    from gfdb.pictures.page import page
    from gfdb.pictures.report import sections_of

    if as_path(out).suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"{out} must end in .html.")
    check_file_target(as_path(out), overwrite)
    folder = TableFolder(database if isinstance(database, str | os.PathLike) else database.path)
    with thread_limit(check_threads(threads)):
        sections = sections_of(folder, given["max_rows"])
    write_file(
        page(title or folder.path.resolve().name, sections).encode(), as_path(out), overwrite
    )


PLOT, REPORT = Declaration(plot), Declaration(report)
OUTPUT_OPTIONS = ("out", "overwrite", "threads")
